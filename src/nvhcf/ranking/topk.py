"""The best k items of each user, exactly, a small tile of users at a time on each thread."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.ranking.dot import RUN, DotScores
from nvhcf.ranking.terms import Bar, Term
from nvhcf.sparse.heap import empty_lists
from nvhcf.workers import Workers

_USERS_A_TASK = 256
_WORTH_A_GPU = 2**26  # scores; fewer are done before the vectors would have arrived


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
    k, width = min(k, n_items if allowed is None else len(allowed)), -(-n_items // RUN) * RUN
    if workers.device != "cpu" and isinstance(dense, DotScores) and k and n_users > max(_WORTH_A_GPU // n_items, 256):
        from nvhcf.ranking.gpu import top_k_on

        return top_k_on(workers.device, dense, terms, k, allowed)
    best, scores = empty_lists(n_users, k)
    if allowed is not None:
        blank = np.full(width, -np.inf, np.float32)
        blank[allowed] = 0

    def rank(users: slice) -> None:
        buffer = np.empty((min(dense.tile_users, users.stop - users.start), width), np.float32)
        for start in range(users.start, users.stop, len(buffer)):
            part = slice(start, min(start + len(buffer), users.stop))
            tile = buffer[: part.stop - start]
            if allowed is None:
                tile.view(np.uint8).fill(0)
                tile[:, n_items:] = -np.inf
            else:
                tile[:] = blank
            for term in terms:
                term.add(part, tile)
            dense.select(part, tile, best[part], scores[part])

    if k:
        workers.over(n_users, _USERS_A_TASK, rank)
    return best, scores


def pair_scores(dense: DenseScores, terms: Sequence[Term], users: Ints, items: Ints) -> Floats:
    """The scores of pairs that are sorted by user."""
    indptr = np.searchsorted(users, np.arange(dense.shape[0] + 1))
    return sum((term.at(indptr, items, dense.shape[1]) for term in terms), dense.at(users, items))
