"""How to test: which events to hold out, and what to rank them against."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import date, datetime
from typing import Any, Literal, Self, get_args

import polars as pl

from nvhcf.data.columns import Side, listed
from nvhcf.data.files.tables import Tables
from nvhcf.data.values import parse_times
from nvhcf.errors import InputError
from nvhcf.evaluation.splits import Split, at_random, by_time, cold_samples, leave_latest_out, newcomers

SplitName = Literal["replay", "time", "random", "latest", "new-users", "new-items", "cold-users", "cold-items"]

_LIMIT = 1000  # of k and of negatives
_LONG_LOG = 50_000  # events; a tenth of fewer seldom has users enough for a verdict in each scenario


@dataclass(frozen=True, kw_only=True)
class Plan:
    split: SplitName | None = None  # a replay if most likes have one, and otherwise random
    test_share: float | None = None  # 0.2, or 0.1 for the replay of a long log and for the paper's cold samples
    since: str | date | None = None  # where the test period begins, in place of a share
    k: int = 10
    negatives: int | None = None  # rank among so many sampled items, in place of all; 99 for cold samples
    repeats: bool | None = None  # whether an item that the user had before can be a hit; a replay goes by the log

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """The constructor, with an unknown name as an `InputError`."""
        names = [field.name for field in fields(cls)]
        if unknown := options.keys() - names:
            raise InputError(
                f"There is no option {min(unknown)!r}. The test takes {listed(names)}, "
                "and the model's settings go in settings=Settings(...)."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        if self.split not in (None, *get_args(SplitName)):
            raise InputError(f"split is one of {listed(get_args(SplitName))}, not {self.split!r}.")
        if self.test_share is not None and not (isinstance(self.test_share, float) and 0 < self.test_share < 1):
            raise InputError(f"test_share (--test-share) lies between 0 and 1, such as 0.2, not {self.test_share!r}.")
        for name, value in (("k", self.k), ("negatives", 1 if self.negatives is None else self.negatives)):
            if not (isinstance(value, int) and 1 <= value <= _LIMIT):
                raise InputError(f"{name} is a whole number from 1 to {_LIMIT:,}, not {value!r}.")
        if self.repeats not in (None, True, False):
            raise InputError(f"repeats is True, False or None, not {self.repeats!r}.")
        if self.since is not None and (self.split not in (None, "replay", "time") or self.test_share):
            raise InputError("since (--since) sets the split by itself. Leave out split and test_share.")
        if self.split == "latest" and self.test_share:
            raise InputError("The split 'latest' holds out one item of each user. Leave out test_share.")
        if self.split == "replay" and self.negatives:
            raise InputError("A replay ranks all items. Leave out negatives (--negatives), or use the split 'time'.")

    def resolve(self, events: pl.DataFrame, *, can_replay: bool = True) -> Self:
        """With the defaults that depend on the split, or on the events, filled in."""
        split = self.split or "random"
        if self.split is None and (self.since is not None or has_times(events)):
            split = "replay" if can_replay and not self.negatives else "time"
        negatives = self.negatives or (99 if split.startswith("cold") else None)
        repeats = self.repeats if split == "replay" else bool(self.repeats)
        return replace(self, split=split, negatives=negatives, repeats=repeats)

    def apply(self, tables: Tables, seed: int = 0, day_first: bool | None = None) -> Split:
        name = self.resolve(tables.events).split or ""
        share = self.test_share or _usual_share(name, len(tables.events))
        if name in ("replay", "time"):
            return by_time(tables, share, None if self.since is None else _moment(self.since, day_first))
        if name == "random":
            return at_random(tables, share, seed, repeats=bool(self.repeats))
        if name == "latest":
            return leave_latest_out(tables, seed, repeats=bool(self.repeats))
        side: Side = "user" if name.endswith("users") else "item"
        if side == "item" and tables.items is None:
            raise InputError(f"The split {name!r} needs a table of items (--items): a log cannot tell of a new one.")
        if name.startswith("new"):
            return newcomers(tables, side, share, seed)
        return cold_samples(tables, side, share, seed)


def has_times(events: pl.DataFrame) -> bool:
    """Whether most likes have a time, and not all the same one."""
    if "timestamp" not in events.columns:
        return False
    times = events.filter("is_like")["timestamp"]
    return times.null_count() < len(times) / 2 and times.min() != times.max()


def _usual_share(split: str, events: int) -> float:
    if split == "replay":
        return 0.1 if events >= _LONG_LOG else 0.2
    return 0.1 if split.startswith("cold") else 0.2


def _moment(since: str | date, day_first: bool | None) -> datetime:
    moment: datetime | None = parse_times(pl.Series("since", [since]), day_first, strict=False)[0]
    if moment is None:
        raise InputError(f"since (--since): {since!r} is not a date. Write it like 2024-01-31 or 2024-01-31 13:45:00.")
    return moment
