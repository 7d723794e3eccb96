"""The threads behind the routes: one has the model, one the journal, and a third loads the next model file."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from threadpoolctl import threadpool_limits

from nvhcf.data.files.output import printable
from nvhcf.errors import NVHCFError
from nvhcf.server import answers
from nvhcf.server.batching import Batcher
from nvhcf.server.bodies import Health, ItemList, Question
from nvhcf.server.journal import SIDES
from nvhcf.server.live import Live
from nvhcf.server.metrics import Metrics
from nvhcf.server.served import Served

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 0.25


class Service:
    def __init__(self, model_file: Path, journal: Path, threads: int = 1, index: bool = False) -> None:
        self._file, self._loaded = model_file, _stamp(model_file)
        self._load = partial(Served.load, model_file, threads, index)
        self._reader, self._writer = (ThreadPoolExecutor(1, name, _alone) for name in ("model", "journal"))
        self.live = Live(self._load(), journal, self._reader)
        self.metrics = Metrics()
        self.recommend = Batcher(self._recommend, self._reader)
        self.add_events = Batcher(self.live.add_events, self._writer, yields_to=self.recommend)
        self._swap_failed = False

    async def read(self, question: Callable[Concatenate[Served, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.wrap_future(self._reader.submit(lambda: question(self.live.served, *args, **kwargs)))

    async def write(self, change: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.wrap_future(self._writer.submit(change, *args, **kwargs))

    def health(self) -> Health:
        """Anyone may ask, so the details are in the log."""
        problems = ["The model file cannot be used, so the one before it is serving."] * self._swap_failed
        if self.live.unreadable:
            problems.append(f"This model cannot read {self.live.unreadable:,} of the journal's entries.")
        return Health(status="ok", model=self.live.served.version, problems=problems)

    def count_members(self) -> None:
        for side in SIDES:
            self.metrics.members.labels(side).set(len(self.live.served.state.members(side).ids))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watching.cancel()
            self._writer.shutdown()
            self._reader.shutdown()
            self.live.close()

    def _recommend(self, questions: list[Question]) -> list[ItemList]:
        lists = answers.recommend(self.live.served, questions)
        self.metrics.batches.observe(len(questions))
        for answer in lists:
            self.metrics.lists.labels(answer["source"]).inc()
        return lists

    async def _watch(self) -> None:
        latest = self._loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, latest = latest, _stamp(self._file)
            if latest == before != self._loaded:  # changed, and no longer being written
                self._loaded = latest
                await self._swap()

    async def _swap(self) -> None:
        """Lists come from the old model throughout. Writes wait while the journal is replayed."""
        try:
            await self.write(self.live.adopt, await asyncio.to_thread(self._load))
        except Exception as error:  # whatever is wrong with the new file, the old model is sound
            message = printable(f"Still serving model {self.live.served.version}: {error}")
            log.error(message, exc_info=not isinstance(error, NVHCFError))
            self._swap_failed = True
        else:
            self._swap_failed = False
        self.metrics.swaps.labels("refused" if self._swap_failed else "served").inc()


def _alone() -> None:
    """PyTorch's work here is tiny, and its spinning helpers would take the cores. The limit is this thread's own."""
    threadpool_limits(1, "openmp")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
