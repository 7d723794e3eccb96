"""Questions that start from a user or an item: what is like it, who would like it, what has happened."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Floats, Ints
from nvhcf.data.columns import Side
from nvhcf.model.conditions import matching
from nvhcf.model.members import Members
from nvhcf.model.query import Query
from nvhcf.model.request import Columns
from nvhcf.model.state import State, events_in
from nvhcf.ranking.choosing import largest
from nvhcf.workers import serial_blas

_SCORES_A_TASK = 2**22

_List = tuple[Ints, Floats]


def similar(state: State, side: Side, ids: Any, query: Query) -> Columns:
    members, vectors = state.members(side), state.scorer.embeddings(side).mean
    rows = members.require(None) if ids is None else members.find(ids, f"{side}s")
    barred = np.where(matching(members, query.where), 0, -np.inf).astype(np.float32)
    inverse_length = 1 / np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + np.float32(1e-30))

    def nearest(part: slice) -> list[_List]:
        own = rows[part]
        cosines = ((vectors[own] * inverse_length[own, None]) @ vectors.T * inverse_length).clip(-1, 1) + barred
        cosines[np.arange(len(own)), own] = -np.inf
        return [_best(row, query.k) for row in cosines]

    with serial_blas():
        parts = state.scorer.workers.over(len(rows), _SCORES_A_TASK // (len(vectors) + 1) + 1, nearest)
    return _columns(members, rows, "similar_id", members, (found for part in parts for found in part))


def audiences(state: State, items: Any, query: Query) -> Columns:
    rows = state.items.require(None) if items is None else state.items.find(items, "items")
    barred = ~matching(state.users, query.where)
    everyone = state.scorer.scores(state.scorer.stored(state.users.require(None)))

    def keenest(item: int) -> _List:
        scores = everyone.of_item(item)
        scores[barred | (state.seen.column(item) > 0) if query.filter_seen else barred] = -np.inf
        return _best(scores, query.k)

    return _columns(state.items, rows, "user_id", state.users, state.scorer.workers.map(keenest, rows.tolist()))


def stored_events(state: State, users: Any) -> pl.DataFrame:
    rows = state.users.require(None) if users is None else state.users.find(users, "users")
    events = events_in(*state.events.select(rows))
    microseconds = pl.Series(np.round(events.time * 1e6), nan_to_null=True).cast(pl.Int64, strict=False)
    types = pl.Series([None, *state.schema.event_types], dtype=pl.String)
    return pl.DataFrame(
        {
            "user_id": state.users.ids.take(rows[events.user]),
            "item_id": state.items.ids.take(events.item),
            "weight": events.weight,
            "timestamp": microseconds.cast(pl.Datetime("us")),
            "event": types.gather(events.kind + 1),
        }
    )


def _best(scores: Floats, k: int) -> _List:
    best = largest(scores, k)
    return best, scores[best]


def _columns(asked: Members, rows: Ints, name: str, offered: Members, lists: Iterable[_List]) -> Columns:
    found, scores = zip((np.zeros(0, np.int64), np.zeros(0, np.float32)), *lists, strict=True)
    lengths = list(map(len, found))
    return {
        f"{asked.noun}_id": asked.ids.column(np.repeat(rows, lengths[1:])),
        name: offered.ids.column(np.concatenate(found)),
        "rank": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        "score": np.concatenate(scores),
    }
