"""Negatives for the models that learn from pairs."""

from collections.abc import Iterator

import numpy as np

from nvhcf.arrays import Ints
from nvhcf.baselines.base import TrainingSet
from nvhcf.compiled import kernel
from nvhcf.sparse.csr import row_of_each_entry

_TRIES = 8  # a user may have liked nearly everything


def epochs_of_pairs(data: TrainingSet, negatives: int, candidates: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Without end: the users of all likes, shuffled, and for each the liked item and then unliked `candidates`."""
    likes = data.users.likes
    users = row_of_each_entry(likes)
    while True:
        items = np.empty((likes.nnz, 1 + negatives), np.int32)
        _draw(likes.indptr, likes.indices, data.items.size, candidates, data.random, items)
        order = data.random.permutation(likes.nnz)
        yield users[order], items.take(order, axis=0)


@kernel
def _draw(indptr: Ints, liked: Ints, n_items: int, candidates: Ints, random: np.random.Generator, items: Ints) -> None:
    liked_by = np.full(n_items, -1, np.int32)
    for user in range(len(indptr) - 1):
        liked_by[liked[indptr[user] : indptr[user + 1]]] = user
        for like in range(indptr[user], indptr[user + 1]):
            items[like, 0] = liked[like]
            for column in range(1, items.shape[1]):
                for _ in range(_TRIES):
                    items[like, column] = candidates[int(random.random() * len(candidates))]
                    if liked_by[items[like, column]] != user:
                        break
