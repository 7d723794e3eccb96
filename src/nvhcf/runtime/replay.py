"""Bringing a model up to date with a journal, and keeping it so."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.ids import IdMap
from nvhcf.errors import InputError
from nvhcf.journal import matching
from nvhcf.journal.features import overlay
from nvhcf.journal.logs import as_log, split_readable, with_times
from nvhcf.journal.matching import Matches, Row
from nvhcf.journal.records import PUT, SIDES, Changes, Value
from nvhcf.runtime.erasure import Removed, find_removed
from nvhcf.runtime.view import ModelView

if TYPE_CHECKING:
    from nvhcf.journal.reader import JournalReader

Runner = Callable[[Callable[[], object]], object]  # makes a change to the model, in whichever thread may

_ROWS_A_TURN = 250  # so that a large write does not hold up a server's lists for seconds


class Follower:
    """A model, as it comes from its file, is given all that it lacks of a journal, and then each later entry once."""

    def __init__(self, view: ModelView, journal: "JournalReader") -> None:
        self.view = view
        self.journal = journal
        bookmarked = view.position_in(journal.id)
        changes = journal.changes(bookmarked or 0)
        self.position = changes.position
        if removed := find_removed(view, changes.removals, may_be_later=bookmarked is None):
            view.model.remove(*removed)
        self.unreadable = _apply_to_members(
            view, select_overriding(view, journal, changes.values), changes.merges, None
        )
        events = changes.events
        self.held = Matches([], {})  # the entries that a model without a bookmark was trained on
        if bookmarked is None:
            self.held = _find_held(view, journal, events)
            events = events.filter(~pl.col("position").is_in(self.held.positions))
        self.unreadable += _add_events(view, events, None)
        self.replayed = len(events)

    def catch_up(self, run: Runner | None = None, removed: Removed | None = None) -> Changes:
        """Apply the entries that have arrived. `removed` spares a search, if those are all who were just removed."""
        changes = self.journal.changes(self.position)
        self.position = changes.position
        self.unreadable += apply(self.view, changes, run, removed)
        return changes

    def count_earlier(self, events: pl.DataFrame) -> pl.Series:
        """The journal's `earlier`, for events that are about to be added."""
        events = with_times(events)
        return matching.encode(matching.count_earlier(events, stored_rows(self.view, events)))

    def recount_earlier(self, entries: pl.DataFrame, user: str, account: str) -> pl.Series:
        """For a merge, after which each one's events could be mistaken for the other's rows."""
        entries = with_times(entries)
        swapped = entries.with_columns(pl.col("user").replace({user: account, account: user}))
        others = matching.count_earlier(swapped, stored_rows(self.view, swapped))
        # The visitor's entries count as the later ones, and so as no earlier rows of the account's.
        visitors, _ = split_readable(self.view.schema, entries.filter(user=user))
        later = matching.count_earlier(swapped, matching.read_rows(self.view.schema, visitors))
        own = map(matching.decode, entries["earlier"])
        return matching.encode(a + (b - c) for a, b, c in zip(own, others, later, strict=True))


def select_overriding(view: ModelView, journal: "JournalReader", values: list[Value]) -> list[Value]:
    """A model without a bookmark keeps its own tables' values, but for what a server put and what came later."""
    if view.position_in(journal.id) is not None:
        return values
    first_use = _first_use(view, journal)
    return [value for value in values if value.source == PUT or value.position > first_use]


def apply(view: ModelView, changes: Changes, run: Runner | None = None, removed: Removed | None = None) -> int:
    """Returns the number of entries that the model cannot read.

    Removals come first, since all that a journal has of a removed id arrived after the removal.
    """
    if sum(map(len, changes.removals.marks.values())) != sum(map(len, removed or ())):
        removed = find_removed(view, changes.removals)
    if removed:
        _change(run, partial(view.model.remove, view.known("user", removed.users), view.known("item", removed.items)))
    return _apply_to_members(view, changes.values, changes.merges, run) + _add_events(view, changes.events, run)


def stored_rows(view: ModelView, events: pl.DataFrame) -> list[Row]:
    """The model's events of the pairs that occur among `events`."""
    with view.locked():
        users, items = (view.members(side).ids.lookup(events[side]) for side in SIDES)
        known = np.flatnonzero((users >= 0) & (items >= 0))
        if not len(known):
            return []
        stored = view.events(np.unique(users[known]))
    width = view.count("item")
    codes, first = np.unique(users[known].astype(np.int64) * width + items[known], return_index=True)
    stored_codes = stored.user.astype(np.int64) * width + stored.item
    places = np.searchsorted(codes, stored_codes).clip(max=len(codes) - 1)
    is_wanted = codes[places] == stored_codes
    if not is_wanted.any():
        return []
    examples = known[first][places[is_wanted]]
    pairs = zip(*(events[side].gather(examples).to_list() for side in SIDES), strict=True)
    return matching.rows_of(view.schema, pairs, stored[is_wanted])


def _apply_to_members(view: ModelView, values: list[Value], merges: dict[str, str], run: Runner | None) -> int:
    """Values come first, as a visitor's are still under the visitor's id."""
    unreadable = sum(_put(view, side, [value for value in values if value.side == side], run) for side in SIDES)
    if visitors := view.known("user", list(merges)):
        _change(run, partial(view.model.merge_users, visitors, [merges[user] for user in visitors]))
    return unreadable


def _find_held(view: ModelView, journal: "JournalReader", entries: pl.DataFrame) -> Matches:
    earlier = entries.filter(pl.col("position") <= _first_use(view, journal))
    readable, _ = split_readable(view.schema, with_times(earlier))
    return matching.match(view.schema, readable, stored_rows(view, readable), journal.claims())


def _first_use(view: ModelView, journal: "JournalReader") -> float:
    position = journal.first_use(view.checksum)
    return float("inf") if position is None else position


def _add_events(view: ModelView, entries: pl.DataFrame, run: Runner | None) -> int:
    if entries.is_empty():
        return 0
    readable, unreadable = split_readable(view.schema, with_times(entries))
    for part in _turns(readable, run):
        _change(run, partial(view.model.update, as_log(view.schema, part)))
    return len(unreadable)


def _put(view: ModelView, side: Side, values: Sequence[Value], run: Runner | None) -> int:
    if not values:
        return 0
    ids = pl.Series(f"{side}_id", list(dict.fromkeys(value.id for value in values)))
    with view.locked():
        members = view.members(side)
        stored = members.rows(members.ids.lookup(ids))
    laid = overlay(IdMap(ids), stored, members.encoder, values)
    table = pl.DataFrame([ids, *(column for column in laid.table if column.name != ids.name)])
    unreadable = len(laid.unreadable)
    for part in _turns(table, run):
        try:
            _change(run, partial(view.model.update, **{f"{side}_features": part}))
        except InputError:  # or one entry would keep every server from starting
            unreadable += len(part)
    return unreadable


def _turns(table: pl.DataFrame, run: Runner | None) -> list[pl.DataFrame]:
    return list(table.iter_slices(_ROWS_A_TURN if run else len(table) + 1))


def _change(run: Runner | None, change: Callable[[], object]) -> None:
    if run:
        run(change)
    else:
        change()
