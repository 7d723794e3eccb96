"""The neighbour regressions of a team, whose ranks hold a share of the users each.

For a user, the other ranks hold further candidates. For an item, they hold further columns of the same candidates.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from nvhcf.arrays import Array, Floats, Ints, distinct
from nvhcf.compiled import kernel
from nvhcf.sparse.neighbours import Candidates, Space, find, fits, neighbour_weights, weigh
from nvhcf.sparse.rows import Rows, TwoWay
from nvhcf.team import Team
from nvhcf.workers import Workers

_BLOCK = 8192  # targets
_SMALLEST_BUDGET = 512
_TINY = np.float32(1e-30)
_STEPS_A_SWEEP = 1.5  # come as near to the solution


def among_all_rows(targets: csr_array, own: Ints, space: Space, k: int, workers: Workers, team: Team) -> csr_array:
    """Each rank has its own targets and rows. The rows of each are numbered after those of the rank before."""
    if team.size == 1:
        return neighbour_weights(targets, own, space, k, workers)
    first_rows = _first_rows(space.rows, team)
    most = max(int(team.each(len(own)).max()), 1)
    blocks = [slice(start, start + _BLOCK) for start in range(0, most, _BLOCK)]
    weights = []
    for block in blocks:
        found = _find_everywhere(targets[block], own[block], _divided(space, team), k, first_rows, workers, team)
        wanted, place = np.unique(found.row, return_inverse=True)
        guests = replace(space, rows=_fetched(wanted, space.rows, len(space.column_weight), team))
        among_guests = found._replace(row=place.reshape(found.row.shape).astype(np.int32))
        weights.append(found.matrix(weigh(Rows.of(targets[block]), among_guests, guests, workers), first_rows[-1]))
    return vstack(weights, format="csr")


def over_all_columns(targets: csr_array, own: Ints, space: Space, k: int, workers: Workers, team: Team) -> csr_array:
    """All ranks have the same targets and rows, each with its own columns, and get the same weights."""
    if team.size == 1:
        return neighbour_weights(targets, own, space, k, workers)
    search = replace(_divided(space, team), ridge=space.ridge / team.size)
    lengths = space.rows.lengths()
    own_norms, norms = search.norms(lengths), space.norms(team.total(lengths))
    weights = []
    for start in range(0, max(len(own), 1), _BLOCK):
        block = Rows.of(targets[start : start + _BLOCK])
        proposed = find(block, own[start : start + _BLOCK], search, k, workers)
        overlaps = proposed.likeness * own_norms[proposed.row]
        likeness = proposed.matrix((overlaps / norms[proposed.row]).astype(np.float32), len(space.rows))
        best = _best(team.own_rows_of_sum(likeness), k)
        found = _best(team.stacked(best.matrix(best.likeness, len(space.rows))), k)
        weights.append(found.matrix(_descend(block, found, space, workers, team), len(space.rows)))
    return vstack(weights, format="csr")


def at_hand(weights: dict[str, csr_array], rows: TwoWay, team: Team) -> tuple[dict[str, csr_array], Rows]:
    """Fetches the rows that results of `among_all_rows` refer to, and numbers the results by those."""
    if team.size == 1:
        return weights, rows.rows
    wanted = distinct(np.concatenate([each.indices for each in weights.values()]))
    return {name: each[:, wanted] for name, each in weights.items()}, _fetched(wanted, rows.rows, rows.width, team)


def _first_rows(rows: Rows, team: Team) -> Ints:
    """The number of each rank's first row, and last the number of all rows."""
    return np.append(0, team.each(len(rows)).cumsum())


def _divided(space: Space, team: Team) -> Space:
    return replace(space, budget=max(space.budget // team.size, _SMALLEST_BUDGET))


def _find_everywhere(
    targets: csr_array, own: Ints, space: Space, k: int, first_rows: Ints, workers: Workers, team: Team
) -> Candidates:
    proposals = []
    for rank, theirs in enumerate(team.exchanged([targets] * team.size)):
        found = find(Rows.of(theirs), own if rank == team.rank else np.full(theirs.shape[0], -1), space, k, workers)
        numbered = found._replace(row=found.row + first_rows[team.rank])
        proposals.append(numbered.matrix(found.likeness, first_rows[-1]))
    return _best(team.summed(proposals), k)


def _fetched(wanted: Ints, rows: Rows, width: int, team: Team) -> Rows:
    """These sorted rows, from the ranks that hold them."""
    first_rows = _first_rows(rows, team)
    runs = (wanted[start:stop] for start, stop in pairwise(np.searchsorted(wanted, first_rows)))
    requests = [csr_array((np.ones(len(run), np.bool_), run, [0, len(run)]), shape=(1, first_rows[-1])) for run in runs]
    asked = (request.indices - first_rows[team.rank] for request in team.exchanged(requests))
    return Rows.of(vstack(team.exchanged([rows.matrix(own, width) for own in asked]), format="csr"))


def _descend(targets: Rows, found: Candidates, space: Space, workers: Workers, team: Team) -> Floats:
    """Projected gradient steps with Barzilai-Borwein lengths. Coordinate descent would take a message a weight."""
    weight, pace = np.zeros_like(found.likeness), np.ones((len(targets), 1), np.float32)
    slope, squares = team.total(fits(targets, found, weight, space, workers))
    penalty = space.ridge + space.relative_ridge * squares
    curvature = squares + penalty
    for _ in range(round(_STEPS_A_SWEEP * space.sweeps)):
        step = np.maximum(pace * slope / curvature, -weight)
        goal = weight + step
        change = slope - (team.total(fits(targets, found, goal, space, workers)[0]) - penalty * goal)
        bend = np.maximum(_sums(step * change), _TINY)
        share = np.clip(_sums(step * slope), 0, bend) / bend  # of the step, at which the loss is least
        weight, slope = weight + share * step, slope - share * change
        pace = np.minimum(_sums(step * step * curvature), 2 * bend) / bend
    return weight


def _sums(values: Array) -> Array:
    sums: Array = values.sum(axis=1, keepdims=True)
    return sums


def _best(likeness: csr_array, k: int) -> Candidates:
    found = Candidates(np.zeros((likeness.shape[0], k), np.int32), np.zeros((likeness.shape[0], k), np.float32))
    _take_best(likeness.indptr.astype(np.int64), likeness.indices.astype(np.int32), likeness.data, *found)
    return found


@kernel
def _take_best(indptr: Ints, indices: Ints, values: Floats, index: Ints, likeness: Floats) -> None:
    for row in range(len(index)):
        best = indptr[row] + np.argsort(-values[indptr[row] : indptr[row + 1]], kind="mergesort")[: index.shape[1]]
        index[row, : len(best)], likeness[row, : len(best)] = indices[best], values[best]
