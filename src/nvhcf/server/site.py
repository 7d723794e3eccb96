"""What the routes ask for lists: the service, under the placements in force and with results recorded."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, cast

from starlette.exceptions import HTTPException

from nvhcf.data.columns import listed
from nvhcf.runtime.kinds import Kind
from nvhcf.server.answers import NOBODY, ListJob
from nvhcf.server.bodies import Shopper
from nvhcf.server.placements_file import PlacementsFile
from nvhcf.server.responses import ItemList, PlacementList
from nvhcf.server.results.recorder import ResultsRecorder, ResultsSettings
from nvhcf.server.service import Service


class Site:
    """Every list of items goes through `list_of` or `placement`, so none escapes the `always` rules."""

    def __init__(self, service: Service, placements_file: Path | None, results: ResultsSettings) -> None:
        self.service = service
        self.placements = PlacementsFile(placements_file, service)
        self.recorder = ResultsRecorder(service.journal.location, service.journal.mark, service.metrics, results)
        service.on_erasure.append(self.recorder.erase)

    async def list_of(
        self, kind: Kind, options: dict[str, Any], person: Shopper = NOBODY, item: str | None = None
    ) -> ItemList:
        return await self.service.recommend(ListJob(kind, options, person, item, self.placements.current))

    async def placement(
        self, name: str, options: dict[str, Any], person: Shopper, item: str | None = None, preview: bool = False
    ) -> PlacementList:
        placements = self.placements.current
        if (placement := placements.placements.get(name)) is None:
            names = listed(list(placements.placements), 30)
            raise HTTPException(404, f"There is no placement {name!r:.70}. There are {names}.")
        control = not preview and placements.in_control(name, person.user_id)
        job = ListJob(placement.kind, options, person, item, placements, name, control)
        answer = cast(PlacementList, await self.service.recommend(job))
        answer["placement"] = name
        answer["control"] = control
        in_experiment = bool(placement.control and person.user_id)
        answer["list_id"] = None if preview else self.recorder.note_list(answer, person.user_id, in_experiment)
        return answer

    def problems(self) -> list[str]:
        """Anyone may ask, so the details are in the log."""
        problems = [*self.service.problems()]
        if self.placements.is_refused:
            problems.append("The placements file cannot be used, so the rules before it are in force.")
        if self.recorder.is_failing:
            problems.append("Results cannot be recorded.")
        return problems

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.service.running(), self.placements.running(), self.recorder.running():
            yield
