"""Threads that share out whole tasks. Unlike OpenMP's they sleep while they wait, so a busy machine costs little."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any, Literal, TypeVar

from nvhcf.errors import InputError

Device = Literal["cpu", "cuda", "auto"]
T = TypeVar("T")
R = TypeVar("R")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _available(device: str) -> str:
    if device == "cpu":
        return device
    if device not in ("cuda", "auto"):
        raise InputError(f"device is 'cpu', 'cuda' or 'auto', not {device!r}. CUDA_VISIBLE_DEVICES picks among GPUs.")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA GPU. Install its CUDA build, or use the device 'auto' or 'cpu'.")
    return "cuda" if torch.cuda.is_available() else "cpu"


class Workers:
    def __init__(self, threads: int | None = None, device: str = "cpu") -> None:
        self.threads, self.device = threads or _cores(), _available(device)

    def map(self, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        if self.threads == 1 or len(tasks) <= 1:
            return [function(task) for task in tasks]
        pool = ThreadPoolExecutor(min(self.threads, len(tasks)))  # made anew, so that a forked process works too
        try:
            return list(pool.map(function, tasks))
        finally:
            pool.shutdown(cancel_futures=True)

    def over(self, count: int, size: int, function: Callable[[slice], R]) -> list[R]:
        """`function` of each run of `size` positions in `range(count)`."""
        return self.map(function, [slice(start, min(start + size, count)) for start in range(0, count, size)])

    @contextmanager
    def beside(self, task: Callable[[], R]) -> Iterator[Callable[[], R]]:
        """Run `task` while the body runs, if there is a thread for it. Yields a function that waits for its result."""
        if self.threads == 1:
            yield task
        else:
            with ThreadPoolExecutor(1) as pool:
                yield pool.submit(task).result


class _SerialBlas:
    """BLAS has one thread count for the process. The first caller in lowers it, and the last one out restores it."""

    def __init__(self) -> None:
        self._lock, self._callers = Lock(), 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Looking for them takes a millisecond, so it is done again only once an import may have brought another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


serial_blas = _SerialBlas()
