"""The explorer's own routes. They follow the page from release to release, so the API's reference leaves them out."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from nvhcf.data.columns import Side
from nvhcf.journal.records import Features
from nvhcf.server.bodies import Id, Length, Question, Strict, UrlId, Value
from nvhcf.server.explorer.history import History, history_of
from nvhcf.server.explorer.item import ItemReport, report_on, report_on_trial
from nvhcf.server.explorer.page import page_response
from nvhcf.server.explorer.values import Reading, read_values, suggest
from nvhcf.server.site import Site


class _ValueSearch(Length):
    side: Side
    column: str
    search: str = Field("", max_length=200)


class _TypedValues(Strict):
    side: Side
    values: dict[str, str] = Field(max_length=1_000)


class _HistoryPage(Length):
    user_id: UrlId
    offset: int = Field(0, ge=0, lt=2**31)


class _StoredItem(Strict):
    item_id: Id
    question: Question


class _Trial(Strict):
    item_id: Id | None = None  # of the stored item whose values are changed
    values: dict[str, Value]
    question: Question


def explorer_router(site: Site, picture_origins: Sequence[str]) -> APIRouter:
    service = site.service
    router = APIRouter(include_in_schema=False)
    one_copy_at_a_time = asyncio.Lock()

    @router.get("/")
    async def page() -> Response:
        return page_response(picture_origins)

    @router.get("/explorer/access")
    async def describe_access(request: Request) -> dict[str, Any]:
        return {"may_write": request.state.may_write, "picture_origins": picture_origins}

    @router.get("/explorer/values")
    async def find_values(asked: Annotated[_ValueSearch, Query()]) -> list[Features]:
        return await service.read(suggest, asked.side, asked.column, asked.search, asked.k)

    @router.post("/explorer/readings")
    async def read_typed_values(typed: _TypedValues) -> dict[str, Reading]:
        return await service.read(read_values, typed.side, typed.values)

    @router.get("/explorer/history")
    async def list_events(page: Annotated[_HistoryPage, Query()]) -> History:
        return await service.read(history_of, page.user_id, page.offset, page.k)

    @router.post("/explorer/item")
    async def describe_item(asked: _StoredItem) -> ItemReport:
        return await service.read(report_on, asked.item_id, asked.question, site.placements.current)

    @router.post("/explorer/trial")
    async def try_item(trial: _Trial) -> ItemReport:
        async with one_copy_at_a_time:
            asked = trial.item_id, trial.values, trial.question, site.placements.current
            return await asyncio.to_thread(report_on_trial, service.served, *asked)

    return router
