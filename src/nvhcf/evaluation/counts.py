"""The counts that simple recommenders rank by: trends, and graphs of what goes with or follows an item."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.sparse import csr_array, diags_array

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.heap import replace_worst
from nvhcf.workers import Workers

_NEIGHBOURS = 100  # kept for each item
_LATEST = 500  # of an item's likes, which bounds the cost of the most popular
_SHRINK = 30.0
_TASKS = 16


@dataclass(frozen=True)
class Window:
    """Which two likes of one user count as a pair."""

    least_steps: int  # in the user's moments, from the first like to the second
    most_steps: int
    most_likes: int  # between them
    fades: bool  # whether a pair weighs 1 / steps
    distinct: bool  # whether a user's item counts once


SAME_USER = Window(-(2**30), 2**30, 50, fades=False, distinct=True)
SOON_AFTER = Window(1, 8, 40, fades=True, distinct=False)
SAME_MOMENT = Window(0, 0, 40, fades=False, distinct=False)


def ordered_likes(user: Ints, item: Ints, time: pl.Series) -> pl.DataFrame:
    """Sorted by user and time. `moment` numbers a user's times, and `clock` counts everyone's likes up to each."""
    likes = pl.DataFrame({"user": user, "item": item, "timestamp": time}).unique().sort("user", "timestamp", "item")
    moment = pl.struct("user", "timestamp").rle_id().cast(pl.Int32)
    return likes.with_columns(moment=moment, clock=pl.col("timestamp").rank("max").cast(pl.Int32))


class Counts:
    """Of `ordered_likes`, or of those before some time. Ages are in shares of all these likes, and not in days."""

    def __init__(self, likes: pl.DataFrame, n_items: int, workers: Workers) -> None:
        self.n_items = n_items
        self._likes = likes
        self._workers = workers
        self._item = likes["item"].to_numpy()
        self._age = 1 - likes["clock"].to_numpy() / max(len(likes), 1)
        self.trend: Callable[[float], Floats] = cache(self._trend)
        self.graph: Callable[[Window], csr_array] = cache(self._graph)

    def total(self, share: float = np.inf) -> Floats:
        """Each item's likes among the newest `share` of all. Older likes break ties."""
        return self._with_ties_broken(self._age < share)

    def _trend(self, half_life: float) -> Floats:
        return self._with_ties_broken(np.exp2(-self._age / half_life))

    def _with_ties_broken(self, weights: Floats) -> Floats:
        return np.bincount(self._item, weights + 1e-3 / max(len(weights), 1), self.n_items).astype(np.float32)

    def _graph(self, window: Window) -> csr_array:
        """Items x items: the shrunk cosines of each item with its nearest."""
        likes = self._likes
        if window.distinct:
            likes = likes.filter((pl.col("user").cast(pl.Int64) * self.n_items + pl.col("item")).is_last_distinct())
        user, item, moment = (likes[name].to_numpy(writable=True) for name in ("user", "item", "moment"))
        by_item = likes.select(pl.arg_sort_by("item", "clock", "user")).to_series().to_numpy(writable=True)
        indptr = indptr_of(np.bincount(item, minlength=self.n_items))
        nearest = np.zeros((self.n_items, _NEIGHBOURS), np.int32)
        cosine = np.zeros((self.n_items, _NEIGHBOURS), np.float32)
        limits = window.least_steps, window.most_steps, window.most_likes, window.fades

        def fill(part: slice) -> None:
            _fill_neighbours(part.start, indptr, by_item, user, item, moment, limits, nearest[part], cosine[part])

        self._workers.over(self.n_items, self.n_items // _TASKS + 1, fill)
        found = cosine > 0
        graph = csr_array((cosine[found], nearest[found], indptr_of(found.sum(axis=1))), (self.n_items, self.n_items))
        if not window.distinct:
            return graph
        liked_by = np.diff(indptr).astype(np.float32)
        return graph + diags_array(liked_by / (liked_by + np.float32(_SHRINK)))  # an item is its own nearest


@kernel
def _fill_neighbours(
    first: int,
    indptr: Ints,
    by_item: Ints,
    user: Ints,
    item: Ints,
    moment: Ints,
    limits: tuple[int, int, int, bool],
    nearest: Ints,
    cosine: Floats,
) -> None:
    least_steps, most_steps, most_likes, fades = limits
    shared = np.zeros(len(indptr) - 1, np.float32)
    norm = np.sqrt(np.diff(indptr)).astype(np.float32)
    touched = np.empty(len(indptr), np.int32)
    for row in range(len(nearest)):
        start, stop = indptr[first + row], indptr[first + row + 1]
        sample = by_item[max(start, stop - _LATEST) : stop]
        n_touched = 0
        for like in sample:
            for direction in (-1, 1):
                for distance in range(1, most_likes + 1):
                    other = np.int64(like) + direction * distance
                    if not 0 <= other < len(user) or user[other] != user[like]:
                        break
                    steps = moment[other] - moment[like]
                    if steps > most_steps or (direction < 0 and steps < least_steps):
                        break
                    if steps >= least_steps:
                        touched[n_touched] = item[other]
                        n_touched += shared[item[other]] == 0
                        shared[item[other]] += 1 / steps if fades else 1
        to_whole_count = np.float32((stop - start) / max(len(sample), 1))
        for neighbour in touched[:n_touched]:
            similarity = (
                to_whole_count * shared[neighbour] / (norm[first + row] * norm[neighbour] + np.float32(_SHRINK))
            )
            shared[neighbour] = 0
            if similarity > cosine[row, 0]:
                replace_worst(cosine[row], nearest[row], _NEIGHBOURS, float(similarity), neighbour)
