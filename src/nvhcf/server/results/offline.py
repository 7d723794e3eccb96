"""Results for the commands, which need no server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, inspect

from nvhcf.errors import InputError
from nvhcf.journal.database import lock_layout, reporting, transaction
from nvhcf.journal.location import Location, may_exist
from nvhcf.server.results import store
from nvhcf.server.results.report import Results, report
from nvhcf.server.results.tables import connect_to_results, lists, metadata, results_of


def read_results(journal: Location, days: float | None) -> Results:
    if not may_exist(results_of(journal)):
        raise InputError(f"There is no {results_of(journal)}. `nvhcf serve` starts it, and --journal names another.")
    with _opened(journal, writes=False) as db:
        return report(db, days)


def erase_results(journal: Location, people: Sequence[bytes]) -> None:
    if may_exist(results_of(journal)):
        with _opened(journal, writes=True) as db:
            if inspect(db).has_table(lists.name):
                store.erase(db, people)


def move_results(source: Location, target: Location) -> None:
    """The old file is deleted, for no later erasure would reach it."""
    file = results_of(source)
    if isinstance(file, Path) and file.is_file():
        with _opened(source, writes=True) as old, _opened(target, writes=True) as new:
            metadata.create_all(old)
            lock_layout(new)
            metadata.create_all(new)
            store.copy(old, new)
        file.unlink()


@contextmanager
def _opened(journal: Location, writes: bool) -> Iterator[Connection]:
    engine = connect_to_results(journal, read_only=not writes)
    try:
        with reporting(results_of(journal)), transaction(engine, writes=writes) as db:
            yield db
    finally:
        engine.dispose()
