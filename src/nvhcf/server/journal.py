"""The SQLite file that holds a server's writes. A method that returns has put its change on disk."""

import hashlib
import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.ids import id_keys
from nvhcf.errors import NVHCFError

SIDES: tuple[Side, Side] = "user", "item"
_RETRY_DAYS = 7  # how long an event id outlives its event
_IDS_A_STATEMENT = 30_000  # SQLite takes 32,766 parameters

# Ids are as `id_key` spells them, and timestamps are microseconds since 1970.
EVENT = pl.Schema(
    {
        "user": pl.String,
        "item": pl.String,
        "timestamp": pl.Int64,
        "event": pl.String,
        "weight": pl.Float64,
        "rating": pl.Float64,
    }
)
_ENTRY = pl.Schema({"entry": pl.Int64(), "received": pl.Float64(), **EVENT, "occurrence": pl.Int64()})

_APPLICATION, _VERSION = 0x4E564846, 1
_LAYOUT = f"""
    CREATE TABLE events (
        entry INTEGER PRIMARY KEY AUTOINCREMENT, received REAL NOT NULL, user TEXT NOT NULL, item TEXT NOT NULL,
        timestamp INTEGER NOT NULL, event TEXT, weight REAL, rating REAL, occurrence INTEGER NOT NULL
    );
    CREATE TABLE features (side TEXT, id TEXT, received REAL NOT NULL, json TEXT NOT NULL, PRIMARY KEY (side, id));
    CREATE TABLE receipts (mark BLOB PRIMARY KEY, received REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE removals (side TEXT, mark BLOB, PRIMARY KEY (side, mark)) WITHOUT ROWID;
    CREATE TABLE salt (salt BLOB NOT NULL);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {_VERSION};
"""

Features = dict[str, Any]


class JournalError(NVHCFError):
    """The journal cannot be read or written."""


@dataclass(frozen=True)
class Row:
    """The feature values that were put for one id."""

    id: str
    received: float
    features: Features


@dataclass(frozen=True)
class Removals:
    """The salted hashes of the ids that were removed."""

    marks: dict[Side, set[bytes]]
    salt: bytes

    def among(self, side: Side, ids: pl.Series) -> pl.Series:
        """Those of some distinct ids that were removed."""
        if not (marks := self.marks[side]):
            return ids.clear()
        keys = id_keys(ids).cast(pl.String).to_list()
        return ids.filter(pl.Series([_mark(self.salt, key) in marks for key in keys], dtype=pl.Boolean))


@dataclass(frozen=True)
class Contents:
    """The journal at one moment."""

    events: pl.DataFrame
    rows: dict[Side, list[Row]]
    removals: Removals


