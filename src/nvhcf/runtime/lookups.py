"""Questions that start from a user or an item: what is like it, who would like it, what has happened."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Floats, Ints
from nvhcf.data.columns import Side
from nvhcf.data.values import as_times
from nvhcf.runtime.conditions import matching
from nvhcf.runtime.members import Members
from nvhcf.runtime.query import Query
from nvhcf.runtime.request import Columns
from nvhcf.runtime.state import State, events_in
from nvhcf.sparse.heap import empty_lists, largest
from nvhcf.workers import serial_blas

_SCORES_A_TASK = 2**22
_VECTORS_A_BLOCK = 2048  # which stay in the cache between their two uses


def similar(state: State, side: Side, ids: Any, query: Query) -> Columns:
    members, vectors = state.members(side), state.scorer.embeddings(side).mean
    rows = members.find(ids, f"{side}s")

    def cosines(own: Ints) -> Floats:
        tile, directions = np.empty((len(own), len(vectors)), np.float32), vectors[own]
        directions *= _inverse_lengths(directions)[:, None]
        for start in range(0, len(vectors), _VECTORS_A_BLOCK):
            block = slice(start, start + _VECTORS_A_BLOCK)
            np.multiply(directions @ vectors[block].T, _inverse_lengths(vectors[block]), out=tile[:, block])
        tile.clip(-1, 1, out=tile)
        tile[np.arange(len(own)), own] = -np.inf
        return tile

    return _lists(state, members, rows, "similar_id", members, cosines, query)


def top_users(state: State, items: Any, query: Query) -> Columns:
    everyone = state.scorer.scores(state.scorer.stored(state.users.everyone()))

    def keenness(own: Ints) -> Floats:
        tile = np.empty((len(own), len(state.users.ids)), np.float32)
        for scores, item in zip(tile, own.tolist(), strict=True):
            scores[:] = everyone.of_item(item)
            if query.filter_seen:
                scores[state.seen.column(item) > 0] = -np.inf
        return tile

    return _lists(state, state.items, state.items.find(items, "items"), "user_id", state.users, keenness, query)


def stored_events(state: State, users: Any) -> pl.DataFrame:
    rows = state.users.find(users, "users")
    events = events_in(*state.events.select(rows))
    types = pl.Series([None, *state.schema.event_types], dtype=pl.String)
    return pl.DataFrame(
        {
            "user_id": state.users.ids.take(rows[events.user]),
            "item_id": state.items.ids.take(events.item),
            "weight": events.weight,
            "timestamp": as_times(events.time),
            "event": types.gather(events.kind + 1),
        }
    )


def _inverse_lengths(vectors: Floats) -> Floats:
    inverse: Floats = 1 / np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + np.float32(1e-30))
    return inverse


def _lists(
    state: State, asked: Members, rows: Ints, name: str, offered: Members, score: Callable[[Ints], Floats], query: Query
) -> Columns:
    """`score` gives some of `rows` x all of `offered`. Those of them that are listed go in the column `name`."""
    matches = matching(offered, query.where)
    blank = np.where(matches, np.float32(0), np.float32(-np.inf))
    best, scores = empty_lists(len(rows), min(query.k, int(matches.sum())))

    def rank(part: slice) -> None:
        tile = score(rows[part])
        tile += blank
        best[part], scores[part] = largest(tile, best.shape[1])

    with serial_blas():
        state.scorer.workers.over(len(rows), _SCORES_A_TASK // (len(blank) + 1) + 1, rank)
    position, slot = (filled := best >= 0).nonzero()
    return {
        f"{asked.noun}_id": asked.ids.column(rows[position]),
        name: offered.ids.column(best[filled]),
        "rank": slot + 1,
        "score": scores[filled],
    }
