"""Array work on as many threads as polars has, where there is enough of it to pay for starting them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import polars as pl

from nvhcf.workers import Workers

Task = TypeVar("Task")
Result = TypeVar("Result")

_ROWS_A_THREAD = 200_000


def threads_for(rows: int) -> int:
    return 1 if rows < 2 * _ROWS_A_THREAD else min(rows // _ROWS_A_THREAD, pl.thread_pool_size())


def spread(function: Callable[[Task], Result], tasks: Iterable[Task], rows: int) -> list[Result]:
    return Workers(threads_for(rows)).map(function, list(tasks))
