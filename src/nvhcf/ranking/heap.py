"""The best k of a stream, as a heap with the worst at its root. Among equal scores the lowest id wins."""

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel

Id = int | np.int32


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
