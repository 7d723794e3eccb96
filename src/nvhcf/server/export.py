"""From a journal to the tables for the next training, and dropping what a model has taken over."""

import warnings
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.ids import IdMap, integers_if_all
from nvhcf.data.logs import parse_log, read_log
from nvhcf.data.roles import ROLES
from nvhcf.data.tables import Table, blaming
from nvhcf.errors import DataWarning, InputError
from nvhcf.model.recommender import NVHCF
from nvhcf.server.journal import EVENT, SIDES, Contents, Journal, Row
from nvhcf.server.ledger import as_log, tally
from nvhcf.server.replay import backlog, feature_tables, replay_removals, replay_rows


class Tables(NamedTuple):
    events: pl.DataFrame
    users: pl.DataFrame | None
    items: pl.DataFrame | None


def export(model: NVHCF, contents: Contents, log: Table = None) -> Tables:
    """`log` and the events that it lacks, or else those that `model` lacks, and the whole feature tables.

    This changes `model`.
    """
    schema = model._state.schema
    replay_removals(model, contents)
    waiting = backlog(model, contents.events)
    if log is None:
        logged, lacking = EVENT.to_frame(), waiting.pending
    else:
        logged = _without_removed(_logged(model, log), contents)
        lacking = _lacking(model, logged, pl.concat([waiting.held, waiting.pending]))
    events = pl.concat([logged, pl.concat([lacking, waiting.unreadable]).sort("entry").select(EVENT.names())])
    for side, ids in zip(SIDES, (model.user_ids, model.item_ids), strict=True):
        if ids.dtype.is_integer():
            events = events.with_columns(integers_if_all(events[side]) if len(events) else pl.col(side).cast(ids.dtype))
    replay_rows(model, contents)
    return Tables(as_log(schema, events), _features(model, "user"), _features(model, "item"))


def compact(model: NVHCF, journal: Journal, before: datetime | None = None) -> tuple[int, int]:
    """Drop what `model` holds, and all that arrived `before`. Returns the numbers of events and rows dropped."""
    contents = journal.contents()
    replay_removals(model, contents)  # what it holds of a removed user never counts, so it stands in for nothing
    cutoff = float("-inf") if before is None else before.replace(tzinfo=before.tzinfo or UTC).timestamp()
    old = contents.events.filter(pl.col("received") < cutoff)
    entries = pl.concat([backlog(model, contents.events).held, old])["entry"].unique()
    rows = []
    for side in SIDES:
        held = _held_rows(model, side, contents.rows[side])
        rows += [(side, row) for row in contents.rows[side] if row.received < cutoff or row.id in held]
    journal.drop(entries, rows)
    return len(entries), len(rows)


def _lacking(model: NVHCF, logged: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    if entries.is_empty():
        return entries
    for side in SIDES:  # only the ids that matter, spelt as the journal does
        ids = IdMap(entries[side].unique())
        rows = ids.lookup(logged[side])
        logged = logged.filter(rows >= 0).with_columns(ids.take(rows[rows >= 0]))
    both = tally(model._state, pl.concat([logged, entries.select(EVENT.names())])).so_far[len(logged) :]
    return entries.filter(entries["occurrence"].to_numpy() > both - tally(model._state, entries).so_far)


def _logged(model: NVHCF, log: Table) -> pl.DataFrame:
    """A log's events as a journal would hold them."""
    schema = model._state.schema
    rules, source = schema.rules, read_log(log, schema.settings)
    spelling = schema.settings.model_copy(update={"day_first": rules.day_first, "decimal_comma": rules.decimal_comma})
    with blaming(source.name):
        raw = parse_log(source, rules.locate(source, ROLES, ("user", "item")), spelling)
    if len(raw.item_ids) < (trained_on := model.data_report.events):
        message = f"{source.name} has {len(raw.item_ids):,} events, but the model was trained on {trained_on:,}."
        warnings.warn(message, DataWarning, stacklevel=2)
    columns = {
        "user": raw.user_ids,
        "item": raw.item_ids,
        "timestamp": (raw.time * 1e6).round(),
        "event": None if raw.type_codes is None else pl.Series(raw.types, dtype=pl.String).gather(raw.type_codes),
        "weight": raw.amount,
        "rating": raw.rating,
    }
    return pl.DataFrame(columns, nan_to_null=True).cast(EVENT)


def _without_removed(events: pl.DataFrame, contents: Contents) -> pl.DataFrame:
    gone = (pl.col(side).is_in(contents.removed(side, events[side].unique()).implode()) for side in SIDES)
    return events.filter(~pl.any_horizontal(gone))


def _features(model: NVHCF, side: Side) -> pl.DataFrame | None:
    schema = model._state.schema
    table = model._state.members(side).table()
    if table.width == 1:
        return None
    # Settings that ignore a column, or that name the id column, must still find it.
    ignored = {name: None for name, kind in getattr(schema.settings, f"{side}_types").items() if kind == "ignore"}
    key = getattr(schema.settings, f"{side}_key") or table.columns[0]
    return table.rename({table.columns[0]: key}).with_columns(**ignored)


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
