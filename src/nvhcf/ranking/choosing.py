"""Lists chosen from candidates an item at a time, so that each choice can depend on the earlier ones."""

from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import empty_lists


class Lists(NamedTuple):
    """A row for each list. An empty slot has the item -1."""

    items: Ints
    scores: Floats

    def only(self, rows: Ints) -> "Lists":
        return Lists(self.items[rows], self.scores[rows])

    def best(self, k: int | None = None) -> "Lists":
        """The highest k of each row, or all, in order."""
        order = np.argsort(-self.scores, axis=1, kind="stable")[:, :k]
        return Lists(np.take_along_axis(self.items, order, 1), np.take_along_axis(self.scores, order, 1))


def side_by_side(*parts: Lists) -> Lists:
    return Lists(np.hstack([part.items for part in parts]), np.hstack([part.scores for part in parts]))


class Caps(NamedTuple):
    """Item n is in `groups[indptr[n] : indptr[n + 1]]`, and a list holds at most `limits[g]` items of group g."""

    indptr: Ints
    groups: Ints
    limits: Ints

    @classmethod
    def of(cls, items: Ints, groups: Ints, limits: Ints, n_items: int) -> Self:
        return cls(indptr_of(np.bincount(items, minlength=n_items)), groups[np.argsort(items, kind="stable")], limits)

    def filled_by(self, items: Ints) -> Ints:
        """The groups in which these items leave no room."""
        return _filled_by(items, *self)

    def outside(self, groups: Ints) -> Flags:
        """Which items are in none of these groups."""
        memberships = indptr_of(np.isin(self.groups, groups, kind="table"))[self.indptr]
        is_outside: Flags = memberships[1:] == memberships[:-1]
        return is_outside


def choose(
    candidates: Lists, k: int, caps: Caps, pins: Lists, pin_slots: Ints, vectors: Floats, aversion: float
) -> tuple[Lists, Flags]:
    """The best k of each row of sorted candidates under the caps, and whether the row ran out of them.

    A candidate loses `aversion` times its highest cosine, by `vectors`, with the items above it. Pins have the first
    claim on the caps. Each goes to its slot, or to the end of a list that is too short for that.
    """
    chosen = Lists(*empty_lists(len(candidates.items), k))
    ran_out = np.zeros(len(candidates.items), np.bool_)
    _choose(*candidates, *caps, *pins, pin_slots, vectors, float(aversion), *chosen, ran_out)
    return chosen, ran_out


@kernel
def _choose(
    items: Ints,
    logits: Floats,
    indptr: Ints,
    groups: Ints,
    limits: Ints,
    pins: Ints,
    pin_logits: Floats,
    pin_slots: Ints,
    vectors: Floats,
    aversion: float,
    best: Ints,
    scores: Floats,
    ran_out: Flags,
) -> None:
    """A score only ever falls, so it is brought up to date only when its old value would win the slot."""
    for user in range(len(items)):
        row, room = logits[user].copy(), limits.copy()
        likeness, compared = np.zeros(len(row), np.float32), np.zeros(len(row), np.int32)
        first = 0  # the candidates before it are taken or ruled out
        waiting = []
        for pin, item in enumerate(pins[user]):
            if item >= 0 and _has_room(item, indptr, groups, room):
                _take_room(item, indptr, groups, room)
                waiting.append(pin)

        for slot in range(best.shape[1]):
            winner, top = -1, np.float32(-np.inf)
            if not waiting or pin_slots[waiting[0]] > slot:
                while first < len(row) and row[first] == -np.inf:
                    first += 1
                for n in range(first, len(row)):
                    if logits[user, n] <= top:
                        break
                    item = items[user, n]
                    if row[n] > top and not _has_room(item, indptr, groups, room):
                        row[n] = -np.inf
                    while aversion and compared[n] < slot and row[n] > top:
                        closer = max(_cosine(vectors, item, best[user, compared[n]]) - likeness[n], np.float32(0))
                        row[n] -= aversion * closer
                        likeness[n] += closer
                        compared[n] += 1
                    if row[n] > top:
                        winner, top = n, row[n]
                ran_out[user] |= winner < 0
            if winner >= 0:
                best[user, slot], scores[user, slot] = items[user, winner], top
                row[winner] = -np.inf
                _take_room(items[user, winner], indptr, groups, room)
            elif waiting:
                pin = waiting.pop(0)
                best[user, slot], scores[user, slot] = pins[user, pin], pin_logits[user, pin]
            else:
                break


@kernel
def _filled_by(items: Ints, indptr: Ints, groups: Ints, limits: Ints) -> Ints:
    room = limits.copy()
    for item in items:
        if item >= 0:
            _take_room(item, indptr, groups, room)
    return np.flatnonzero(room <= 0)


@inlined
def _has_room(item: int, indptr: Ints, groups: Ints, room: Ints) -> bool:
    has_room = True
    for entry in range(indptr[item], indptr[item + 1]):
        has_room &= room[groups[entry]] > 0
    return has_room


@inlined
def _take_room(item: int, indptr: Ints, groups: Ints, room: Ints) -> None:
    for entry in range(indptr[item], indptr[item + 1]):
        room[groups[entry]] -= 1


@inlined
def _cosine(vectors: Floats, a: int, b: int) -> np.float32:
    product = of_a = of_b = np.float32(0)
    for d in range(vectors.shape[1]):
        product += vectors[a, d] * vectors[b, d]
        of_a += vectors[a, d] * vectors[a, d]
        of_b += vectors[b, d] * vectors[b, d]
    return np.float32(product / np.sqrt(of_a * of_b + np.float32(1e-30)))
