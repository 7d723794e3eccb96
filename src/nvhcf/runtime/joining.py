"""One model file from the shares of a team. The users of each rank follow those of the rank before.

The leader writes the file, and takes each array from one rank at a time, so that no rank ever holds the whole.
"""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Arrays, under, within
from nvhcf.data.dataset import Dataset
from nvhcf.data.share import Share
from nvhcf.errors import InputError
from nvhcf.models.hybrid.scorer import TABLES_OF_USERS
from nvhcf.runtime.archive import Deferred, in_file_order, write_archive
from nvhcf.runtime.repeats import RepeatRates
from nvhcf.runtime.state import State
from nvhcf.runtime.storage import packed
from nvhcf.sparse.rows import Rows
from nvhcf.team import Team

_FRAMES = ("user.ids.parquet", "user.table.parquet")
_DENSE = ("evidence.at_fit.users", "evidence.user_weight", *(f"scorer.tables.{name}" for name in TABLES_OF_USERS))
_A_ROW_A_USER = (
    *("events", "seen", "evidence.recent", "evidence.likes.rows", "evidence.user_features.rows"),
    *("scorer.links.likes", "scorer.links.features", "scorer.links.peers"),
)
_A_COLUMN_A_USER = ("evidence.likes.columns", "evidence.user_features.columns")
_COUNTS = ("users", "events", "liked_pairs", "seen_pairs")


def as_team(share: Share, team: Team) -> Dataset:
    """The share's data with the counts of the whole in its report, once it is sure that the shares make a whole."""
    data, report = share.data, share.data.report
    if (team.each(share.layout) != share.layout).any():
        raise InputError("The ranks have read different data. Give each machine the same files and the same packages.")
    if not team.each(report.liked_pairs).all():
        raise InputError(f"There are too few users with a like to share among {team.size} ranks. Start fewer.")
    totals = team.total([getattr(report, name) for name in _COUNTS]).tolist()
    return replace(data, report=replace(report, **dict(zip(_COUNTS, totals, strict=True))))


def save_together(share: State, path: Path, team: Team) -> None:
    arrays = packed(_with_totals(share, team))
    pieces = _own_pieces(arrays, len(share.users.ids), team)
    whole: dict[str, Array | Deferred] = dict(arrays)
    for name, piece in pieces.items():
        shape = int(team.total(len(piece))), *piece.shape[1:]
        whole[name] = Deferred(piece.dtype, shape, partial(team.at_leader, piece))
    if team.leads:
        write_archive(path, whole | {name: _one_frame(list(team.at_leader(arrays[name]))) for name in _FRAMES})
        return
    for name in _FRAMES:
        team.to_leader(arrays[name])
    for name in in_file_order(whole):
        if name in pieces:
            team.to_leader(pieces[name])


def _with_totals(share: State, team: Team) -> State:
    whole = replace(share, clock=float(np.fmax.reduce(team.each(share.clock))))
    kinds = np.arange(-1, len(share.schema.event_types))
    whole.kinds = set(kinds[team.total([int(kind in share.kinds) for kind in kinds]) > 0].tolist())
    whole.repeat_rates = RepeatRates(team.total(share.repeat_rates.counts))
    return whole


def _own_pieces(arrays: Arrays, n_users: int, team: Team) -> Arrays:
    """This rank's stretch of each array that has something of every user."""
    counts = team.each(n_users)
    first_user = np.int32(counts[: team.rank].sum())
    matrices = {name: own for name in _A_ROW_A_USER if (own := within(name, arrays))}
    for name in _A_COLUMN_A_USER:
        indptr, index, value = Rows.restored(within(name, arrays)).select()
        own_columns = csr_array((value, index + first_user, indptr), shape=(len(indptr) - 1, counts.sum()))
        matrices[name] = Rows.of(team.own_rows_of_sum(own_columns)).stored()

    pieces = {name: arrays[name] for name in _DENSE}
    for name, matrix in matrices.items():
        before = team.each(len(matrix["index"]))[: team.rank].sum()
        pieces |= under(name, matrix | {end: matrix[end] + before for end in ("start", "stop")})
    return pieces


def _one_frame(parts: list[Array]) -> Array:
    """They stay compressed, but for a few rows at a time."""
    frames, joined = [pl.scan_parquet(part.tobytes()) for part in parts], io.BytesIO()
    pl.concat(frames, how="vertical_relaxed").sink_parquet(joined)
    return np.frombuffer(joined.getvalue(), np.uint8)
