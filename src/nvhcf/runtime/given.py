"""Putting a caller's own list of items in order for each user."""

from typing import Any

import numpy as np
import polars as pl

from nvhcf.data.files.frames import to_frame
from nvhcf.data.ids import IdMap, id_key, integers_if_all, unite
from nvhcf.errors import InputError
from nvhcf.runtime.arguments import ids_in, is_table
from nvhcf.runtime.conditions import matches_unknown
from nvhcf.runtime.query import Always, Query
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns, Request
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.state import State


def rerank(
    state: State, users: QueryUsers, items: Any, k: int | None, always: Always, exclude: Any, options: dict[str, Any]
) -> Columns:
    """The known items by their scores, and then the unknown ones in the order given."""
    ids = ids_in(items, "items")
    if ids.null_count():
        raise InputError(f"Item number {ids.is_null().arg_true()[0] + 1} of those to re-rank has an empty id.")
    query = Query.of(k=len(ids) or 1 if k is None else k, **{"filter_seen": False} | options)
    is_known = state.items.ids.lookup(ids) >= 0
    if is_known.all():
        return Request(state, users, query, always, ids, exclude).all_lists()

    whole = query.model_copy(update={"k": query.offset + query.k, "offset": 0})
    request = Request(state, users, whole, always, ids.filter(is_known), exclude)
    unknown = _eligible(ids.filter(~is_known), request.rules, None if is_table(exclude) else exclude)
    if state.items.ids.integers:
        unknown = integers_if_all(unknown)

    # A user may be asked for twice, so the lists are told apart by their positions in the request.
    everyone = slice(0, len(users))
    best, *rest = request.ranked(everyone)
    known = to_frame(request.frame_of(everyone, best, *rest)).with_columns(_list=np.nonzero(best >= 0)[0])
    tails = pl.DataFrame({"user_id": users.id_column(np.arange(len(users)))}).with_row_index("_list")
    tails = tails.join(unknown.to_frame("item_id"), how="cross", maintain_order="left_right")
    if exclude is not None and is_table(exclude):
        tails = _without_pairs(tails, *state.schema.read_pairs(exclude))
    lists = pl.concat([known, tails], how="diagonal_relaxed")
    lists = lists.sort("_list", maintain_order=True).with_columns(rank=pl.int_range(1, pl.len() + 1).over("_list"))
    page = lists.filter(pl.col("rank").is_between(query.offset + 1, query.offset + query.k))
    return dict(page.drop("_list").to_dict())


def _eligible(unknown: pl.Series, rules: ItemRules, exclude: Any) -> pl.Series:
    """Each once, if the rules let it through. It has no value in any column."""
    first = np.unique(IdMap(unite([unknown])).lookup(unknown), return_index=True)[1]
    unknown = unknown.gather(np.sort(first))
    keys = _keys(unknown)
    kept = ~keys.is_in(_keys([] if exclude is None else ids_in(exclude, "exclude")).implode())
    for layer in (rules.query, *rules.standing):
        kept &= matches_unknown(rules.state.items, layer.where) & ~keys.is_in(_keys(layer.exclude or []).implode())
        if layer.items is not None:
            kept &= keys.is_in(_keys(layer.items).implode())
    return unknown.filter(kept)


def _without_pairs(lists: pl.DataFrame, users: pl.Series, items: pl.Series) -> pl.DataFrame:
    denied = set(zip(_keys(users), _keys(items), strict=True))
    return lists.filter(
        [pair not in denied for pair in zip(_keys(lists["user_id"]), _keys(lists["item_id"]), strict=True)]
    )


def _keys(ids: Any) -> pl.Series:
    return pl.Series([id_key(id_) for id_ in ids], dtype=pl.String)
