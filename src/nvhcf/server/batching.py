"""Requests that arrive while the model is busy are served together."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Generic, TypeVar

from nvhcf.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_JOBS = 128
_PAUSE_FACTOR = 5
_LONGEST_PAUSE = 0.1


class Batcher(Generic[Job, Result]):
    """`work` runs in `thread` and returns a result for each job. An InputError must change nothing.

    While the batcher that it `yields_to` is busy, it pauses after each batch, and so runs fewer and larger ones.
    """

    def __init__(
        self, work: Callable[[list[Job]], list[Result]], thread: Executor, yields_to: "Batcher[Any, Any] | None" = None
    ) -> None:
        self._work = work
        self._thread = thread
        self._yields_to = yields_to
        self._waiting: deque[tuple[Job, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._draining is not None and not self._draining.done()

    def __call__(self, job: Job) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if not self.is_busy:
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while batch := self._next_batch():
            started = time.perf_counter()
            outcomes = await asyncio.wrap_future(self._thread.submit(self._attempt, [job for job, _ in batch]))
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
            if self._yields_to and self._yields_to.is_busy:
                await asyncio.sleep(min(_PAUSE_FACTOR * (time.perf_counter() - started), _LONGEST_PAUSE))

    def _next_batch(self) -> list[tuple[Job, asyncio.Future[Result]]]:
        """Without the jobs whose callers have given up."""
        batch: list[tuple[Job, asyncio.Future[Result]]] = []
        while self._waiting and len(batch) < _MOST_JOBS:
            job, future = self._waiting.popleft()
            if not future.cancelled():
                batch.append((job, future))
        return batch

    def _attempt(self, jobs: list[Job]) -> list[Result | Exception]:
        try:
            return [*self._work(jobs)]
        except InputError as error:  # one request's mistake is not the others'
            half = len(jobs) // 2
            return self._attempt(jobs[:half]) + self._attempt(jobs[half:]) if half else [error]
        except Exception as error:
            return [error] * len(jobs)
