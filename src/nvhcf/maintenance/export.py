"""From a journal to tables that `train` takes."""

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Table, Tables
from nvhcf.data.ids import integers_if_all
from nvhcf.data.schema import Schema
from nvhcf.errors import InputError
from nvhcf.journal.combining import combine_events, combine_features, count_lost
from nvhcf.journal.logs import EVENT_ID, as_log, from_log, with_times
from nvhcf.journal.reader import JournalReader
from nvhcf.journal.records import EVENT, LOGGED, SIDES, Changes
from nvhcf.runtime.recommender import NVHCF
from nvhcf.runtime.replay import Follower, select_overriding
from nvhcf.runtime.view import ModelView

_SAME = ["user", "item", "event", "rating"]  # all that can be compared of events that the model cannot read


def export(model: NVHCF, journal: JournalReader, log: Table = None, users: Table = None, items: Table = None) -> Tables:
    """`log` and the events that it lacks, or else those that the model's own log lacks, and whole feature tables.

    A feature value is the journal's, or else that of `users` and `items`, or else the model's. This changes `model`.
    """
    view = ModelView(model)
    follower = Follower(view, journal)
    changes = journal.changes()
    has_ids = False
    if log is None:
        is_logged = pl.col("logged") & (view.position_in(journal.id) is not None)
        events = with_times(changes.events.filter(~is_logged, ~pl.col("position").is_in(follower.held.positions)))
    else:
        logged = from_log(view.schema, log)
        has_ids = bool(logged["event_id"].count())
        combined = combine_events(view.schema, logged, changes, journal.claims())
        if lost := count_lost(view.events().time, combined.events):
            raise InputError(
                f"The model holds {count(lost, 'event')} more than this log and the journal do, which would be lost. "
                "Give --log the log that the model was trained on, such as the last export."
            )
        events = pl.concat([combined.events, _not_among(combined.events, combined.unreadable).select(EVENT.names())])

    for side in SIDES:
        events = events.with_columns(typed_like(view, side, events[side]))
    table = as_log(view.schema, events)
    if has_ids:
        table = table.with_columns(events[EVENT_ID])
    return Tables(
        table, _features(view, journal, changes, "user", users), _features(view, journal, changes, "item", items)
    )


def with_ignored(schema: Schema, side: Side, table: pl.DataFrame) -> pl.DataFrame:
    """Settings that ignore a column must still find it."""
    types = getattr(schema.settings, f"{side}_types")
    return table.with_columns(**{name: None for name, type_ in types.items() if type_ == "ignore"})


def _not_among(events: pl.DataFrame, unreadable: pl.DataFrame) -> pl.DataFrame:
    """The model cannot match these entries, but an earlier export may have put them in the log."""
    nth = pl.int_range(pl.len()).over(_SAME).alias("nth")
    present = events.join(unreadable, _SAME, "semi", nulls_equal=True).with_columns(nth)
    return unreadable.with_columns(nth).join(present, [*_SAME, "nth"], "anti", nulls_equal=True, maintain_order="left")


def _features(
    view: ModelView, journal: JournalReader, changes: Changes, side: Side, given: Table
) -> pl.DataFrame | None:
    if given is not None:
        view.model.update(**{f"{side}_features": given})
    members = view.members(side)
    if not members.encoder.readers:
        return None
    values = [value for value in select_overriding(view, journal, changes.values) if value.source != LOGGED]
    table = combine_features(side, members.table(), members.encoder, changes, values).table
    key = getattr(view.schema.settings, f"{side}_key") or table.columns[0]
    ids = typed_like(view, side, table.to_series()).alias(key)
    return with_ignored(view.schema, side, pl.DataFrame([ids, *table[:, 1:]]))


def typed_like(view: ModelView, side: Side, ids: pl.Series) -> pl.Series:
    """A journal's ids as integers, if the model's are and they all can be."""
    if not view.members(side).ids.integers:
        return ids
    return integers_if_all(ids) if len(ids) else ids.cast(pl.Int64)
