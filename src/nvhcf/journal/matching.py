"""Which of a journal's events a log, or a model trained on it, holds a copy of.

A row with an event's id, user and item is its copy. Where ids cannot tell, a copy is a row of the same user, item and
label at about the same time, and each row stands for one event at most. The rows that existed before an event was
sent are no copies of it, however alike, so the journal counts them beside the event, as `earlier`.
"""

import json
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nvhcf.arrays import Array
from nvhcf.data.columns import name_key
from nvhcf.data.events.arrays import EventLog, Events
from nvhcf.data.schema import Schema
from nvhcf.journal.logs import has_column, weigh
from nvhcf.journal.records import ANY_TIME, Claim

_HOUR, _DAY = 3600, 86_400
_SLACK = 300  # seconds between two clocks, or lost by rounding to the minute
_WIDEST = 36 * _HOUR  # a date stands for any time of that day, in any time zone

Pair = tuple[str, str]  # a user and an item
Slot = tuple[int | None, str]  # a second, or None for any time, and a label


class Row(NamedTuple):
    """All that is compared of an event."""

    pair: Pair
    second: int | None
    label: str  # "+" for a like, "0" for only seen or "-" for a dislike, and then the type
    event_id: str | None = None


class Matches(NamedTuple):
    positions: list[int]  # of the entries that have a copy
    claims: dict[int, Claim]  # for each of those, the rows of its slot up to its copy

    def select_droppable(self, positions: Container[int]) -> tuple[list[int], list[Claim]]:
        """Those of some positions that have a copy, and the claims to keep in their place.

        A claim covers all rows of a slot up to its own, so the entries of one slot go together or not at all.
        """
        staying = {claim.slot for position, claim in self.claims.items() if position not in positions}
        going = {position: claim for position, claim in self.claims.items() if claim.slot not in staying}
        return list(going), list({claim.slot: claim for claim in sorted(going.values())}.values())


def rows_of(
    schema: Schema, pairs: Iterable[Pair], events: Events | EventLog, ids: Iterable[str | None] | None = None
) -> list[Row]:
    types = [*map(name_key, schema.event_types), ""]
    labels = np.array([[sign + type_ for sign in "0+-"] for type_ in types], object)
    own = labels[events.kind, np.sign(events.weight).astype(np.intp)].tolist()
    return list(map(Row, pairs, _seconds(events.time), own, [None] * len(own) if ids is None else ids))


def read_rows(schema: Schema, events: pl.DataFrame) -> list[Row]:
    """For a frame with the columns of `EVENT`. Raises InputError if the schema has no rule for one of its events."""
    if events.is_empty():
        return []
    pairs = zip(events["user"].to_list(), events["item"].to_list(), strict=True)
    return rows_of(schema, pairs, weigh(schema, events), events["event_id"].to_list())


