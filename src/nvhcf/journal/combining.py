"""A user's tables and a journal, as the tables for a training."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nvhcf.arrays import Array
from nvhcf.data.columns import Side
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.ids import IdMap, id_keys
from nvhcf.data.schema import Schema
from nvhcf.journal.features import overlay
from nvhcf.journal.logs import split_readable, with_times
from nvhcf.journal.matching import Matches, match, read_rows, tolerance
from nvhcf.journal.records import EVENT, EXISTS, Changes, Claim, Removals, Value

_LATEST_SHARE = 0.01
_FUTURE_SECONDS = 2 * 86_400


class CombinedEvents(NamedTuple):
    events: pl.DataFrame  # the log's and then the journal's, with the columns of `EVENT`
    added: int
    left_out: int  # rows of removed users and items
    logged: Matches
    unreadable: pl.DataFrame  # entries, which are not among the events


class CombinedFeatures(NamedTuple):
    table: pl.DataFrame  # with the ids first, as text
    has_new: bool  # whether the journal added ids
    logged: list[Value]
    unreadable: list[Value]


def combine_events(schema: Schema, log: pl.DataFrame, changes: Changes, claims: Sequence[Claim]) -> CombinedEvents:
    """`log` has the columns of `EVENT`, and `changes` is the whole journal."""
    kept = _without_removed(log, changes.removals)
    if changes.merges:
        kept = kept.with_columns(pl.col("user").replace(changes.merges))
    entries, unreadable = split_readable(schema, with_times(changes.events))
    rivals, _ = split_readable(schema, kept.join(entries, ["user", "item"], "semi", maintain_order="left"))
    logged = match(schema, entries, read_rows(schema, rivals), claims)
    lacking = entries.filter(~pl.col("position").is_in(logged.positions)).select(EVENT.names())
    return CombinedEvents(pl.concat([kept, lacking]), len(lacking), len(log) - len(kept), logged, unreadable)


def combine_features(
    side: Side, table: pl.DataFrame, encoder: FeatureEncoder, changes: Changes, values: Sequence[Value]
) -> CombinedFeatures:
    """`table` has the ids and then the columns as `encoder` types them. `values` override it."""
    key = table.columns[0]
    table = table.with_columns(id_keys(table[key].cast(pl.String)))
    table = table.filter(~pl.col(key).is_in(list(changes.removals.among(side, table[key]))))
    values = [value for value in values if value.side == side]
    named = pl.Series(key, list(dict.fromkeys(value.id for value in values)), pl.String)
    new = named.filter(IdMap(table[key]).lookup(named) < 0)
    table = pl.concat([table, new.to_frame()], how="diagonal")

    laid = overlay(IdMap(table[key]), table, encoder, values)
    new_ids = set(new)
    logged = [value for value in laid.same + [v for v in values if v.name == EXISTS] if value.id not in new_ids]
    merged = _merge_profiles(laid.table, changes.merges) if side == "user" else laid.table
    return CombinedFeatures(merged, bool(new_ids), logged, laid.unreadable)


def count_lost(held: Array, combined: pl.DataFrame) -> int:
    """By how many events some tables fall short of a model, whose events have the times `held`.

    Tables that have the model's latest events may be shorter, as a moving window is. Rows dated in the future say
    nothing about where a log ends.
    """
    shortfall = len(held) - combined["user"].count()
    if shortfall <= 0:
        return 0
    times = combined.drop_nulls("user")["timestamp"].to_numpy() / 1e6
    future = time.time() + _FUTURE_SECONDS
    held, times = held[held < future], times[times < future]
    if not len(held):
        return shortfall
    start = np.quantile(held, 1 - _LATEST_SHARE, method="lower")
    return shortfall if _count_since(times, start) < _count_since(held, start) else 0


def _count_since(times: Array, start: float) -> int:
    near = times[times + tolerance(0) >= start].astype(np.int64).tolist()
    return sum(second + tolerance(second) >= start for second in near)


def _without_removed(log: pl.DataFrame, removals: Removals) -> pl.DataFrame:
    """An item that was listed again keeps the rows that are later than its removal."""
    users = removals.among("user", log["user"].unique())
    items = removals.among("item", log["item"].unique())
    until = {item: removal.received * 1e6 if removal.relisted else np.inf for item, removal in items.items()}
    is_removed = pl.col("user").is_in(list(users)).fill_null(False)
    if until:
        end = pl.col("item").replace_strict(until, default=None, return_dtype=pl.Float64)
        is_removed |= (pl.col("timestamp").fill_null(0) <= end).fill_null(False)
    return log.filter(~is_removed)


def _merge_profiles(table: pl.DataFrame, merges: Mapping[str, str]) -> pl.DataFrame:
    """An account keeps its own values, and takes a visitor's where it has none."""
    key = table.columns[0]
    visitors = table.filter(pl.col(key).is_in(list(merges)))
    if visitors.is_empty():
        return table
    order = visitors[key].replace_strict({user: n for n, user in enumerate(merges)}).arg_sort()
    visitors = visitors[order].with_columns(pl.col(key).replace(merges))
    is_account = pl.col(key).is_in(visitors[key].implode())
    accounts = pl.concat([table.filter(is_account), visitors]).group_by(key, maintain_order=True)
    others = table.filter(~is_account, ~pl.col(key).is_in(list(merges)))
    return pl.concat([others, accounts.agg(pl.all().drop_nulls().first())])
