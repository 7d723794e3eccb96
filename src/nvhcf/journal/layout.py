"""The tables of journal format 2. docs/journal.md explains them.

Ids are as `id_key` spells them, a mark is a salted hash, and `received` is in seconds since 1970.
"""

import secrets
import time
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Connection, Double, Integer, LargeBinary, MetaData, Table, Text

VERSION = 2
APPLICATION = 0x4E564846  # in a SQLite file's header

metadata = MetaData()


def _required(name: str, type_: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, nullable=False, **options)


# One row. Every write raises `position` first, and so holds the row's lock until it commits. Positions therefore
# become visible in order, which a sequence would not promise.
head = Table(
    "nvhcf_head",
    metadata,
    _required("id", Text, primary_key=True),
    _required("version", Integer),
    _required("salt", LargeBinary),
    _required("created", Double),
    _required("position", BigInteger),
    _required("wiped", BigInteger),  # no byte is left of the users removed up to this position
)

events = Table(
    "nvhcf_events",
    metadata,
    _required("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    _required("received", Double),
    _required("user", Text, index=True),
    _required("item", Text),
    Column("timestamp", BigInteger),  # microseconds since 1970
    Column("event", Text),
    Column("weight", Double),
    Column("rating", Double),
    Column("basket", Text),
    Column("event_id", Text),
    Column("earlier", Text),  # the like events that it is not a copy of; see matching.py
    Column("occurrence", Integer),  # what format 1 had in place of `earlier`
    _required("logged", Boolean, default=False),  # the user's tables hold it
)

values = Table(
    "nvhcf_values",
    metadata,
    _required("side", Text, primary_key=True),
    _required("id", Text, primary_key=True),
    _required("name", Text, primary_key=True),  # of the column; empty for the entry which says that the id exists
    _required("json", Text),
    _required("position", BigInteger, index=True),
    _required("received", Double),
    _required("source", Text),
)

removals = Table(
    "nvhcf_removals",
    metadata,
    _required("side", Text, primary_key=True),
    _required("mark", LargeBinary, primary_key=True),
    _required("position", BigInteger, index=True),
    _required("received", Double),
    _required("relisted", Boolean),
)

merges = Table(
    "nvhcf_merges",
    metadata,
    _required("user", Text, primary_key=True),
    _required("account", Text, index=True),
    _required("position", BigInteger, index=True),
)

receipts = Table(
    "nvhcf_receipts",
    metadata,
    _required("mark", LargeBinary, primary_key=True),  # of an event id
    _required("received", Double),
    sqlite_with_rowid=False,
)

# Which of a log's rows are accounted for by events that were dropped.
claims = Table(
    "nvhcf_claims",
    metadata,
    _required("user", Text, primary_key=True),
    _required("item", Text, primary_key=True),
    _required("second", BigInteger, primary_key=True),
    _required("label", Text, primary_key=True),
    _required("rows", Integer),
    _required("received", Double),
)

# The model files that were used with this journal, each with the position at which it first was.
models = Table(
    "nvhcf_models",
    metadata,
    _required("checksum", Text, primary_key=True),
    _required("position", BigInteger),
)


def create(db: Connection, salt: bytes | None = None, position: int = 0) -> None:
    metadata.create_all(db)
    identity = {"id": secrets.token_hex(16), "salt": salt or secrets.token_bytes(16), "created": time.time()}
    db.execute(head.insert(), identity | {"version": VERSION, "position": position, "wiped": position})
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"PRAGMA application_id = {APPLICATION}")
        db.exec_driver_sql(f"PRAGMA user_version = {VERSION}")
