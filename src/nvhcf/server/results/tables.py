"""Where results are kept. A user appears only as the journal's salted hash of their id."""

import random
import re
from pathlib import Path

from sqlalchemy import Boolean, Column, Engine, Index, LargeBinary, MetaData, Table, Text

from nvhcf.journal.database import connect
from nvhcf.journal.location import Location

metadata = MetaData()

lists = Table(
    "nvhcf_served_lists",
    metadata,
    Column("id", Text, primary_key=True),
    Column("person", LargeBinary),  # null for an anonymous visitor
    Column("placement", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("control", Boolean),  # null if the list is in no experiment
    Column("item_lines", Text, nullable=False),  # see `as_lines`
    Index("nvhcf_served_lists_by_person", "person", "id"),
    sqlite_with_rowid=False,
)
credits = Table(  # its key lets an item count once for a list, however often it is clicked
    "nvhcf_credits",
    metadata,
    Column("list_id", Text, primary_key=True),
    Column("item_line", Text, primary_key=True),
    Column("is_purchase", Boolean, primary_key=True),
    Column("person", LargeBinary, nullable=False, index=True),
    sqlite_with_rowid=False,
)
purchases = Table(  # all of them, whether a list got the credit or not
    "nvhcf_purchases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("person", LargeBinary, nullable=False),
    Index("nvhcf_purchases_by_person", "person", "id"),
    sqlite_with_rowid=False,
)

NO_ITEMS = "\n"
is_id = re.compile(r"[0-9a-f]{24}").fullmatch
_random_bits = random.Random().getrandbits


def id_at(seconds: float) -> str:
    """Ids sort by time, so a range of them is a period. The random end keeps those of several servers apart."""
    return f"{first_id_at(seconds)}{_random_bits(40):010x}"


def first_id_at(seconds: float) -> str:
    return f"{max(int(seconds * 1e6), 0):014x}"


def as_lines(item_keys: list[str]) -> str:
    """With a line break on both sides of each id, so that a list holds an item if it contains that item's text."""
    return "\n".join(["", *item_keys, ""]).replace("\0", "")  # PostgreSQL's text cannot hold a NUL


def results_of(journal: Location) -> Location:
    """A file of its own beside a SQLite journal, whose writes then never wait for it. Otherwise the same database."""
    return journal.with_name(f"{journal.name}.results") if isinstance(journal, Path) else journal


def connect_to_results(journal: Location, read_only: bool = False) -> Engine:
    return connect(results_of(journal), read_only=read_only)
