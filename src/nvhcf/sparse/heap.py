"""The best k of a stream, as a heap with the worst at its root. Among equal scores the lowest id wins."""

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel

Id = int | np.int32


def empty_lists(count: int, k: int) -> tuple[Ints, Floats]:
    """Ids and scores, count x k. A slot that nothing fills keeps the id -1."""
    return np.full((count, k), -1, np.int32), np.full((count, k), -np.inf, np.float32)


def largest(tile: Floats, k: int) -> tuple[Ints, Floats]:
    """The best k columns of each row and their scores, best first. A score of -inf rules its column out."""
    best, scores = empty_lists(len(tile), k)
    if k:
        _fill(tile, best, scores)
    return best, scores


@kernel
def _fill(tile: Floats, best: Ints, scores: Floats) -> None:
    for n in range(len(tile)):
        row, worst = tile[n], scores[n, 0]
        for column in range(len(row)):
            if row[column] > worst:
                replace_worst(scores[n], best[n], best.shape[1], row[column], np.int32(column))
                worst = scores[n, 0]
        sort_best_first(scores[n], best[n])


@kernel
def largest_of_rows(indptr: Ints, ids: Ints, values: Floats, best: Ints, scores: Floats) -> None:
    """The same for compressed rows, into lists that `empty_lists` made."""
    for n in range(len(best)):
        for entry in range(indptr[n], indptr[n + 1]):
            if worse(scores[n, 0], best[n, 0], values[entry], ids[entry]):
                replace_worst(scores[n], best[n], best.shape[1], values[entry], ids[entry])
        sort_best_first(scores[n], best[n])


@kernel
def worse(score: float, id_: Id, other_score: float, other_id: Id) -> bool:
    return bool((score < other_score) | ((score == other_score) & (id_ > other_id)))


@kernel
def replace_worst(scores: Floats, ids: Ints, size: int, score: float, id_: Id) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += worse(scores[child + 1], ids[child + 1], scores[child], ids[child])
        if not worse(scores[child], ids[child], score, id_):
            break
        scores[at], ids[at], at = scores[child], ids[child], child
    scores[at], ids[at] = score, id_


@kernel
def sort_best_first(scores: Floats, ids: Ints) -> None:
    for size in range(len(scores) - 1, 0, -1):
        score, id_ = scores[size], ids[size]
        scores[size], ids[size] = scores[0], ids[0]
        replace_worst(scores, ids, size, score, id_)
