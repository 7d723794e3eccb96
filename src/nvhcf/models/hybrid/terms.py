"""The forms that a signal's values for pairs can take. Each can be read at given pairs, and some propose items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import local
from typing import Any, NamedTuple, Self

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.models.hybrid.views import Links
from nvhcf.ranking.search import Shortlist
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import replace_worst
from nvhcf.sparse.prefetch import prefetch
from nvhcf.sparse.rows import Rows

_LINE = 16  # entries in a cache line
_LINES_AHEAD = 4  # within a longer row the processor looks ahead by itself
_threads = local()


class Pairs(NamedTuple):
    """User n is paired with `items[indptr[n] : indptr[n + 1]]`, which are distinct."""

    indptr: Ints
    items: Ints

    @classmethod
    def of(cls, lengths: Ints | list[int], items: Ints | list[int]) -> Self:
        return cls(indptr_of(np.asarray(lengths)), np.asarray(items, np.int32))

    @property
    def lengths(self) -> Ints:
        lengths: Ints = self.indptr[1:] - self.indptr[:-1]
        return lengths


class Eligible(NamedTuple):
    """What may be proposed to some users."""

    allowed: Flags
    boost: Floats  # a factor for each item, which is 0 for one that is not allowed or not listed
    log_boost: Floats
    barred: Rows  # users x items
    shortlist: Shortlist | None  # the likeliest items, if the latent search may keep to them
    depth: int  # every source proposes so many times its usual number


@dataclass
class Term:
    columns: Sequence[str]

    def fill(self, pairs: Pairs, values: Floats) -> None:
        """`values` is zeros, with a row for each of `columns` and a column for each pair."""
        raise NotImplementedError

    def propose(self, eligible: Eligible) -> Ints | None:
        """Users x some number of items, in any order, with -1 for an empty place."""
        return None


@dataclass
class OfUsers(Term):
    """The same for every item."""

    values: Sequence[Floats]

    def fill(self, pairs: Pairs, values: Floats) -> None:
        values[:] = np.array(self.values, np.float32).repeat(pairs.lengths, axis=1)


@dataclass
class Dot(Term):
    """The products of each user's vectors with the first columns of each item's."""

    users: Floats  # users x columns x dim
    items: Floats
    search: Callable[[Eligible], Ints] | None = None

    def fill(self, pairs: Pairs, values: Floats) -> None:
        _dot(*pairs, self.users, self.items, values)

    def propose(self, eligible: Eligible) -> Ints | None:
        return self.search(eligible) if self.search else None


@dataclass
class Walk(Term):
    """log(1 + (links @ graph) / floor), with a column for each view of the links."""

    links: Links
    graph: Rows
    n_items: int
    floor: float
    proposals: int
    sources: int  # only so many of a user's heaviest links propose

    def fill(self, pairs: Pairs, values: Floats) -> None:
        _, slots, hits = scratch(self.n_items)
        _walk_to(pairs.indptr, pairs.items, *self.links, *self.graph.parts, 1 / self.floor, slots, hits, values)
        np.log(values, out=values)

    def propose(self, eligible: Eligible) -> Ints | None:
        best = np.full((len(eligible.barred), self.proposals * eligible.depth), -1, np.int32)
        sums, _, reached = scratch(self.n_items)
        _walk_best(
            *self.links,
            *self.graph.parts,
            self.sources * eligible.depth,
            eligible.boost,
            *eligible.barred.parts[:3],
            sums,
            reached,
            best,
        )
        return best


@dataclass
class Lookup(Term):
    """Values that each user has for a few items, and zeros for the rest. The first column picks the proposals."""

    links: Links
    n_items: int
    proposals: int

    def fill(self, pairs: Pairs, values: Floats) -> None:
        _look_up(pairs.indptr, pairs.items, *self.links, scratch(self.n_items)[1], values)

    def propose(self, eligible: Eligible) -> Ints | None:
        indptr, items, weights = self.links
        priority = weights[:, 0] * eligible.allowed[items]
        return best_of_rows(Rows(indptr, items, priority), eligible, self.proposals * eligible.depth)


def best_of_rows(rows: Rows, eligible: Eligible, count: int) -> Ints:
    """For each user, the items of that user's row that have the highest positive values and are not barred."""
    best = np.full((len(rows), count), -1, np.int32)
    _best_of_rows(*rows.parts, *eligible.barred.parts[:3], scratch(len(eligible.boost))[1], best)
    return best


def union(proposals: Ints, n_items: int) -> Pairs:
    return Pairs(*_union(proposals, scratch(n_items)[1]))


