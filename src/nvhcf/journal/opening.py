"""Opening a journal: starting a new one, or migrating one of format 1."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine, inspect, select

from nvhcf.journal import layout
from nvhcf.journal.database import connect, copy_in_memory, lock_layout, reporting, transaction
from nvhcf.journal.location import JournalError, Location, NotAJournalError, may_exist, shown
from nvhcf.journal.records import EXISTS, PUT

_TABLES_OF_FORMAT_1 = ("events", "features", "receipts", "removals", "salt")


def open_database(location: Location, *, create: bool, read_only: bool) -> Engine:
    """An engine on a journal of the present format. For `read_only`, an older one is migrated only in memory."""
    missing = f"There is no journal {shown(location)}. `nvhcf serve` starts one, and --journal names another."
    if not (create or may_exist(location)):
        raise JournalError(missing)
    with reporting(location), ExitStack() as on_failure:
        engine = connect(location, read_only=read_only)
        on_failure.callback(engine.dispose)
        with transaction(engine, writes=False) as db:
            version = _version(db, location)
        if version is None and not create:
            raise NotAJournalError(missing)
        if version == 1 and isinstance(location, Path):
            if read_only:
                engine.dispose()
                engine = copy_in_memory(location)
            else:
                _refuse_old_server(location)
        if version != layout.VERSION:
            with transaction(engine, writes=True) as db:
                lock_layout(db)
                version = _version(db, location)  # another process may have been quicker
                if version is None:
                    layout.create(db)
                elif version == 1:
                    _migrate(db)
        on_failure.pop_all()
    return engine


def _version(db: Connection, location: Location) -> int | None:
    """None if the database has no journal yet."""
    tables = inspect(db).get_table_names()
    if layout.head.name in tables:
        version: int = db.execute(select(layout.head.c.version)).scalar_one()
        if version > layout.VERSION:
            raise JournalError(f"{shown(location)} has journal format {version}, newer than this nvhcf's. Upgrade it.")
        return version
    if isinstance(location, str) or not tables:
        return None
    header = [db.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("application_id", "user_version")]
    if header != [layout.APPLICATION, 1]:
        raise NotAJournalError(f"{location} is not an nvhcf journal. Name another with --journal.")
    return 1


def _refuse_old_server(path: Path) -> None:
    """A server of format 1 holds this lock, and would fail at every write after the migration."""
    if (lock := Path(f"{path.resolve()}.lock")).exists():
        try:
            with FileLock(lock, timeout=0):
                pass
        except Timeout:
            raise JournalError(f"A server of an earlier release is using {path}. Stop it first.") from None


def _migrate(db: Connection) -> None:
    """Removals and feature values get position 1: all that format 1 has of a removed id came after the removal."""
    run = db.exec_driver_sql
    last = run("SELECT coalesce(max(entry), 0) FROM events").scalar_one()
    layout.create(db, run("SELECT salt FROM salt").scalar_one(), position=last + 1)
    columns = "received, user, item, timestamp, event, weight, rating, occurrence"
    run(f"INSERT INTO nvhcf_events (position, logged, {columns}) SELECT entry + 1, 0, {columns} FROM events")
    run("INSERT INTO nvhcf_receipts (mark, received) SELECT mark, received FROM receipts")
    run("INSERT INTO nvhcf_removals SELECT side, mark, 1, ?, 0 FROM removals", (time.time(),))
    values = [
        (side, id_, name, json.dumps(value), 1, received, PUT)
        for side, id_, received, text in run("SELECT side, id, received, json FROM features").all()
        for name, value in ({EXISTS: None} | json.loads(text)).items()
    ]
    if values:
        run("INSERT INTO nvhcf_values VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    for table in _TABLES_OF_FORMAT_1:
        run(f"DROP TABLE {table}")
