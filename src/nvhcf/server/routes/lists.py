"""Routes that ask the model for lists and explanations."""

from typing import Annotated

from fastapi import FastAPI, Query

from nvhcf.server import answers
from nvhcf.server.bodies import (
    Explanation,
    ItemList,
    Length,
    ListOptions,
    Pair,
    Question,
    Strict,
    UrlId,
    UserList,
)
from nvhcf.server.service import Service


class _StoredPair(Strict):
    user_id: UrlId
    item_id: UrlId


def add_lists(app: FastAPI, service: Service) -> None:
    @app.get("/recommend/{user_id:path}", tags=["Ask"])
    async def recommend_for_user(user_id: UrlId, options: Annotated[ListOptions, Query()]) -> ItemList:
        """The best items for a user. One who is unknown gets a general list, with the source `fallback`."""
        return await service.recommend(Question(user_id=user_id, k=options.k, details=options.details))

    @app.post("/recommend", tags=["Ask"])
    async def recommend(question: Question) -> ItemList:
        """The best items for a user, a session, a profile or any mix of them, under the rules given."""
        return await service.recommend(question)

    @app.get("/items/{item_id:path}/similar", tags=["Ask"])
    async def similar_items(item_id: UrlId, options: Annotated[Length, Query()]) -> ItemList:
        return await service.read(answers.similar, item_id, options.k)

    @app.get("/items/{item_id:path}/audience", tags=["Ask"])
    async def audience(item_id: UrlId, options: Annotated[Length, Query()]) -> UserList:
        """The users to whom an item appeals most."""
        return await service.read(answers.audience, item_id, options.k)

    @app.get("/explain", tags=["Ask"])
    async def explain_for_user(pair: Annotated[_StoredPair, Query()]) -> Explanation:
        """The history items and feature values that moved a score, from the most to the least in its favour."""
        return await service.read(answers.explain, Pair(user_id=pair.user_id, item_id=pair.item_id))

    @app.post("/explain", tags=["Ask"])
    async def explain(pair: Pair) -> Explanation:
        """The same, for a session or a profile."""
        return await service.read(answers.explain, pair)