def count_earlier(events: pl.DataFrame, existing: Iterable[Row]) -> list[Counter[Slot]]:
    """For each event, the existing rows that it could be mistaken for."""
    histories = _by_pair(existing)
    counts = []
    for user, item, time in zip(*(events[name].to_list() for name in ("user", "item", "timestamp")), strict=True):
        history = histories.get((user, item))
        counts.append(history.count_near(time // 10**6) if history else Counter())
    return counts


def encode(counts: Iterable[Counter[Slot]]) -> pl.Series:
    texts = [json.dumps([[*slot, count] for slot, count in own.items()]) if own else None for own in counts]
    return pl.Series("earlier", texts, pl.String)


def decode(earlier: str | None) -> Counter[Slot]:
    return Counter({(second, label): count for second, label, count in json.loads(earlier)} if earlier else {})


def match(schema: Schema, entries: pl.DataFrame, rows: Iterable[Row], claims: Sequence[Claim] = ()) -> Matches:
    """Find the copies of some entries, all of which the schema can read, among the rows of a log."""
    histories = _by_pair(rows)
    if not histories:
        return Matches([], {})
    for claim in claims:
        if history := histories.get((claim.user, claim.item)):
            history.take_first((None if claim.second == ANY_TIME else claim.second, claim.label), claim.rows)
    columns = (entries[name].to_list() for name in ("position", "earlier", "occurrence"))
    waiting = [
        _Entry(position, row, decode(earlier), occurrence)
        for row, position, earlier, occurrence in zip(read_rows(schema, entries), *columns, strict=True)
        if row.pair in histories
    ]
    rules = _Rules(schema)
    # A purchase has the first call on a row without a type, and an earlier event on an earlier row.
    waiting.sort(key=lambda entry: (not rules.is_strong(entry.row.label), entry.row.second or 0))

    matches = Matches([], {})
    for search in (rules.by_id, rules.exactly, rules.roughly, rules.without_type):
        unmatched = []
        for entry in waiting:
            history = histories[entry.row.pair]
            if (index := next(search(entry, history), None)) is None:
                unmatched.append(entry)
                continue
            matches.positions.append(entry.position)
            matches.claims[entry.position] = history.take(index, rules.is_timed)
        waiting = unmatched
    return matches


class _Entry(NamedTuple):
    position: int
    row: Row
    earlier: Counter[Slot]
    occurrence: int | None  # format 1 noted only that it was the nth in its slot


class _History:
    """The rows of one pair. Each is in the slot of its second and in that of any time."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.taken: set[int] = set()
        self.slots: dict[Slot, list[int]] = {}
        for index, row in enumerate(rows):
            for second in {row.second, None}:
                self.slots.setdefault((second, row.label), []).append(index)
        self.by_id = {row.event_id: index for index, row in enumerate(rows) if row.event_id}
        self._timed = sorted((second, label) for second, label in self.slots if second is not None)

    def take_first(self, slot: Slot, count: int) -> None:
        self.taken.update(self.slots.get(slot, [])[:count])

    def take(self, index: int, is_timed: bool) -> Claim:
        self.taken.add(index)
        row = self.rows[index]
        second = row.second if is_timed else None
        rank = bisect_right(self.slots[second, row.label], index)
        return Claim(*row.pair, ANY_TIME if second is None else second, row.label, rank)

    def near(self, second: int) -> Iterator[Slot]:
        start = bisect_left(self._timed, (second - _WIDEST,))
        stop = bisect_left(self._timed, (second + _WIDEST + 1,))
        return (slot for slot in self._timed[start:stop] if abs(slot[0] - second) <= tolerance(slot[0]))

    def count_near(self, second: int) -> Counter[Slot]:
        slots = {*self.near(second), *((None, label) for label in {row.label for row in self.rows})}
        return Counter({slot: len(self.slots[slot]) for slot in sorted(slots, key=str)})

    def free(self, entry: _Entry, slot: Slot) -> Iterator[int]:
        """The rows of a slot that may be the entry's copy. Two different ids are two events."""
        earlier = entry.occurrence - 1 if entry.occurrence else entry.earlier[slot]
        for index in self.slots.get(slot, [])[earlier:]:
            if index not in self.taken and not (entry.row.event_id and self.rows[index].event_id):
                yield index


class _Rules:
    """The searches for a copy, from the surest to the least sure."""

    def __init__(self, schema: Schema) -> None:
        self.is_timed = has_column(schema, "timestamp")
        self._has_untyped = schema.rules.has_untyped or not has_column(schema, "event")
        types = [*map(name_key, schema.event_types), ""]
        self._weak = {
            f"+{type_}" for type_, is_decisive in zip(types, schema.rules.decisive, strict=True) if not is_decisive
        }

    def is_strong(self, label: str) -> bool:
        return label not in self._weak

    def by_id(self, entry: _Entry, history: _History) -> Iterator[int]:
        if entry.row.event_id and entry.row.event_id in history.by_id:
            yield history.by_id[entry.row.event_id]

    def exactly(self, entry: _Entry, history: _History) -> Iterator[int]:
        return history.free(entry, (entry.row.second if self.is_timed else None, entry.row.label))

    def roughly(self, entry: _Entry, history: _History) -> Iterator[int]:
        if self.is_timed and entry.row.second is not None and not entry.occurrence:
            for slot in history.near(entry.row.second):
                if slot[1] == entry.row.label:
                    yield from history.free(entry, slot)

    def without_type(self, entry: _Entry, history: _History) -> Iterator[int]:
        """In a log whose rows have no types. A view is not taken for the order that follows it within minutes."""
        label = entry.row.label
        # Format 1 took such rows for views, and counted them only beside those.
        if self._has_untyped and (not entry.occurrence or label == "+view"):
            untyped = entry._replace(row=entry.row._replace(label=label[0]))
            yield from self.exactly(untyped, history)
            if self.is_strong(label):
                yield from self.roughly(untyped, history)


def tolerance(second: int) -> int:
    """How far from its true time a logged time may be, going by how round it is."""
    return _WIDEST if second % _DAY == 0 else _HOUR + _SLACK if second % _HOUR == 0 else _SLACK


def _seconds(times: Array) -> list[int | None]:
    return [None if time != time else int(time) for time in np.floor(times).tolist()]


def _by_pair(rows: Iterable[Row]) -> dict[Pair, _History]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.pair].append(row)
    return {pair: _History(own) for pair, own in grouped.items()}
