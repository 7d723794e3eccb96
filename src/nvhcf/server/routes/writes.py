"""Routes that change the live model, through the journal."""

import re
from typing import Annotated

from fastapi import FastAPI, Query
from pydantic import Field
from typing_extensions import TypedDict

from nvhcf.data.columns import Side
from nvhcf.errors import InputError
from nvhcf.journal.records import Features
from nvhcf.server.bodies import MAX_IDS, MAX_ROWS, Events, Id, Items, Strict, UrlId, Users
from nvhcf.server.responses import Receipt, Removed, Stored
from nvhcf.server.served import Served
from nvhcf.server.site import Site

_has_separator = re.compile(r"""[\s/,;|%&=?"'\[\]{}]""").search


class _IdsInUrl(Strict):
    id: list[UrlId] = Field([], max_length=MAX_IDS, description="Repeatable. Or give the ids in the body.")


class IdsInBody(Strict):
    ids: list[Id] = Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)


class Account(Strict):
    into: Id


class Merged(TypedDict):
    merged: Annotated[bool, Field(description="False if it had been done already.")]


def _check_url_ids(served: Served, side: Side, ids: list[str]) -> None:
    """`/users/42/` and `?id=42,43` would otherwise be acknowledged, and erase nobody."""
    doubtful = [id_ for id_ in ids if _has_separator(id_)]
    if unknown := set(doubtful) - set(served.known(side, doubtful)):
        raise InputError(
            f"No {side} has the id {min(unknown)!r:.60}, and nothing was removed. For several ids, or if that is "
            f'really the id, send DELETE /{side}s with the body {{"ids": [...]}}.'
        )


def add_writes(app: FastAPI, site: Site) -> None:
    service = site.service

    async def put(side: Side, rows: list[tuple[str, Features]], new_columns: list[str]) -> Stored:
        return Stored(stored=await service.put(side, rows, new_columns))

    async def remove(side: Side, in_url: list[str], body: IdsInBody | None = None) -> Removed:
        if not (in_url or body):
            raise InputError(f'Name the {side}s to remove, as ?id=1&id=2 or in the body as {{"ids": [1, 2]}}.')
        await service.read(_check_url_ids, side, in_url)
        ids = in_url + (body.ids if body else [])
        return Removed(removed=await service.remove(side, ids))

    @app.post("/events", tags=["Tell"])
    async def add_events(body: Events) -> Receipt:
        """Once this answers, the events are on disk and count in every list. If one is refused, all are."""
        receipt, accepted = await service.add_events(body.events)
        site.recorder.note_events(accepted, service.served.schema.rules)
        for outcome in ("accepted", "duplicates", "ignored"):
            service.metrics.events.labels(outcome).inc(receipt[outcome])
        return receipt

    @app.post("/users/{user_id:path}/merge", tags=["Tell"])
    async def merge_user(user_id: UrlId, body: Account) -> Merged:
        """Give a visitor's events to the account that they have signed in to. A retry changes nothing."""
        merged = await service.merge(user_id, body.into)
        site.recorder.note_merge(user_id, body.into)
        return Merged(merged=merged)

    @app.put("/items", tags=["Tell"])
    async def put_items(body: Items) -> Stored:
        """Add items, or change some of their values."""
        return await put("item", [(row.item_id, row.model_extra or {}) for row in body.items], body.new_columns)

    @app.put("/users", tags=["Tell"])
    async def put_users(body: Users) -> Stored:
        """Add users, or change some of their values."""
        return await put("user", [(row.user_id, row.model_extra or {}) for row in body.users], body.new_columns)

    @app.delete("/items/{item_id:path}", tags=["Tell"])
    async def remove_item(item_id: UrlId, _: Annotated[Strict, Query()]) -> Removed:
        """Keep an item out of this model and later ones, until it is put again."""
        return await remove("item", [item_id])

    @app.delete("/users/{user_id:path}", tags=["Tell"])
    async def remove_user(user_id: UrlId, _: Annotated[Strict, Query()]) -> Removed:
        """Forget a user in this model and later ones, and wipe them from the journal."""
        return await remove("user", [user_id])

    @app.delete("/items", tags=["Tell"])
    async def remove_items(url: Annotated[_IdsInUrl, Query()], body: IdsInBody | None = None) -> Removed:
        return await remove("item", url.id, body)

    @app.delete("/users", tags=["Tell"])
    async def remove_users(url: Annotated[_IdsInUrl, Query()], body: IdsInBody | None = None) -> Removed:
        return await remove("user", url.id, body)
