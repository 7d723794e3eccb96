"""Routes that ask the model for one kind of list, or for an explanation."""

from typing import Annotated

from fastapi import FastAPI, Query

from nvhcf.runtime.kinds import Kind
from nvhcf.server import answers
from nvhcf.server.bodies import (
    AudienceQuestion,
    Details,
    ItemQuestion,
    Length,
    Page,
    Pair,
    Question,
    RerankQuestion,
    Shopper,
    Strict,
    TrendingPage,
    TrendingQuestion,
    UrlId,
    options_of,
)
from nvhcf.server.responses import Explanation, ItemList, UserList
from nvhcf.server.site import Site


class _StoredPair(Strict):
    user_id: UrlId
    item_id: UrlId


def add_lists(app: FastAPI, site: Site) -> None:
    service = site.service

    async def beside(item_id: str, kind: Kind, question: Page | ItemQuestion) -> ItemList:
        await service.read(answers.require_item, item_id)
        return await site.list_of(kind, options_of(question), item=item_id)

    @app.get("/recommend/{user_id:path}", tags=["Ask"])
    async def recommend_for_user(user_id: UrlId, page: Annotated[Details, Query()]) -> ItemList:
        """The best items for a user. One who is unknown gets a general list, with the source `fallback`."""
        return await site.list_of("for_you", options_of(page), Shopper(user_id=user_id))

    @app.post("/recommend", tags=["Ask"])
    async def recommend(question: Question) -> ItemList:
        """The best items for a user, a session, a profile, a basket or any mix of them, under the rules given."""
        return await site.list_of("for_you", options_of(question), question)

    @app.post("/rerank", tags=["Ask"])
    async def rerank(question: RerankQuestion) -> ItemList:
        """The given items in the best order for a user. Seen ones stay, and unknown ones come last, with no score."""
        return await site.list_of("rerank", options_of(question), question)

    @app.get("/trending", tags=["Ask"])
    async def trending(page: Annotated[TrendingPage, Query()]) -> ItemList:
        """What most people liked lately, or with `days` the bestsellers of that period."""
        return await site.list_of("trending", options_of(page))

    @app.post("/trending", tags=["Ask"])
    async def trending_under_rules(question: TrendingQuestion) -> ItemList:
        return await site.list_of("trending", options_of(question))

    @app.get("/items/{item_id:path}/similar", tags=["Ask"])
    async def similar_items(item_id: UrlId, page: Annotated[Page, Query()]) -> ItemList:
        """The items that are most like this one."""
        return await beside(item_id, "similar", page)

    @app.post("/items/{item_id:path}/similar", tags=["Ask"])
    async def similar_items_under_rules(item_id: UrlId, question: ItemQuestion) -> ItemList:
        return await beside(item_id, "similar", question)

    @app.get("/items/{item_id:path}/together", tags=["Ask"])
    async def bought_together(item_id: UrlId, page: Annotated[Page, Query()]) -> ItemList:
        """The items that most often join this one in a basket."""
        return await beside(item_id, "together", page)

    @app.post("/items/{item_id:path}/together", tags=["Ask"])
    async def bought_together_under_rules(item_id: UrlId, question: ItemQuestion) -> ItemList:
        return await beside(item_id, "together", question)

    @app.get("/items/{item_id:path}/audience", tags=["Ask"])
    async def audience(item_id: UrlId, length: Annotated[Length, Query()]) -> UserList:
        """The users who are likeliest to want an item soon."""
        return await service.read(answers.audience, item_id, length.k)

    @app.post("/items/{item_id:path}/audience", tags=["Ask"])
    async def audience_under_rules(item_id: UrlId, question: AudienceQuestion) -> UserList:
        return await service.read(answers.audience, item_id, **dict(question))

    @app.get("/explain", tags=["Ask"])
    async def explain_for_user(pair: Annotated[_StoredPair, Query()]) -> Explanation:
        """The history items and feature values that moved a score, from the most to the least in its favour."""
        return await service.read(answers.explain, Pair(user_id=pair.user_id, item_id=pair.item_id))

    @app.post("/explain", tags=["Ask"])
    async def explain(pair: Pair) -> Explanation:
        """The same, for a session or a profile."""
        return await service.read(answers.explain, pair)