class Journal:
    """For one thread at a time. Other processes may have the same file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reporting():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
            if not self._one("SELECT count(*) FROM sqlite_master"):
                salt = f"INSERT INTO salt VALUES (x'{secrets.token_hex(16)}')"
                self._db.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {_LAYOUT} {salt}; COMMIT")
            if (self._one("PRAGMA application_id"), self._one("PRAGMA user_version")) != (_APPLICATION, _VERSION):
                self._db.close()
                raise JournalError(f"{path} is not a journal of this release of nvhcf. Name another with --journal.")
            self._salt: bytes = self._one("SELECT salt FROM salt")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def contents(self) -> Contents:
        with self._transaction("DEFERRED"):
            cursor = self._db.execute("SELECT * FROM events ORDER BY entry")
            parts = [pl.DataFrame(part, _ENTRY, orient="row") for part in iter(lambda: cursor.fetchmany(2**16), [])]
            rows: dict[Side, list[Row]] = {side: [] for side in SIDES}
            for side, id_, received, text in self._db.execute("SELECT * FROM features ORDER BY side, id"):
                rows[side].append(Row(id_, received, json.loads(text)))
            return Contents(pl.concat([_ENTRY.to_frame(), *parts]), rows, self.removals())

    def removals(self) -> Removals:
        marks: dict[Side, set[bytes]] = {side: set() for side in SIDES}
        with self._reporting():
            for side, mark in self._db.execute("SELECT * FROM removals"):
                marks[side].add(mark)
        return Removals(marks, self._salt)

    def has_receipt(self, event_id: str) -> bool:
        with self._reporting():
            return bool(self._one("SELECT count(*) FROM receipts WHERE mark = ?", _mark(self._salt, event_id)))

    def is_removed(self, side: Side, id_: str) -> bool:
        with self._reporting():
            query = "SELECT count(*) FROM removals WHERE side = ? AND mark = ?"
            return bool(self._one(query, side, _mark(self._salt, id_)))

    def add_events(self, events: pl.DataFrame, occurrences: Iterable[int], event_ids: Iterable[str]) -> None:
        now = time.time()
        with self._transaction():
            entries = ((now, *event, n) for event, n in zip(events.iter_rows(), occurrences, strict=True))
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", entries)
            receipts = ((_mark(self._salt, id_), now) for id_ in event_ids)
            self._db.executemany("INSERT INTO receipts VALUES (?, ?)", receipts)

    def renumber(self, events: pl.DataFrame) -> None:
        with self._transaction():
            changes = events.select("occurrence", "entry").iter_rows()
            self._db.executemany("UPDATE events SET occurrence = ? WHERE entry = ?", changes)

    def put(self, side: Side, rows: Mapping[str, Features]) -> None:
        """Putting a removed item lists it again. A removed user's past stays removed."""
        now = time.time()
        with self._transaction():
            for id_, features in rows.items():
                earlier = self._one("SELECT max(json) FROM features WHERE side = ? AND id = ?", side, id_) or "{}"
                merged = json.dumps(json.loads(earlier) | features, ensure_ascii=False)
                self._db.execute("REPLACE INTO features VALUES (?, ?, ?, ?)", (side, id_, now, merged))
            if side == "item":
                self._lift(side, rows)

    def remove(self, side: Side, ids: Sequence[str]) -> None:
        """Only a salted hash of each id stays, by which to find it in later models."""
        with self._transaction():
            self._db.executemany("REPLACE INTO removals VALUES (?, ?)", self._marks(side, ids))
            self._db.executemany("DELETE FROM features WHERE side = ? AND id = ?", ((side, id_) for id_ in ids))
            for start in range(0, len(ids), _IDS_A_STATEMENT):
                part = ids[start : start + _IDS_A_STATEMENT]
                self._db.execute(f"DELETE FROM events WHERE {side} IN ({','.join('?' * len(part))})", part)
        if side == "user":
            self._rewrite()

    def allow_again(self, side: Side, ids: Iterable[str]) -> int:
        """Later models may have these ids again. Returns how many of them had been removed."""
        with self._transaction():
            return self._lift(side, ids)

    def drop(self, entries: Iterable[int], rows: Iterable[tuple[Side, Row]]) -> None:
        """A row that was put again in the meantime stays."""
        with self._transaction():
            self._db.executemany("DELETE FROM events WHERE entry = ?", zip(entries))
            unchanged = ((side, row.id, row.received) for side, row in rows)
            self._db.executemany("DELETE FROM features WHERE side = ? AND id = ? AND received = ?", unchanged)
            oldest = self._one("SELECT min(received) FROM events") or float("inf")
            expiry = min(oldest, time.time() - _RETRY_DAYS * 86_400)
            self._db.execute("DELETE FROM receipts WHERE received < ?", [expiry])
        self._rewrite()

    def _rewrite(self) -> None:
        """Deleted rows linger in the write-ahead log, and as stale copies inside pages that were once split."""
        with self._reporting():
            self._db.execute("VACUUM")
            if self._one("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise JournalError(f"Another program keeps reading {self.path}, so it is not yet wiped. Try again.")

    def _lift(self, side: Side, ids: Iterable[str]) -> int:
        return self._db.executemany("DELETE FROM removals WHERE side = ? AND mark = ?", self._marks(side, ids)).rowcount

    def _marks(self, side: Side, ids: Iterable[str]) -> Iterator[tuple[Side, bytes]]:
        return ((side, _mark(self._salt, id_)) for id_ in ids)

    def _one(self, query: str, *values: object) -> Any:
        return self._db.execute(query, values).fetchall()[0][0]

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[None]:
        with self._reporting(), self._db:
            self._db.execute(f"BEGIN {mode}")
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise JournalError(f"Cannot use the journal {self.path}: {error}.") from error


def _mark(salt: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16, salt=salt).digest()
