"""What is bought together: counts of shared baskets, which lean on the trend where they are small."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.runtime.sources import Counts
from nvhcf.runtime.state import State

_HALF_LIFE = 0.5  # as a share of the training log
_TREND_BASKETS = 2.0  # what being the most trending item is worth
_LARGEST_BASKET = 200  # lines; a larger one is an import


@dataclass
class Companions(Counts):
    """`counts` is what each item has before any basket."""

    rows: Ints  # that the lists are for

    @classmethod
    def of(cls, state: State, rows: Ints, trend: Floats) -> Self:
        return cls(state, "item", trend * np.float32(_TREND_BASKETS / trend.max()), rows)

    def __len__(self) -> int:
        return len(self.rows)

    def ids(self) -> pl.Series:
        return self.state.items.ids.take(self.rows)

    def only(self, lists: Ints) -> Self:
        return replace(self, rows=self.rows[lists])

    def tile(self, part: slice) -> Floats:
        rows = self.rows[part]
        tile = np.tile(self.counts, (len(rows), 1))
        _count_customers(self.state, rows, tile)
        by_item, by_basket = _guests(self.state)
        if by_item.nnz:
            tile += (by_item[rows] @ by_basket).toarray()
        return tile

    def pair_scores(self, lists: Ints, items: Ints) -> Floats:
        bounds = np.searchsorted(lists, np.arange(len(self) + 1))
        own = (self.tile(slice(n, n + 1))[0, items[bounds[n] : bounds[n + 1]]] for n in range(len(self)))
        return np.concatenate(list(own))

    def score_std(self, lists: Ints, items: Ints) -> Floats:
        return np.sqrt(self.pair_scores(lists, items) + 1)


def have_companions(state: State, rows: Ints) -> Flags:
    """Which of these items have shared a basket with another."""
    totals = np.zeros((len(rows), 1), np.float32)
    _count_customers(state, rows, totals)
    by_item = _guests(state)[0]
    have: Flags = (totals[:, 0] > 0) | (by_item.indptr[rows + 1] > by_item.indptr[rows])
    return have


def _count_customers(state: State, rows: Ints, tile: Floats) -> None:
    data = state.scorer.interactions
    _add_baskets(rows, *data.likes.columns.parts[:3], *data.events.parts, float(data.clock.position), tile)


def _guests(state: State) -> tuple[csr_array, csr_array]:
    """Items x the baskets without a customer, and those x items. Each line weighs the root of its recency."""

    def build() -> tuple[csr_array, csr_array]:
        data = state.scorer.interactions
        indptr, items, values = data.guest_events.select()
        sizes = np.diff(indptr)
        counts = (values["weight"] > 0) & ((sizes > 1) & (sizes <= _LARGEST_BASKET)).repeat(sizes)
        recency = counts * np.exp2((values["position"] - data.clock.position) / _HALF_LIFE / 2)
        baskets = csr_array((recency.astype(np.float32), items, indptr), shape=(len(sizes), data.n_items))
        baskets.eliminate_zeros()
        return baskets.T.tocsr(), baskets

    return state.items.derived("guests", build)


@kernel
def _add_baskets(
    rows: Ints,
    user_start: Ints,
    user_stop: Ints,
    users: Ints,
    start: Ints,
    stop: Ints,
    items: Ints,
    events: Array,
    now: float,
    tile: Floats,
) -> None:
    """A basket's lines lie together, sorted by item. A tile of one column gets the totals."""
    for n, item in enumerate(rows):
        for user in users[user_start[item] : user_stop[item]]:
            last = start[user]
            for line in range(start[user], stop[user]):
                if items[line] != item or line < last or events[line]["weight"] <= 0:
                    continue
                first, last = line, line + 1
                while first > start[user] and _share_a_basket(events, first - 1, line):
                    first -= 1
                while last < stop[user] and _share_a_basket(events, last, line):
                    last += 1
                if last - first > _LARGEST_BASKET:
                    continue
                recency = np.exp2((events[line]["position"] - now) / _HALF_LIFE)
                counted = item
                for other in range(first, last):
                    if items[other] != item and items[other] != counted and events[other]["weight"] > 0:
                        counted = items[other]
                        tile[n, min(counted, tile.shape[1] - 1)] += recency


@kernel
def _share_a_basket(events: Array, one: int, other: int) -> bool:
    basket = events[one]["basket"]
    return bool(basket == events[other]["basket"] and (basket != 0 or events[one]["time"] == events[other]["time"]))
