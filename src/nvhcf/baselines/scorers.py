"""The forms that a fitted baseline takes. Each gives, for some users, the scores that `nvhcf.ranking` ranks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.terms import Term
from nvhcf.ranking.topk import DenseScores
from nvhcf.sparse.heap import largest

Scorer = Callable[[Ints], tuple[DenseScores, list[Term]]]

_TILE_SCORES = 2**20
_PAIRS = 2**13  # at a time, so that a network's layers stay in the cache


def dot(user_factors: Array, item_factors: Array) -> Scorer:
    items = ItemVectors(np.ascontiguousarray(item_factors, np.float32))
    return lambda users: (DotScores(np.ascontiguousarray(user_factors[users], np.float32), items), [])


def same_for_all(item_scores: Array) -> Scorer:
    items = ItemVectors(item_scores.astype(np.float32)[:, None], verbatim=1)
    return lambda users: (DotScores(np.ones((len(users), 1), np.float32), items), [])


def by_row(rows: Callable[[Ints], Floats], n_items: int) -> Scorer:
    """`rows(users)` scores every item."""
    return lambda users: (_Computed(users, n_items, rows, None), [])


def by_pair(pairs: Callable[[Ints, Ints], Floats], n_items: int) -> Scorer:
    """`pairs(users, items)` scores each user with the item at the same position."""

    def in_parts(users: Ints, items: Ints) -> Floats:
        cuts = range(_PAIRS, len(users), _PAIRS)
        return np.concatenate(list(map(pairs, np.split(users, cuts), np.split(items, cuts))))

    def rows(users: Ints) -> Floats:
        return in_parts(users.repeat(n_items), np.tile(np.arange(n_items), len(users))).reshape(-1, n_items)

    return lambda users: (_Computed(users, n_items, rows, in_parts), [])


class _Computed(NamedTuple):
    users: Ints
    n_items: int
    rows: Callable[[Ints], Floats]
    pairs: Callable[[Ints, Ints], Floats] | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), self.n_items

    @property
    def tile_users(self) -> int:
        return max(_TILE_SCORES // self.n_items, 1)

    def select(self, part: slice, tile: Floats, best: Ints, scores: Floats) -> None:
        best[:], scores[:] = largest(tile[:, : self.n_items] + self.rows(self.users[part]), best.shape[1])

    def at(self, users: Ints, items: Ints) -> Floats:
        if self.pairs:
            return self.pairs(self.users[users], items)
        scores = np.empty(len(users), np.float32)
        for first in range(0, len(self.users), self.tile_users):
            last = first + self.tile_users
            own = slice(*np.searchsorted(users, [first, last]))
            scores[own] = self.rows(self.users[first:last])[users[own] - first, items[own]]
        return scores
