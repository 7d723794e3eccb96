"""Routes that change the live model, through the journal."""

from typing import Annotated

from fastapi import FastAPI, Query
from pydantic import Field

from nvhcf.data.columns import Side
from nvhcf.server.bodies import (
    MAX_IDS,
    Events,
    Items,
    Receipt,
    Removed,
    Stored,
    Strict,
    UrlId,
    Users,
)
from nvhcf.server.journal import Features
from nvhcf.server.service import Service


class _Ids(Strict):
    id: list[UrlId] = Field(min_length=1, max_length=MAX_IDS, description="Repeatable.")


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
