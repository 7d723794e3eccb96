"""The best k items of each user, exactly, a small tile of users at a time on each thread."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.ranking.dot import RUN
from nvhcf.ranking.terms import Bar, Term
from nvhcf.sparse.heap import empty_lists
from nvhcf.workers import Workers

_USERS_A_TASK = 256


class DenseScores(Protocol):
    """The part of a score that every pair of a user and an item has."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def tile_users(self) -> int: ...

    def select(self, part: slice, tile: Floats, best: Ints, scores: Floats) -> None:
        """Fill in the lists of the users in `part`, ranking by these scores plus `tile`."""

    def at(self, users: Ints, items: Ints) -> Floats: ...


def top_k(
    dense: DenseScores, terms: Sequence[Term | Bar], k: int, allowed: Ints | None, workers: Workers
) -> tuple[Ints, Floats]:
    """Items and scores, users x k, best first. A slot that nothing can fill has item -1."""
    n_users, n_items = dense.shape
    offsets = np.full(n_items, -np.inf, np.float32)
    offsets[slice(None) if allowed is None else allowed] = 0
    best, scores = empty_lists(n_users, min(k, n_items if allowed is None else len(allowed)))
    if best.size:
        workers.over(n_users, _USERS_A_TASK, lambda users: fill_lists(dense, terms, offsets, users, best, scores))
    return best, scores


def fill_lists(
    dense: DenseScores, terms: Sequence[Term | Bar], offsets: Floats, users: slice, best: Ints, scores: Floats
) -> None:
    """Those of some users, on this thread. Each item's offset is added to its scores, and -inf rules it out."""
    n_items = len(offsets)
    buffer = np.empty((min(dense.tile_users, users.stop - users.start), -(-n_items // RUN) * RUN), np.float32)
    buffer[:, n_items:] = -np.inf
    for start in range(users.start, users.stop, len(buffer)):
        part = slice(start, min(start + len(buffer), users.stop))
        tile = buffer[: part.stop - start]
        tile[:, :n_items] = offsets
        for term in terms:
            term.add(part, tile)
        dense.select(part, tile, best[part], scores[part])


def pair_scores(dense: DenseScores, terms: Sequence[Term], users: Ints, items: Ints) -> Floats:
    """The scores of pairs that are sorted by user."""
    indptr = np.searchsorted(users, np.arange(dense.shape[0] + 1))
    return sum((term.at(indptr, items, dense.shape[1]) for term in terms), dense.at(users, items))
