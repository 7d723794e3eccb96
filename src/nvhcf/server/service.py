"""The threads behind the routes: one has the model, one the journal, and a third loads the next model file."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from threadpoolctl import threadpool_limits

from nvhcf.data.columns import Side
from nvhcf.data.files.output import printable
from nvhcf.errors import NVHCFError
from nvhcf.journal.location import JournalError, Location
from nvhcf.journal.records import SIDES, Features
from nvhcf.runtime.archive import delete_drafts
from nvhcf.runtime.recording import Recorder, start_journal
from nvhcf.server import answers
from nvhcf.server.batching import Batcher
from nvhcf.server.live import Live, prepare
from nvhcf.server.metrics import Metrics
from nvhcf.server.responses import ItemList
from nvhcf.server.served import Served

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_POLL_SECONDS = 0.25  # between looks at the model file
_FOLLOW_SECONDS = 0.1  # and at the journal
_RETRY_SECONDS = 5


class Service:
    def __init__(self, model_file: Path, journal: Location, threads: int = 1, index: bool = False) -> None:
        self._file = model_file
        self._loaded = _stamp(model_file)
        self._load = partial(Served.load, model_file, threads, index)
        self._reader = ThreadPoolExecutor(1, "model", _limit_threads)
        self._writer = ThreadPoolExecutor(1, "journal", _limit_threads)
        served = self._load()
        self.journal = start_journal(model_file, journal)
        self._live = Live(served, prepare(served, model_file, self.journal), self._reader)
        self.checks: list[Callable[[Served], None]] = []  # each may refuse a new model, by raising an InputError
        self.on_erasure = self._live.on_erasure  # each is told the marks of all erased users, in the journal's thread
        self.metrics = Metrics()
        self.recommend = Batcher(self._recommend, self._reader)
        self.add_events = Batcher(self._live.add_events, self._writer, yields_to=self.recommend)
        self._swap_failed = False

    @property
    def served(self) -> Served:
        return self._live.served

    async def read(self, question: Callable[Concatenate[Served, P], R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.wrap_future(self._reader.submit(lambda: question(self.served, *args, **kwargs)))

    async def put(self, side: Side, rows: Iterable[tuple[str, Features]], new_columns: Sequence[str] = ()) -> int:
        return await self._write(self._live.put, side, rows, new_columns)

    async def merge(self, user: str, into: str) -> bool:
        """False if the two were one already."""
        return await self._write(self._live.merge, user, into)

    async def remove(self, side: Side, ids: Sequence[str]) -> int:
        """Returns how many of the ids the model knew."""
        removed = await self._write(self._live.remove, side, ids)
        await asyncio.to_thread(delete_drafts, self._file.resolve().parent)
        return removed

    def problems(self) -> list[str]:
        """Anyone may ask, so the details are in the log."""
        refused = ["The model file cannot be used, so the one before it is serving."] if self._swap_failed else []
        return refused + self._live.problems()

    def count_members(self) -> None:
        for side in SIDES:
            self.metrics.members.labels(side).set(self.served.count(side))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._watch()), asyncio.create_task(self._follow())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            self._writer.shutdown()
            self._reader.shutdown()
            self.journal.close()

    async def _write(self, change: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.wrap_future(self._writer.submit(change, *args, **kwargs))

    def _recommend(self, jobs: list[answers.ListJob]) -> list[ItemList]:
        lists = answers.recommend(self.served, jobs)
        self.metrics.batches.observe(len(jobs))
        for answer in lists:
            self.metrics.lists.labels(answer["source"]).inc()
        return lists

    async def _follow(self) -> None:
        while True:
            try:
                await self._write(self._live.follow)
            except Exception:  # or this server would never again hear of the others' writes
                log.exception("Following the journal failed.")
            await asyncio.sleep(_FOLLOW_SECONDS)

    async def _watch(self) -> None:
        latest = self._loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            before, latest = latest, _stamp(self._file)
            is_due = latest != self._loaded or (self._live.is_stale and not self._swap_failed)
            if is_due and latest == before and self._live.is_following:  # and no longer being written
                self._loaded = latest
                await self._swap()

    async def _swap(self) -> None:
        """Lists and writes go on with the old model until the new one has caught up."""
        try:
            await self._write(self._live.adopt, *await asyncio.to_thread(self._prepare))
        except Exception as error:  # whatever is wrong with the new file, the old model is sound
            message = printable(f"Still serving model {self.served.version}: {error}")
            log.error(message, exc_info=not isinstance(error, NVHCFError))
            self._swap_failed = True
            if isinstance(error, JournalError):  # which is not the file's fault
                await asyncio.sleep(_RETRY_SECONDS)
                self._loaded = ()
        else:
            self._swap_failed = False
        self.metrics.swaps.labels("refused" if self._swap_failed else "served").inc()

    def _prepare(self) -> tuple[Served, Recorder]:
        served = self._load()
        recorder = prepare(served, self._file, self.journal)
        recorder.catch_up()  # what arrived meanwhile, so that writes wait only for the last moment's
        for check in self.checks:
            check(served)
        return served, recorder


def _limit_threads() -> None:
    """PyTorch's work here is tiny, and its spinning helpers would take the cores. The limit is this thread's own."""
    threadpool_limits(1, "openmp")


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
