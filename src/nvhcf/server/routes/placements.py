"""Routes for the named spots of a site, and for what they earned."""

import asyncio
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query
from pydantic import Field
from typing_extensions import TypedDict

from nvhcf.journal.location import JournalError
from nvhcf.runtime.kinds import Kind
from nvhcf.runtime.placements import Control, Placement
from nvhcf.server.answers import needed_field
from nvhcf.server.bodies import MAX_IDS, Days, Details, PlacementQuestion, Shopper, Strict, UrlId, options_of
from nvhcf.server.responses import PlacementList
from nvhcf.server.results.report import Results
from nvhcf.server.site import Site


class _PlacementPage(Details):
    user_id: UrlId | None = None
    item_id: UrlId | None = Field(default=None, description="The item on the page.")
    basket: list[UrlId] | None = Field(default=None, max_length=MAX_IDS, description="Repeatable.")
    items: list[UrlId] | None = Field(default=None, max_length=MAX_IDS, description="Candidates. Repeatable.")


class _Period(Strict):
    days: Days | None = Field(default=None, description="Only the lists of the last so many days.")


class PlacementInfo(TypedDict):
    name: str
    kind: Kind
    k: int
    needs: Annotated[str | None, Field(description="The field that a request must have.")]
    rules: dict[str, Any]
    control: Control | None


class PlacementsInfo(TypedDict):
    placements: list[PlacementInfo]
    always: dict[str, Any]


def add_placements(app: FastAPI, site: Site) -> None:
    @app.get("/placements", tags=["Placements"])
    async def placements() -> PlacementsInfo:
        """The placements and the rules that are in force."""
        current = site.placements.current
        return PlacementsInfo(
            placements=[_describe(name, placement) for name, placement in current.placements.items()],
            always=current.always.model_dump(mode="json", exclude_unset=True),
        )

    @app.get("/placements/{name}", tags=["Placements"])
    async def placement(name: str, page: Annotated[_PlacementPage, Query()]) -> PlacementList:
        """A placement's list. Send its `list_id` with the events that follow from it."""
        person = Shopper(user_id=page.user_id, basket=page.basket)
        return await site.placement(name, options_of(page), person, page.item_id)

    @app.post("/placements/{name}", tags=["Placements"])
    async def placement_under_rules(name: str, question: PlacementQuestion) -> PlacementList:
        """The same, with a session, a profile or rules. Filters, caps and boosts add to the standing ones."""
        return await site.placement(name, options_of(question), question, question.item_id, question.preview)

    @app.get("/results", tags=["Placements"])
    async def results(period: Annotated[_Period, Query()]) -> Results:
        """Lists, clicks and purchases by placement and model, and each placement's lift over its control group."""
        try:
            return await asyncio.to_thread(site.recorder.report, period.days)
        except JournalError as error:
            raise HTTPException(503, "The results cannot be read. Try again.") from error


def _describe(name: str, placement: Placement) -> PlacementInfo:
    return PlacementInfo(
        name=name,
        kind=placement.kind,
        k=placement.k,
        needs=needed_field(placement.kind),
        rules=placement.model_dump(mode="json", exclude_unset=True, exclude={"kind", "k", "control"}),
        control=placement.control,
    )
