"""A forked process inherits polars' pool without its threads, and waits for ever on the first query that needs them."""

import os
import sys
from threading import Event, Thread

from nvhcf.errors import NVHCFError

_PATIENCE = 1.0  # seconds, for a query that takes a thousandth of that


class _Pool:
    def __init__(self) -> None:
        self._is_inherited = False
        self._answered: Event | None = None

    def note_fork(self) -> None:
        self._is_inherited = "polars" in sys.modules
        self._answered = None

    def is_dead(self) -> bool:
        """polars starts its threads at first use, so only a trial can tell whether they were left behind."""
        if not self._is_inherited:
            return False
        if self._answered is None:
            self._answered = answered = Event()
            Thread(target=_query, args=[answered], daemon=True).start()
            answered.wait(_PATIENCE)
        return not self._answered.is_set()


def _query(answered: Event) -> None:
    import polars as pl

    pl.LazyFrame({"a": [1, 2], "b": [3, 4]}).filter(pl.col("a") > 1).select(pl.all() + 1).collect()
    answered.set()


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_pool.note_fork)


def refuse_after_fork() -> None:
    """Which calls need the threads depends on the data, so all are refused alike."""
    if _pool.is_dead():
        raise NVHCFError(
            "This process was forked after polars had started its threads, and polars would hang in it. Load the model "
            "only after the fork: run gunicorn without --preload, load it in Celery's worker_process_init, or give "
            "multiprocessing the start method 'spawn'."
        )
