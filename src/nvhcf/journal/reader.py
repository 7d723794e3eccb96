"""Reading a journal."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl
from sqlalchemy import ColumnElement, Connection, bindparam, select

from nvhcf.journal import layout
from nvhcf.journal.database import reporting, transaction
from nvhcf.journal.location import JournalError, Location, shown
from nvhcf.journal.opening import open_database
from nvhcf.journal.records import ENTRY, Changes, Claim, Removal, Removals, Value, mark

T = TypeVar("T")

_EVENTS_A_QUERY = 2**16
_IDS_A_STATEMENT = 10_000  # SQLite takes 32,766 parameters

_POSITION = select(layout.head.c.position)
_EVENTS, _VALUES, _MERGES, _REMOVALS = (
    select(table).where(table.c.position > bindparam("since")).order_by(table.c.position)
    for table in (layout.events, layout.values, layout.merges, layout.removals)
)
_SOME_EVENTS = _EVENTS.limit(_EVENTS_A_QUERY)


class JournalReader:
    """Any number of threads and processes may use a journal at once. A reader changes nothing, not even the format."""

    def __init__(self, location: Location, *, create: bool = False, read_only: bool = True) -> None:
        self.location = location
        self._engine = open_database(location, create=create, read_only=read_only)
        self._file = _identify(location)
        with self._transaction() as db:
            head = db.execute(select(layout.head)).one()
        self.id: str = head.id
        self.created: float = head.created
        self._salt: bytes = head.salt

    def __str__(self) -> str:
        return shown(self.location)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def mark(self, id_: str) -> bytes:
        """All that the journal keeps of a removed id."""
        return mark(self._salt, id_)

    def position(self) -> int:
        with self._transaction() as db:
            position: int = db.execute(_POSITION).scalar_one()
        return position

    def changes(self, since: int = 0) -> Changes:
        """All entries after a position."""
        with self._transaction() as db:
            after = {"since": since}
            position = db.execute(_POSITION).scalar_one()
            events = _read_events(db, since)
            values = [_as_value(row) for row in db.execute(_VALUES, after)]
            merges = {user: account for user, account, _ in db.execute(_MERGES, after)}
            return Changes(position, events, values, merges, self._read_removals(db, since))

    def removals(self, since: int = 0) -> Removals:
        with self._transaction() as db:
            return self._read_removals(db, since)

    def entries_of(self, users: Sequence[str], items: Sequence[str]) -> Changes:
        """The events and feature values of some users and items."""
        events, values = layout.events, layout.values
        with self._transaction() as db:
            found = [select_in(db, events.c.user, users), select_in(db, events.c.item, items)]
            entries = as_entries([*found[0], *found[1]]).unique("position").sort("position")
            own = [
                _as_value(row)
                for side, ids in (("user", users), ("item", items))
                for row in select_in(db, values.c.id, ids, values.c.side == side)
            ]
            return Changes(db.execute(_POSITION).scalar_one(), entries, own, {}, Removals(self._salt))

    def claims(self) -> list[Claim]:
        with self._transaction() as db:
            return [Claim(*row[:-1]) for row in db.execute(select(layout.claims))]

    def first_use(self, checksum: str) -> int | None:
        """The position at which a model file was first used with this journal, if it ever was."""
        with self._transaction() as db:
            found = select_in(db, layout.models.c.checksum, [checksum])
        return int(found[0].position) if found else None

    def _read_removals(self, db: Connection, since: int) -> Removals:
        removals = Removals(self._salt)
        for row in db.execute(_REMOVALS, {"since": since}):
            removals.marks[row.side][row.mark] = Removal(row.received, row.relisted)
        return removals

    @contextmanager
    def _transaction(self, *, writes: bool = False) -> Iterator[Connection]:
        self._check_file()
        with reporting(self.location), transaction(self._engine, writes=writes) as db:
            yield db

    def _check_file(self) -> None:
        """SQLite would go on writing to a deleted file, and all of that would be lost."""
        if _identify(self.location) != self._file:
            raise JournalError(f"The journal {self} was deleted or replaced while it was in use.")


def in_parts(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + _IDS_A_STATEMENT] for start in range(0, len(values), _IDS_A_STATEMENT))


def select_in(db: Connection, column: Any, wanted: Sequence[Any], *conditions: ColumnElement[bool]) -> list[Any]:
    """The rows of a column's table that have one of the wanted values in it."""
    query = select(column.table).where(*conditions)
    return [row for part in in_parts(wanted) for row in db.execute(query.where(column.in_(part)))]


def as_entries(rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(map(tuple, rows)), ENTRY, orient="row")


def _as_value(row: Any) -> Value:
    side, id_, name, text, position, received, source = row
    return Value(side, id_, name, json.loads(text), position, received, source)


def _read_events(db: Connection, since: int) -> pl.DataFrame:
    parts = [as_entries(db.execute(_SOME_EVENTS, {"since": since}).all())]
    while len(parts[-1]) == _EVENTS_A_QUERY:
        parts.append(as_entries(db.execute(_SOME_EVENTS, {"since": parts[-1]["position"][-1]}).all()))
    return pl.concat(parts) if len(parts) > 1 else parts[0]


def _identify(location: Location) -> int | None:
    try:
        return location.stat().st_ino if isinstance(location, Path) else None
    except OSError:
        return None
