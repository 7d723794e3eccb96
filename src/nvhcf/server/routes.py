"""The routes. An id may hold any character, a slash too, so each is matched as a path."""

from typing import Annotated

from fastapi import FastAPI, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field

from nvhcf.data.columns import Side
from nvhcf.server import answers, browse
from nvhcf.server.bodies import (
    MAX_IDS,
    About,
    Events,
    Explanation,
    Health,
    ItemList,
    Items,
    Length,
    ListOptions,
    Pair,
    Question,
    Receipt,
    Removed,
    Search,
    Stored,
    Strict,
    UrlId,
    UserList,
    Users,
)
from nvhcf.server.journal import Features
from nvhcf.server.service import Service


class _Ids(Strict):
    id: list[UrlId] = Field(min_length=1, max_length=MAX_IDS, description="Repeatable.")


class _StoredPair(Strict):
    user_id: UrlId
    item_id: UrlId


def add_questions(app: FastAPI, service: Service) -> None:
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


def add_writes(app: FastAPI, service: Service) -> None:
    async def put(side: Side, rows: list[tuple[str, Features]]) -> Stored:
        return Stored(stored=await service.write(service.live.put, side, rows))

    async def remove(side: Side, ids: list[str]) -> Removed:
        return Removed(removed=await service.write(service.live.remove, side, ids))

    @app.post("/events", tags=["Tell"])
    async def add_events(body: Events) -> Receipt:
        """Once this answers, the events are on disk and count in every list. If one is refused, all are."""
        receipt = await service.add_events(body.events)
        for outcome in ("accepted", "duplicates", "ignored"):
            service.metrics.events.labels(outcome).inc(receipt[outcome])
        return receipt

    @app.put("/items", tags=["Tell"])
    async def put_items(body: Items) -> Stored:
        """Add items, or change some of their values."""
        return await put("item", [(row.item_id, row.model_extra or {}) for row in body.items])

    @app.put("/users", tags=["Tell"])
    async def put_users(body: Users) -> Stored:
        """Add users, or change some of their values."""
        return await put("user", [(row.user_id, row.model_extra or {}) for row in body.users])

    @app.delete("/items/{item_id:path}", tags=["Tell"])
    async def remove_item(item_id: UrlId) -> Removed:
        """Keep an item out of this model and later ones, until it is put again."""
        return await remove("item", [item_id])

    @app.delete("/users/{user_id:path}", tags=["Tell"])
    async def remove_user(user_id: UrlId) -> Removed:
        """Forget a user in this model and later ones, and wipe them from the journal."""
        return await remove("user", [user_id])

    @app.delete("/items", tags=["Tell"])
    async def remove_items(ids: Annotated[_Ids, Query()]) -> Removed:
        return await remove("item", ids.id)

    @app.delete("/users", tags=["Tell"])
    async def remove_users(ids: Annotated[_Ids, Query()]) -> Removed:
        return await remove("user", ids.id)


def add_lookups(app: FastAPI, service: Service) -> None:
    @app.get("/items", tags=["Look up"])
    async def find_items(search: Annotated[Search, Query()]) -> dict[str, list[Features]]:
        return {"items": await service.read(browse.find, "item", search)}

    @app.get("/users", tags=["Look up"])
    async def find_users(search: Annotated[Search, Query()]) -> dict[str, list[Features]]:
        return {"users": await service.read(browse.find, "user", search)}

    @app.get("/users/{user_id:path}/events", tags=["Look up"])
    async def latest_events(user_id: UrlId, options: Annotated[Length, Query()]) -> dict[str, list[Features]]:
        return {"events": await service.read(browse.events_of, user_id, options.k)}

    @app.get("/about", tags=["Look up"])
    async def about() -> About:
        """How many users and items there are, and their columns."""
        return await service.read(browse.about)

    @app.get("/health", tags=["Operate"], openapi_extra={"security": []})
    async def health() -> Health:
        return service.health()

    @app.get("/metrics", tags=["Operate"], response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        service.count_members()
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