def scratch(n_items: int) -> tuple[Floats, Ints, Ints]:
    """This thread's working arrays. Kernels leave the first two zeros, as clearing them takes longer than a list."""
    if len(getattr(_threads, "scratch", [()])[0]) <= n_items:
        _threads.scratch = tuple(
            np.zeros(n_items + n_items // 8 + 1, kind) for kind in (np.float32, np.int32, np.int32)
        )
    arrays: tuple[Floats, Ints, Ints] = _threads.scratch
    return arrays


@inlined
def _fetch(row: int, start: Ints, stop: Ints, index: Ints, value: Floats) -> None:
    """The rows lie all over memory, and waiting for them would be most of the work."""
    for entry in range(start[row], min(stop[row], start[row] + _LINES_AHEAD * _LINE), _LINE):
        prefetch(index, entry)
        prefetch(value, entry)


@kernel
def _dot(indptr: Ints, items: Ints, users: Floats, vectors: Floats, values: Floats) -> None:
    for user in range(len(users)):
        for pair in range(indptr[user], indptr[user + 1]):
            vector = vectors[items[pair]]
            for column in range(users.shape[1]):
                own, total = users[user, column], np.float32(0)
                for d in range(users.shape[2]):
                    total += own[d] * vector[d]
                values[column, pair] = total


@kernel
def _walk_to(
    indptr: Ints,
    items: Ints,
    link_indptr: Ints,
    link_row: Ints,
    link_weights: Floats,
    start: Ints,
    stop: Ints,
    reached: Ints,
    value: Floats,
    scale: float,
    slots: Ints,
    hits: Ints,
    values: Floats,
) -> None:
    values[:] = 1
    for user in range(len(indptr) - 1):
        first = indptr[user]
        for pair in range(first, indptr[user + 1]):
            slots[items[pair]] = pair - first + 1
        last = link_indptr[user + 1]
        for link in range(link_indptr[user], last):
            row, count, is_used = link_row[link], 0, False
            for view in range(link_weights.shape[1]):
                is_used |= link_weights[link, view] != 0
            if not is_used:
                continue
            _fetch(link_row[min(link + 2, last - 1)], start, stop, reached, value)
            own, own_values = reached[start[row] : stop[row]].view(np.uint32), value[start[row] : stop[row]]
            for entry in range(len(own)):  # without a branch, which the processor could not predict
                hits[count] = entry
                count += slots[own[entry]] != 0
            for view in range(link_weights.shape[1]):
                weight, sums = link_weights[link, view] * np.float32(scale), values[view, first:]
                for hit in hits[: count if weight else 0].view(np.uint32):
                    sums[np.uint32(slots[own[hit]] - 1)] += weight * own_values[hit]
        for pair in range(first, indptr[user + 1]):
            slots[items[pair]] = 0


@kernel
def _walk_best(
    link_indptr: Ints,
    link_row: Ints,
    link_weights: Floats,
    start: Ints,
    stop: Ints,
    item: Ints,
    value: Floats,
    sources: int,
    boost: Floats,
    barred_start: Ints,
    barred_stop: Ints,
    barred: Ints,
    sums: Floats,
    reached: Ints,
    best: Ints,
) -> None:
    heights = np.empty(best.shape[1], np.float32)
    weights, rows = np.empty(sources, np.float32), np.empty(sources, np.int32)
    for user in range(len(best)):
        size = min(sources, link_indptr[user + 1] - link_indptr[user])
        weights[:size] = 0
        for link in range(link_indptr[user], link_indptr[user + 1]):
            weight: Any = np.float32(0)
            for view in range(link_weights.shape[1]):
                weight += link_weights[link, view]
            if weight > weights[0]:
                replace_worst(weights, rows, size, weight, link_row[link])
        count = 0
        for source in range(size):
            row, weight = rows[source], weights[source]
            if not weight:
                continue
            _fetch(
                rows[min(source + 2, size - 1)] if weights[min(source + 2, size - 1)] else row, start, stop, item, value
            )
            for entry in range(np.uint64(start[row]), np.uint64(stop[row])):  # unsigned skips the check for negatives
                at = np.uint32(item[entry])
                reached[count] = at
                count += sums[at] == 0
                sums[at] += weight * value[entry] + np.float32(1e-30)
        for entry in range(barred_start[user], barred_stop[user]):
            sums[barred[entry]] = 0
        heights[:] = 0
        for at in reached[:count].view(np.uint32):
            height = sums[at] * boost[at]
            sums[at] = 0
            if height > heights[0]:
                replace_worst(heights, best[user], len(heights), height, np.int32(at))


@kernel
def _look_up(
    indptr: Ints, items: Ints, link_indptr: Ints, link_item: Ints, link_values: Floats, slots: Ints, values: Floats
) -> None:
    for user in range(len(indptr) - 1):
        for link in range(link_indptr[user], link_indptr[user + 1]):
            slots[link_item[link]] = link + 1
        for pair in range(indptr[user], indptr[user + 1]):
            found = slots[items[pair]]
            if found:
                for column in range(len(values)):
                    values[column, pair] = link_values[found - 1, column]
        for link in range(link_indptr[user], link_indptr[user + 1]):
            slots[link_item[link]] = 0


@kernel
def _best_of_rows(
    start: Ints,
    stop: Ints,
    item: Ints,
    value: Floats,
    barred_start: Ints,
    barred_stop: Ints,
    barred: Ints,
    is_barred: Ints,
    best: Ints,
) -> None:
    heights = np.empty(best.shape[1], np.float32)
    for user in range(len(best)):
        for entry in range(barred_start[user], barred_stop[user]):
            is_barred[barred[entry]] = 1
        heights[:] = 0
        for entry in range(start[user], stop[user]):
            if value[entry] > heights[0] and not is_barred[item[entry]]:
                replace_worst(heights, best[user], len(heights), value[entry], item[entry])
        for entry in range(barred_start[user], barred_stop[user]):
            is_barred[barred[entry]] = 0


@kernel
def _union(proposals: Ints, is_taken: Ints) -> tuple[Ints, Ints]:
    indptr, items, end = np.zeros(len(proposals) + 1, np.int64), np.empty(proposals.size, np.int32), 0
    for user in range(len(proposals)):
        for item in proposals[user]:
            if item >= 0:
                items[end] = item
                end += not is_taken[item]
                is_taken[item] = 1
        for item in items[indptr[user] : end]:
            is_taken[item] = 0
        indptr[user + 1] = end
    return indptr, items[:end]
