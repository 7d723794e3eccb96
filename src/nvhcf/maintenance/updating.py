"""The tables of `nvhcf update`, as entries of a journal."""

import json
from copy import copy

import numpy as np
import polars as pl

from nvhcf.data.files.tables import Table
from nvhcf.data.ids import id_keys
from nvhcf.journal.logs import from_log, has_column
from nvhcf.journal.records import EVENT, SIDES, UPDATED, Features
from nvhcf.runtime.members import Members
from nvhcf.runtime.recording import Recorder
from nvhcf.runtime.view import ModelView


def read_events(view: ModelView, interactions: Table) -> pl.DataFrame:
    """Raises InputError for whatever `update` would refuse."""
    if interactions is None or not len(view.schema.read_events(interactions)):
        return EVENT.to_frame()
    return from_log(view.schema, interactions).drop_nulls("user")


def record_tables(recorder: Recorder, events: pl.DataFrame, users: Table, items: Table) -> None:
    """A removed id stays out, since a table may be older than the removal."""
    removals = recorder.journal.removals()
    if users or items:
        trial = ModelView(copy(recorder.view.model).update(None, users, items))
        for side in SIDES:
            changes = _find_changes(recorder.view.members(side), trial.members(side))
            removed = removals.among(side, list(changes))
            if rows := {id_: row for id_, row in changes.items() if id_ not in removed or removed[id_].relisted}:
                recorder.put(side, rows, UPDATED)
    events = events.filter(~pl.col("user").is_in(list(removals.among("user", events["user"].unique()))))
    if len(events):
        recorder.add_events(_with_clock(recorder.view, events))


def _with_clock(view: ModelView, events: pl.DataFrame) -> pl.DataFrame:
    """As in the library, events without any times follow the model's latest."""
    if events["timestamp"].count() or not has_column(view.schema, "timestamp"):
        return events
    latest = np.fmax.reduce(view.events().time, initial=np.nan)
    return events if np.isnan(latest) else events.with_columns(timestamp=pl.lit(round((latest + 1) * 1e6), pl.Int64))


def _find_changes(old: Members, new: Members) -> dict[str, Features]:
    """Only these are journalled, as a value there overrides the user's tables until they agree with it."""
    rows = old.ids.lookup(new.ids.series)
    stored = old.rows(rows)
    ids = id_keys(new.ids.series).cast(pl.String)
    changes: dict[str, Features] = {id_: {} for id_ in ids.filter(rows < 0)}
    for column in new.features():
        differs = column.ne_missing(stored[column.name]) if column.name in stored.columns else column.is_not_null()
        values = json.loads(column.filter(differs).to_frame().write_json())
        for id_, value in zip(ids.filter(differs), values, strict=True):
            changes.setdefault(id_, {}).update(value)
    return changes
