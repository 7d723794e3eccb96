"""Lists chosen an item at a time from whole rows of scores, so that each choice can depend on the earlier ones."""

from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import empty_lists


class Caps(NamedTuple):
    """Item n is in `groups[indptr[n] : indptr[n + 1]]`, and a list holds at most `limits[g]` items of group g."""

    indptr: Ints
    groups: Ints
    limits: Ints

    @classmethod
    def of(cls, items: Ints, groups: Ints, limits: Ints, n_items: int) -> Self:
        return cls(indptr_of(np.bincount(items, minlength=n_items)), groups[np.argsort(items, kind="stable")], limits)


def choose(tile: Floats, k: int, caps: Caps, vectors: Floats, aversion: float) -> tuple[Ints, Floats]:
    """The best k columns of each row and their scores, with -1 for a slot that nothing can fill. Spoils `tile`.

    A column loses `aversion` times its highest cosine, by `vectors`, with those chosen before it.
    """
    best, scores = empty_lists(len(tile), k)
    _choose(tile, *caps, vectors, float(aversion), best, scores)
    return best, scores


@kernel
def _choose(
    tile: Floats, indptr: Ints, groups: Ints, limits: Ints, vectors: Floats, aversion: float, best: Ints, scores: Floats
) -> None:
    """A score only ever falls, so it is brought up to date only when its old value would win the slot."""
    likeness, compared = np.empty(tile.shape[1], np.float32), np.empty(tile.shape[1], np.int32)
    for user in range(len(tile)):
        row, room = tile[user], limits.copy()
        likeness[:], compared[:] = 0, 0
        for slot in range(best.shape[1]):
            winner, top = -1, np.float32(-np.inf)
            for item in range(len(row)):
                if row[item] <= top:
                    continue
                for entry in range(indptr[item], indptr[item + 1]):
                    if not room[groups[entry]]:
                        row[item] = -np.inf
                while aversion and compared[item] < slot and row[item] > top:
                    closer = max(_cosine(vectors, item, best[user, compared[item]]) - likeness[item], np.float32(0))
                    row[item] -= aversion * closer
                    likeness[item] += closer
                    compared[item] += 1
                if row[item] > top:
                    winner, top = item, row[item]
            if winner < 0:
                break
            best[user, slot], scores[user, slot], row[winner] = winner, top, -np.inf
            for entry in range(indptr[winner], indptr[winner + 1]):
                room[groups[entry]] -= 1


@inlined
def _cosine(vectors: Floats, a: int, b: int) -> np.float32:
    product = of_a = of_b = np.float32(0)
    for d in range(vectors.shape[1]):
        product += vectors[a, d] * vectors[b, d]
        of_a += vectors[a, d] * vectors[a, d]
        of_b += vectors[b, d] * vectors[b, d]
    return np.float32(product / np.sqrt(of_a * of_b + np.float32(1e-30)))
