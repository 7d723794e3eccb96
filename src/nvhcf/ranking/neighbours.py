"""Rebuild a sparse row from the rows most like it, by non-negative ridge regression.

Unlike a plain similarity, the regression shares the credit among neighbours that say the same thing, as a dense linear
model would. The work for each row is bounded, so the whole graph costs time and memory in proportion to its rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.ranking.heap import replace_worst, sort_best_first
from nvhcf.ranking.rows import Parts, Rows, kept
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
    budget: int = 16_384  # entries visited in looking for one row's neighbours, rarest columns first
    sweeps: int = 4  # of the regression


def neighbour_weights(targets: csr_array, own: Ints, space: Space, k: int, workers: Workers) -> csr_array:
    """Targets x the rows of `space`, with at most k entries each. Target n may not use row `own[n]`."""
    count = targets.shape[0]
    k = min(k, len(space.rows)) if targets.nnz else 0
    index, weight = np.zeros((count, k), np.int32), np.zeros((count, k), np.float32)
    rows, own = Rows.of(targets), own.astype(np.int32, copy=False)

    def solve(part: slice) -> None:
        own_rows = rows.start[part], rows.stop[part], rows.index, rows.value
        _solve(
            (own_rows, own[part], space.rows.parts, space.columns.parts, space.eligible, space.column_weight),
            (float(space.ridge), float(space.relative_ridge), space.budget, space.sweeps),
            index[part],
            weight[part],
        )

    if k:
        workers.over(count, _ROWS_A_TASK, solve)
    matrix = csr_array((weight.ravel(), index.ravel(), np.arange(count + 1) * k), shape=(count, len(space.rows)))
    matrix = kept(matrix, matrix.data > 0)
    matrix.sort_indices()
    return matrix


@kernel
def _solve(
    data: tuple[Parts, Ints, Parts, Parts, Flags, Floats],
    tuning: tuple[float, float, int, int],
    index: Ints,
    weight: Floats,
) -> None:
    targets, own, rows, columns, eligible, column_weight = data
    ridge, relative_ridge, budget, sweeps = tuning
    overlap = np.zeros(len(rows[0]), np.float32)
    met = np.empty(budget + 1, np.uint32)
    residual = np.zeros(len(column_weight), np.float32)
    likeness = np.empty(index.shape[1], np.float32)
    for target in range(len(own)):
        entries = slice(targets[0][target], targets[1][target])
        at, values = targets[2][entries], targets[3][entries]
        likeness[:] = 0
        for row in met[: _search(at, values, columns, column_weight, overlap, met)]:
            score, length = overlap[row], rows[1][row] - rows[0][row]
            overlap[row] = 0
            if relative_ridge:
                score /= np.float32(np.sqrt(length * (1 + relative_ridge) + ridge))
            # A row far longer than the target would get next to no weight, at great cost.
            if score > likeness[0] and eligible[row] and row != own[target] and length < _LONG_ROW + 32 * len(at):
                replace_worst(likeness, index[target], len(likeness), score, np.int32(row))
        sort_best_first(likeness, index[target])
        found = np.count_nonzero(likeness)
        _regress(
            at,
            values,
            rows,
            index[target, :found],
            column_weight,
            ridge,
            relative_ridge,
            sweeps,
            residual,
            weight[target],
        )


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
def _regress(
    at: Ints,
    values: Floats,
    rows: Parts,
    neighbours: Ints,
    column_weight: Floats,
    ridge: float,
    relative_ridge: float,
    sweeps: int,
    residual: Floats,
    weight: Floats,
) -> None:
    """Coordinate descent. `residual`, zeros before and after, is the rest of the target times the column weights."""
    start, index, value = rows[0][neighbours], rows[2].view(np.uint32), rows[3]
    stop = rows[1][neighbours]
    if len(at) > _LONG_ROW:  # the first columns are sample enough
        at, values = at[:_LONG_ROW], values[:_LONG_ROW]
        for n in range(len(neighbours)):
            stop[n] = start[n] + np.searchsorted(rows[2][start[n] : stop[n]], at[-1] + 1)
    for entry in range(len(at)):  # numba takes seconds to compile an assignment of one array to another
        residual[at[entry]] = values[entry] * column_weight[at[entry]]
    squares = np.zeros(len(neighbours), np.float32)
    for sweep in range(sweeps):
        for n in range(len(neighbours)):
            columns, entries = index[start[n] : stop[n]], value[start[n] : stop[n]]
            fit = square = np.float32(0)
            for entry in range(len(columns)):
                fit += residual[columns[entry]] * entries[entry]
            if not sweep:
                for entry in range(len(columns)):
                    square += column_weight[columns[entry]] * entries[entry] ** 2
                squares[n] = square
            penalty = ridge + relative_ridge * squares[n]
            step = np.float32(max((fit - penalty * weight[n]) / (squares[n] + penalty), -weight[n]))
            if step:
                weight[n] += step
                for entry in range(len(columns)):
                    residual[columns[entry]] -= step * column_weight[columns[entry]] * entries[entry]
    if len(residual) < 8 * (stop - start).sum():
        residual[:] = 0
    else:
        residual[at] = 0
        for n in range(len(neighbours)):
            residual[index[start[n] : stop[n]]] = 0
