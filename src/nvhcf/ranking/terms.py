"""The sparse part of a score: a product of two sparse matrices, never formed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.prefetch import prefetch
from nvhcf.sparse.rows import Rows

_LINKS_AHEAD = 4
_LINE = 16  # entries in a cache line
_LINES_AHEAD = 8  # within a longer row the processor looks ahead by itself


class Term(NamedTuple):
    """Adds `links[users[n]] @ reach` to the scores of user n."""

    users: Ints
    links: Rows
    reach: Rows

    def add(self, part: slice, tile: Floats) -> None:
        """To `tile`, which has a row for each user in `part` and a column for each item."""
        add_term(tile, self.users[part].astype(np.int32, copy=False), *self.links.parts, *self.reach.parts)

    def at(self, indptr: Ints, items: Ints, n_items: int) -> Floats:
        """The term for user n and each of `items[indptr[n] : indptr[n + 1]]`."""
        wanted = indptr.astype(np.int64, copy=False), items.astype(np.int32, copy=False)
        return _at(*wanted, n_items, self.users.astype(np.int32, copy=False), *self.links.parts, *self.reach.parts)


class Bar(NamedTuple):
    """Rules out the items in `barred[rows[n]]` for user n."""

    rows: Ints
    barred: Rows

    def add(self, part: slice, tile: Floats) -> None:
        _bar(tile, self.rows[part].astype(np.int32, copy=False), *self.barred.parts[:3])

    @staticmethod
    def merged(bars: Sequence["Bar"], part: slice) -> Rows:
        """All that is barred to each user in `part`, unsorted. Its values mean nothing."""
        if len(bars) == 1:
            return bars[0].barred.take(bars[0].rows[part])
        count = part.stop - part.start
        own = [bar.barred.select(bar.rows[part]) for bar in bars] or [Rows.empty(count).select()]
        user = np.concatenate([np.arange(count).repeat(np.diff(indptr)) for indptr, _, _ in own])
        items = np.concatenate([items for _, items, _ in own])[np.argsort(user, kind="stable")]
        return Rows(indptr_of(np.bincount(user, minlength=count)), items, items)


# The arrays of `Rows` come one by one, because numba takes longer to recognise a tuple than these loops take to run.
@kernel
def add_term(
    tile: Floats,
    users: Ints,
    link_start: Ints,
    link_stop: Ints,
    link_row: Ints,
    link_weight: Floats,
    start: Ints,
    stop: Ints,
    item: Ints,
    value: Floats,
) -> None:
    for n in range(len(users)):
        scores, first, last = tile[n], link_start[users[n]], link_stop[users[n]]
        for link in range(first - _LINKS_AHEAD, last):
            if link + _LINKS_AHEAD < last:  # the rows lie all over memory, and waiting for them is most of the work
                row = link_row[link + _LINKS_AHEAD]
                for ahead in range(start[row], min(stop[row], start[row] + _LINES_AHEAD * _LINE), _LINE):
                    prefetch(item, ahead)
                    prefetch(value, ahead)
            if link < first:
                continue
            row, weight = link_row[link], link_weight[link]
            # Unsigned, to skip the check for negatives.
            for entry in range(np.uint64(start[row]), np.uint64(stop[row])):
                scores[np.uint32(item[entry])] += weight * value[entry]


@kernel
def _at(
    indptr: Ints,
    items: Ints,
    n_items: int,
    users: Ints,
    link_start: Ints,
    link_stop: Ints,
    link_row: Ints,
    link_weight: Floats,
    start: Ints,
    stop: Ints,
    item: Ints,
    value: Floats,
) -> Floats:
    sums, result = np.zeros((1, n_items), np.float32), np.empty(len(items), np.float32)
    for n in range(len(users)):
        for pair in range(indptr[n], indptr[n + 1]):
            sums[0, items[pair]] = 0  # the others keep stale sums, which nobody reads
        add_term(sums, users[n : n + 1], link_start, link_stop, link_row, link_weight, start, stop, item, value)
        for pair in range(indptr[n], indptr[n + 1]):
            result[pair] = sums[0, items[pair]]
    return result


@kernel
def _bar(tile: Floats, rows: Ints, start: Ints, stop: Ints, item: Ints) -> None:
    for n in range(len(rows)):
        for entry in range(start[rows[n]], stop[rows[n]]):
            tile[n, item[entry]] = -np.inf
