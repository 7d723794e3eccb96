"""Rebuild a sparse row from the rows most like it, by non-negative ridge regression.

Unlike a plain similarity, the regression shares the credit among neighbours that say the same thing, as a dense linear
model would. The work for each row is bounded, so the whole graph costs time and memory in proportion to its rows.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.sparse.heap import replace_worst, sort_best_first
from nvhcf.sparse.rows import Parts, Rows, TwoWay
from nvhcf.workers import Workers

_LONG_ROW = 2048
_ROWS_A_TASK = 512


@dataclass(frozen=True)
class Space:
    """The rows that can be neighbours."""

    rows: Rows
    columns: Rows
    eligible: Flags
    column_weight: Floats
    ridge: float
    relative_ridge: float  # adds this much of a neighbour's own squared length; 0 says that rows have unit length
    budget: int  # entries visited in looking for one row's neighbours, rarest columns first
    sweeps: int  # of the regression

    @classmethod
    def of_features(cls, features: TwoWay, eligible: Flags, ridge: float, budget: int, sweeps: int) -> Self:
        weights = np.ones(features.width, np.float32)
        return cls(features.rows, features.columns, eligible, weights, ridge, 0, budget, sweeps)


def neighbour_weights(targets: Rows, own: Ints, space: Space, k: int, workers: Workers) -> Rows:
    """Targets x the rows of `space`, with at most k entries each. Target n may not use row `own[n]`."""
    shape = len(targets), min(k, len(space.rows)) if len(targets.index) else 0
    index, weight = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    searched = space.rows.parts, space.columns.parts, space.eligible, space.column_weight
    ridges, own = (float(space.ridge), float(space.relative_ridge)), own.astype(np.int32, copy=False)

    def solve(part: slice) -> None:
        some, likeness = targets.take(part).parts, np.zeros_like(weight[part])
        _find(some, own[part], searched, (*ridges, space.budget), index[part], likeness)
        _weigh(
            some, index[part], likeness, space.rows.parts, space.column_weight, (*ridges, space.sweeps), weight[part]
        )
        order = np.argsort(index[part], axis=1)
        index[part], weight[part] = (np.take_along_axis(each[part], order, 1) for each in (index, weight))

    workers.over(len(targets) if shape[1] else 0, _ROWS_A_TASK, solve)
    return Rows.without_zeros(np.arange(len(targets) + 1) * shape[1], index.ravel(), weight.ravel())


@kernel
def _find(
    targets: Parts,
    own: Ints,
    searched: tuple[Parts, Parts, Flags, Floats],
    tuning: tuple[float, float, int],
    index: Ints,
    likeness: Floats,
) -> None:
    (rows, columns, eligible, column_weight), (ridge, relative_ridge, budget) = searched, tuning
    overlap, met = np.zeros(len(rows[0]), np.float32), np.empty(budget + 1, np.uint32)
    for target in range(len(own)):
        entries, best = slice(targets[0][target], targets[1][target]), likeness[target]
        at, values = targets[2][entries], targets[3][entries]
        for row in met[: _search(at, values, columns, column_weight, overlap, met)]:
            score, length = overlap[row], rows[1][row] - rows[0][row]
            overlap[row] = 0
            if relative_ridge:
                score /= np.float32(np.sqrt(length * (1 + relative_ridge) + ridge))
            # A row far longer than the target would get next to no weight, at great cost.
            if score > best[0] and eligible[row] and row != own[target] and length < _LONG_ROW + 32 * len(at):
                replace_worst(best, index[target], len(best), score, np.int32(row))
        sort_best_first(best, index[target])


@kernel
def _search(at: Ints, values: Floats, columns: Parts, column_weight: Floats, overlap: Floats, met: Ints) -> int:
    """Add the target's inner products to `overlap`, list the rows concerned in `met`, and return how many they are."""
    start, stop, index, value = columns
    budget, count = len(met) - 1, 0
    for entry in np.argsort(stop[at] - start[at], kind="mergesort"):
        column = at[entry]
        first = max(start[column], stop[column] - budget)
        factor = values[entry] * column_weight[column]
        rows, row_values = index[first : stop[column]].view(np.uint32), value[first : stop[column]]
        for n in range(len(rows)):
            met[count] = rows[n]
            count += overlap[rows[n]] == 0
            overlap[rows[n]] += factor * row_values[n]
        budget -= len(rows)
        if not budget:
            break
    return count


