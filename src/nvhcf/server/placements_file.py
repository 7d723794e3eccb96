"""The placements in force, which follow their file."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from nvhcf.data.columns import listed
from nvhcf.data.files.output import printable
from nvhcf.errors import InputError
from nvhcf.runtime.placements import Placements
from nvhcf.server.served import Served
from nvhcf.server.service import Service

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25


class PlacementsFile:
    """A bad file stops the start. Later it leaves the old rules in force, as does a model that they do not fit."""

    def __init__(self, path: Path | None, service: Service) -> None:
        self._path = path
        self._service = service
        self.current = Placements()
        self.is_refused = False
        if path:
            self._tried = _contents(path)
            self.current = _load(service.served, path)
            service.checks.append(lambda served: self.current.check(served.model))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch(self._path)) if self._path else None
        try:
            yield
        finally:
            if watching:
                watching.cancel()

    async def _watch(self, path: Path) -> None:
        latest = self._tried
        tried_on = self._service.served.version
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, latest = latest, await asyncio.to_thread(_contents, path)
            version = self._service.served.version
            may_fit_now = self.is_refused and version != tried_on
            if latest == before and (latest != self._tried or may_fit_now):  # and so no longer being written
                self._tried = latest
                tried_on = version
                await self._reload(path)

    async def _reload(self, path: Path) -> None:
        try:
            self.current = await self._service.read(_load, path)
        except Exception as error:  # whatever is wrong with the new rules, the old ones are sound
            log.error(printable(f"Keeping the old placements: {error}"), exc_info=not isinstance(error, InputError))
            self.is_refused = True
        else:
            self.is_refused = False
        self._service.metrics.reloads.labels("refused" if self.is_refused else "served").inc()


def _load(served: Served, path: Path) -> Placements:
    placements = Placements.from_toml(path)
    try:
        placements.check(served.model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    log.info(printable(f"Loaded the placements {listed(list(placements.placements), 30)} from {path}."))
    if unknown := _unknown_items(served, placements):
        log.warning(printable(f"{path} names items that the model does not know: {listed(unknown)}."))
    return placements


def _unknown_items(served: Served, placements: Placements) -> list[str]:
    own = placements.placements.values()
    named = [id_ for rules in (placements.always, *own) for id_ in (*(rules.items or ()), *(rules.exclude or ()))]
    named += [id_ for placement in own for id_ in (placement.pin or {}).values()]
    ids = [str(id_) for id_ in named]
    return sorted(set(ids) - set(served.known("item", ids)))


def _contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
