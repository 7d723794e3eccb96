"""What is read from a journal."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.ids import id_keys

SIDES: tuple[Side, Side] = "user", "item"
Features = dict[str, Any]

# An event as it was sent. A timestamp is in microseconds since 1970.
EVENT = pl.Schema(
    {
        "user": pl.String,
        "item": pl.String,
        "timestamp": pl.Int64,
        "event": pl.String,
        "weight": pl.Float64,
        "rating": pl.Float64,
        "basket": pl.String,
        "event_id": pl.String,
    }
)
ENTRY = pl.Schema(
    {
        "position": pl.Int64(),
        "received": pl.Float64(),
        **EVENT,
        "earlier": pl.String(),
        "occurrence": pl.Int64(),
        "logged": pl.Boolean(),
    }
)

ANY_TIME = -(2**62)  # the time of a claim on a log without times
EXISTS = ""  # the name of the value that says only that an id exists

# Where a feature value comes from.
PUT = "put"  # a server: it overrides any table or model file
UPDATED = "updated"  # `nvhcf update`: it overrides the tables in `retrain`, but not a model that was trained later
LOGGED = "logged"  # the user's tables hold it, and it is kept only for older model files


class Value(NamedTuple):
    side: Side
    id: str
    name: str
    value: Any
    position: int
    received: float
    source: str


class Removal(NamedTuple):
    received: float
    relisted: bool  # an item that was put again, and has started afresh


class Claim(NamedTuple):
    """The first so many rows of a log that have this user, item, time and label."""

    user: str
    item: str
    second: int
    label: str
    rows: int

    @property
    def slot(self) -> tuple[str, str, int, str]:
        return self[:4]


@dataclass(frozen=True)
class Removals:
    """The ids that were removed, by their marks."""

    salt: bytes
    marks: dict[Side, dict[bytes, Removal]] = field(default_factory=lambda: {side: {} for side in SIDES})

    def among(self, side: Side, ids: pl.Series | Sequence[str]) -> dict[str, Removal]:
        """Those of some ids that were removed, as `id_key` spells them."""
        if not (marks := self.marks[side]):
            return {}
        keys = id_keys(ids.drop_nulls()).cast(pl.String).to_list() if isinstance(ids, pl.Series) else ids
        return {key: removal for key in keys if (removal := marks.get(mark(self.salt, key)))}


@dataclass(frozen=True)
class Changes:
    """The entries of a journal between two positions, as they stood at one moment."""

    position: int  # the later of the two
    events: pl.DataFrame  # ENTRY, in order
    values: list[Value]
    merges: dict[str, str]  # each visitor's account
    removals: Removals


def mark(salt: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16, salt=salt).digest()
