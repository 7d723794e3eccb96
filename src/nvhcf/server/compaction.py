"""Dropping from a journal what a model has taken over."""

from datetime import UTC, datetime

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.errors import InputError
from nvhcf.runtime.recommender import NVHCF
from nvhcf.server.journal import SIDES, Journal, Row
from nvhcf.server.replay import backlog, feature_tables, replay_removals


def compact(model: NVHCF, journal: Journal, before: datetime | None = None) -> tuple[int, int]:
    """Drop what `model` holds, and all that arrived `before`. Returns the numbers of events and rows dropped.

    What a model file has of a removed user never counts, so all that they have done since coming back stays.
    """
    contents = journal.contents()
    events, removals = contents.events, contents.removals
    replay_removals(model, removals)
    cutoff = float("-inf") if before is None else before.replace(tzinfo=before.tzinfo or UTC).timestamp()
    returned = removals.among("user", events["user"].unique())
    old = events.filter(pl.col("received") < cutoff, ~pl.col("user").is_in(returned.implode()))
    entries = pl.concat([backlog(model, events).held, old])["entry"].unique()
    rows = []
    for side in SIDES:
        own = contents.rows[side]
        early = pl.Series([row.id for row in own if row.received < cutoff], dtype=pl.String)
        spare = _held_rows(model, side, own) | (set(early) - set(removals.among(side, early)))
        rows += [(side, row) for row in own if row.id in spare]
    journal.drop(entries, rows)
    return len(entries), len(rows)


def _held_rows(model: NVHCF, side: Side, rows: list[Row]) -> set[str]:
    """The ids of the rows whose values are all in the model."""
    state = model._state
    members = state.members(side)
    stored = members.features()
    held: set[str] = set()
    for table in feature_tables(side, {row.id: row.features for row in rows}):
        try:
            given = state.schema.read_features(table, side)
        except InputError:
            continue
        if not table[0].keys() - {f"{side}_id"} <= set(stored.columns):  # a value that this model has no place for
            continue
        line = members.ids.lookup(given.ids)
        agrees = pl.Series(line >= 0)
        for column in given.table.drop(given.absent):
            agrees &= column.eq_missing(stored[column.name].gather(line.clip(0)))
        held.update(given.ids.filter(agrees).cast(pl.String))
    return held