@kernel
def _weigh(
    targets: Parts,
    index: Ints,
    likeness: Floats,
    rows: Parts,
    column_weight: Floats,
    tuning: tuple[float, float, int],
    weights: Floats,
) -> None:
    """Coordinate descent."""
    ridge, relative_ridge, sweeps = tuning
    residual, squares = np.zeros(len(column_weight), np.float32), np.zeros(index.shape[1], np.float32)
    for target, weight in enumerate(weights):
        neighbours = index[target, : np.count_nonzero(likeness[target])]
        at, start, stop = _lay_out(targets, target, rows, neighbours, column_weight, residual)
        for sweep in range(sweeps):
            for n in range(len(neighbours)):
                columns, entries = _entries(rows, start[n], stop[n])
                fit = _product(columns, entries, residual)
                if not sweep:
                    squares[n] = _square(columns, entries, column_weight)
                penalty = ridge + relative_ridge * squares[n]
                step = np.float32(max((fit - penalty * weight[n]) / (squares[n] + penalty), -weight[n]))
                if step:
                    weight[n] += step
                    _take_off(step, columns, entries, column_weight, residual)
        _clear(residual, at, rows[2], start, stop)


@kernel
def _lay_out(
    targets: Parts, target: int, rows: Parts, neighbours: Ints, column_weight: Floats, residual: Floats
) -> tuple[Ints, Ints, Ints]:
    """Write the target, times the column weights, to `residual`. Returns its columns, and the neighbours' extents."""
    first, last = targets[0][target], targets[1][target]
    at = targets[2][first : min(last, first + _LONG_ROW)]  # the first columns are sample enough
    start, stop = rows[0][neighbours], rows[1][neighbours]
    if last - first > _LONG_ROW:
        for n in range(len(neighbours)):
            stop[n] = start[n] + np.searchsorted(rows[2][start[n] : stop[n]], at[-1] + 1)
    for n in range(len(at)):  # numba takes seconds to compile an assignment of one array to another
        residual[at[n]] = targets[3][first + n] * column_weight[at[n]]
    return at, start, stop


@inlined
def _entries(rows: Parts, start: int, stop: int) -> tuple[Ints, Floats]:
    """Unsigned, to skip the check for negatives."""
    return rows[2][start:stop].view(np.uint32), rows[3][start:stop]


@inlined
def _product(columns: Ints, entries: Floats, residual: Floats) -> np.float32:
    total = np.float32(0)
    for entry in range(len(columns)):
        total += residual[columns[entry]] * entries[entry]
    return total


@inlined
def _square(columns: Ints, entries: Floats, column_weight: Floats) -> np.float32:
    total = np.float32(0)
    for entry in range(len(columns)):
        total += column_weight[columns[entry]] * entries[entry] ** 2
    return total


@inlined
def _take_off(step: np.float32, columns: Ints, entries: Floats, column_weight: Floats, residual: Floats) -> None:
    for entry in range(len(columns)):
        residual[columns[entry]] -= step * column_weight[columns[entry]] * entries[entry]


@kernel
def _clear(residual: Floats, at: Ints, index: Ints, start: Ints, stop: Ints) -> None:
    if len(residual) < 8 * (stop - start).sum():
        residual[:] = 0
    else:
        residual[at] = 0
        for n in range(len(start)):
            residual[index[start[n] : stop[n]].view(np.uint32)] = 0
