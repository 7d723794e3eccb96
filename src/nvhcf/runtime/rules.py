"""A query and the standing rules, looked up in one model: item rows and arrays in place of ids and conditions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Array, Floats, Ints, distinct
from nvhcf.data.columns import listed
from nvhcf.errors import InputError
from nvhcf.ranking.choosing import Caps
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.conditions import caps_on, matching
from nvhcf.runtime.query import Always, ListQuery, Rules
from nvhcf.runtime.state import State
from nvhcf.sparse.rows import Rows

_NO_ROWS = np.zeros(0, np.int32)
_NO_CAPS = Caps(_NO_ROWS, _NO_ROWS, _NO_ROWS)
_OWN_COLUMNS = ("user_id", "item_id", "similar_id", "rank", "score", "score_std", "source")


class ItemRules:
    """`items` and `exclude` come beside the query, because in the library they may be arrays and columns too.

    Standing rules were checked when they were set. A later change of the catalogue must not fail every request, so
    their unknown ids and their letter case go without comment.
    """

    def __init__(
        self, state: State, query: ListQuery, always: Always = None, items: Any = None, exclude: Any = None
    ) -> None:
        self.state, self.query = state, query
        self.standing = _standing(always)
        self.n_items = len(state.items.ids)  # a stream of batches goes on without later ones

        self.names_items = items is not None or query.items is not None
        self.allowed = self._allowed(items)  # sorted rows, or None for all
        n_allowed = self.n_items if self.allowed is None else len(self.allowed)
        self.depth = min(query.offset + query.k, n_allowed)  # of a list with its earlier pages
        self.k = max(self.depth - query.offset, 0)

        excluded = self._excluded(exclude)
        self.pin_slots, self.pinned = self._pins(excluded)
        self._barred = _one_row(np.concatenate([excluded, self.pinned])) if len(excluded) + len(self.pinned) else None

        self.max_per = self._tightest_caps()
        self.shift = self._shift()  # of each item's log-odds, or None
        self.reorders = bool(
            self.max_per or len(self.pinned) or query.diversity or query.explore or self.shift is not None
        )
        self.caps = caps_on(state.items, self.max_per) if self.reorders else _NO_CAPS
        self._columns = list(dict.fromkeys(map(self._column_name, query.columns or ())))

    @cached_property
    def likes(self) -> Ints:
        """How many users like each item."""
        return self.state.scorer.interactions.likes.columns.lengths()[: self.n_items]

    def bars(self, n_lists: int) -> list[Bar]:
        """Against the excluded items, and against the pinned ones, which get their places in another way."""
        return [] if self._barred is None else [Bar(np.zeros(n_lists, np.int32), self._barred)]

    def columns(self, items: Ints) -> dict[str, Array | pl.Series]:
        """The item columns that the answer carries, with nulls for row -1."""
        return dict(self.state.items.rows(items).select(self._columns).to_dict()) if self._columns else {}

    def _allowed(self, items: Any) -> Ints | None:
        members = self.state.items
        allowed = None if items is None else distinct(members.find(items, "items"))
        for rules in (self.query, *self.standing):
            if rules.items is not None:
                rows = distinct(self._known(rules.items))
                allowed = rows if allowed is None else np.intersect1d(allowed, rows, assume_unique=True)
            if rules.where:
                matches = matching(members, rules.where, check_case=rules is self.query)
                allowed = np.flatnonzero(matches) if allowed is None else allowed[matches[allowed]]
        return allowed

    def _excluded(self, exclude: Any) -> Ints:
        parts = [self._known(rules.exclude) for rules in (self.query, *self.standing) if rules.exclude]
        if exclude is not None:
            parts.append(self.state.items.find(exclude, "exclude"))
        return np.concatenate(parts) if parts else _NO_ROWS

    def _pins(self, excluded: Ints) -> tuple[Ints, Ints]:
        """The slots, from 0 and in order, and the items of the pins that the filters let through."""
        if not self.query.pin:
            return _NO_ROWS, _NO_ROWS
        positions, ids = zip(*sorted(self.query.pin.items()), strict=True)
        rows = self.state.items.ids.lookup(ids)
        eligible = np.setdiff1d(self.state.items.find(ids, "pin"), excluded)
        if self.allowed is not None:
            eligible = eligible[np.isin(eligible, self.allowed)]
        kept = np.sort(np.intersect1d(rows, eligible, return_indices=True)[1])  # two spellings of an id count once
        return np.array(positions, np.int32)[kept] - 1, rows[kept]

    def _tightest_caps(self) -> dict[str, int]:
        caps: dict[str, int] = {}
        for rules in (self.query, *self.standing):
            for name, most in (rules.max_per or {}).items():
                caps[name] = min(most, caps.get(name, most))
        return caps

    def _shift(self) -> Floats | None:
        boosts = [(boost, rules) for rules in (self.query, *self.standing) for boost in rules.boost or ()]
        if not boosts and not self.query.popularity_penalty:
            return None
        shift = np.zeros(self.n_items, np.float32)
        for boost, rules in boosts:
            shift[matching(self.state.items, boost.where, check_case=rules is self.query)] += np.log(boost.by)
        if self.query.popularity_penalty:
            shift -= self.query.popularity_penalty * np.log1p(self.likes)
        return shift

    def _known(self, ids: Sequence[int | str]) -> Ints:
        rows = self.state.items.ids.lookup(ids)
        return rows[rows >= 0]

    def _column_name(self, name: str) -> str:
        own = self.state.items.column(name, "columns")[0].name
        if own in _OWN_COLUMNS:
            raise InputError(f"columns: An answer has its own {listed(_OWN_COLUMNS, 7)}. Give {own!r} another name.")
        return own


def _standing(always: Always) -> Sequence[Rules]:
    standing = () if always is None else (always,) if isinstance(always, Rules) else always
    if not isinstance(standing, list | tuple) or not all(isinstance(rules, Rules) for rules in standing):
        raise InputError(f"always takes Rules, such as those of Placements.from_toml(path).always, not {always!r:.60}.")
    return standing


def _one_row(items: Ints) -> Rows:
    return Rows(np.array([0, len(items)]), items, np.ones(len(items), np.bool_))
