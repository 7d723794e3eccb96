"""All that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, StaticPool, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from nvhcf.errors import InputError
from nvhcf.journal.location import JournalError, Location, NotAJournalError, shown

_PATIENCE_SECONDS = 30
_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON"
_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "10"}
_LAYOUT_LOCK = 0x4E564846


def connect(location: Location, *, read_only: bool = False) -> Engine:
    """A commit is on disk when it returns, and a transaction that only reads sees one moment."""
    if isinstance(location, str):
        return _postgresql(location)
    return _sqlite(lambda: _open_file(location, read_only))


def copy_in_memory(path: Path) -> Engine:
    memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    with reporting(path), closing(_open_file(path, read_only=True)) as source:
        source.backup(memory)
    return _sqlite(lambda: memory, poolclass=StaticPool)


@contextmanager
def transaction(engine: Engine, *, writes: bool) -> Iterator[Connection]:
    with engine.connect() as db:
        if engine.name == "sqlite":
            db.execution_options(begin="IMMEDIATE" if writes else "DEFERRED")
        elif not writes:
            db.execution_options(isolation_level="REPEATABLE READ")
        with db.begin():
            yield db


def lock_layout(db: Connection) -> None:
    """So that servers which start together do not all create the tables."""
    if db.dialect.name == "postgresql":
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LAYOUT_LOCK})")


def upsert(db: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert the rows, or give their values to those with the same primary key."""
    if rows:
        insert = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)
        changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
        db.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes), rows)


def rewrite(engine: Engine, tables: Sequence[Table]) -> None:
    """Write the tables anew, as old copies of deleted rows linger in their pages. Writers wait meanwhile."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT", begin=None) as db:
        names = ", ".join(table.name for table in tables)
        db.exec_driver_sql("VACUUM" if engine.name == "sqlite" else f"VACUUM FULL {names}")
    empty_write_ahead_log(engine)


def empty_write_ahead_log(engine: Engine) -> None:
    """PostgreSQL's log is its administrator's, and is left alone."""
    if engine.name == "sqlite":
        with closing(engine.raw_connection()) as db:
            _insist(lambda: _checkpoint(db.cursor()))


@contextmanager
def reporting(location: Location) -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.DatabaseError) as error:
        cause = error.orig if isinstance(error, exc.DBAPIError) else error  # without the statement, which has ids
        reason = " ".join(str(cause).partition("\n")[0].split()).rstrip(".")
        if isinstance(error, exc.DataError):
            raise InputError(f"The journal cannot hold this: {reason}.") from None
        is_foreign = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB
        kind = NotAJournalError if is_foreign else JournalError
        raise kind(f"Cannot use the journal {shown(location)}: {reason}.") from None


def _postgresql(location: str) -> Engine:
    try:
        url = make_url(location).set(drivername="postgresql+psycopg")
        engine = create_engine(url.update_query_dict({**_TIMEOUTS, **url.query}), hide_parameters=True)
    except ImportError:
        raise JournalError("A journal on PostgreSQL needs `pip install '.[postgres]'` in a clone of nvhcf.") from None
    except (exc.ArgumentError, ValueError):  # whose message may quote the password
        raise InputError("Write the journal's URL as postgresql://user:password@host:port/database.") from None

    @event.listens_for(engine, "connect")
    def configure(db: Any, _: object) -> None:
        db.execute(f"SET lock_timeout = '{_PATIENCE_SECONDS}s'")
        db.commit()

    return engine


def _sqlite(opener: Callable[[], sqlite3.Connection], **options: Any) -> Engine:
    engine = create_engine("sqlite:///file", creator=opener, hide_parameters=True, **options)

    @event.listens_for(engine, "begin")
    def begin(db: Connection) -> None:  # the driver would begin only at the first write
        if mode := db.get_execution_options().get("begin", "DEFERRED"):
            db.exec_driver_sql(f"BEGIN {mode}")

    return engine


def _open_file(path: Path, read_only: bool) -> sqlite3.Connection:
    path = path.resolve()
    options = ""
    if read_only and not all(os.access(each, os.W_OK) for each in (path, path.parent)):
        # Without a write-ahead log nobody has the file open, and SQLite would fail at making one.
        options = "?mode=ro" if Path(f"{path}-wal").exists() else "?immutable=1"
    db = sqlite3.connect(
        path.as_uri() + options, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        db.executescript(_PRAGMAS)
        if not read_only and db.execute("PRAGMA page_count").fetchall() == [(0,)]:
            _insist(lambda: db.execute("PRAGMA journal_mode = WAL").fetchall())
    except sqlite3.Error:
        db.close()
        raise
    return db


def _checkpoint(cursor: Any) -> None:
    ((is_busy, *_),) = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    if is_busy:
        raise sqlite3.OperationalError("database is locked by a program that keeps reading it")


def _insist(attempt: Callable[[], object]) -> None:
    """SQLite does not wait for these locks by itself, as it does for the others."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            attempt()
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
