"""From a journal to the tables for the next training."""

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.events.logs import parse_log, read_log
from nvhcf.data.events.roles import ROLES
from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Table, Tables, blaming
from nvhcf.data.ids import IdMap, integers_if_all
from nvhcf.errors import InputError
from nvhcf.runtime.recommender import NVHCF
from nvhcf.runtime.state import newest
from nvhcf.server.journal import EVENT, SIDES, Contents, Removals
from nvhcf.server.ledger import as_log, tally
from nvhcf.server.replay import backlog, replay_removals, replay_rows

_SAME = ["user", "item", "event", "rating"]  # all that can be compared of events that the model cannot read


def export(model: NVHCF, contents: Contents, log: Table = None) -> Tables:
    """`log` and the events that it lacks, or else those that `model` lacks, and the whole feature tables.

    This changes `model`.
    """
    schema = model._state.schema
    replay_removals(model, contents.removals)
    waiting = backlog(model, contents.events)
    if log is None:
        logged, lacking = EVENT.to_frame(), waiting.pending
    else:
        logged = _without_removed(_logged(model, log), contents.removals)
        readable = logged.join(waiting.unreadable, _SAME, "anti", nulls_equal=True, maintain_order="left")
        lacking = _lacking(model, readable, pl.concat([waiting.held, waiting.pending]))
        _check_whole(model, logged, restored=len(lacking.join(waiting.held, "entry", "semi")))
    new = pl.concat([lacking, _unlogged(logged, waiting.unreadable)]).sort("entry")
    events = pl.concat([logged, new.select(EVENT.names())])
    for side, ids in zip(SIDES, (model.user_ids, model.item_ids), strict=True):
        if ids.dtype.is_integer():
            events = events.with_columns(integers_if_all(events[side]) if len(events) else pl.col(side).cast(ids.dtype))
    replay_rows(model, contents.rows)
    return Tables(as_log(schema, events), _features(model, "user"), _features(model, "item"))


def _check_whole(model: NVHCF, logged: pl.DataFrame, restored: int) -> None:
    """Events that were compacted away are only in the model and in the log that it was trained on.

    A log that is as recent as the model may be shorter: it is a moving window.
    """
    state = model._state
    is_recent = newest(logged["timestamp"].to_numpy() / 1e6) >= state.clock - 1  # never, without times
    lost = int(state.events.lengths().sum()) - len(logged) - restored
    if lost > 0 and not is_recent:
        raise InputError(
            f"The model holds {count(lost, 'event')} more than this log and the journal do, which would be lost. "
            "Give --log the log that the model was trained on, such as the last export."
        )


def _lacking(model: NVHCF, logged: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    if entries.is_empty():
        return entries
    for side in SIDES:  # only the ids that matter, spelt as the journal does
        ids = IdMap(entries[side].unique())
        rows = ids.lookup(logged[side])
        logged = logged.filter(rows >= 0).with_columns(ids.take(rows[rows >= 0]))
    both = tally(model._state, pl.concat([logged, entries.select(EVENT.names())])).so_far[len(logged) :]
    return entries.filter(entries["occurrence"].to_numpy() > both - tally(model._state, entries).so_far)


def _unlogged(logged: pl.DataFrame, unreadable: pl.DataFrame) -> pl.DataFrame:
    """The model cannot count these entries, but an earlier export may have put them in the log."""
    nth = pl.int_range(pl.len()).over(_SAME).alias("nth")
    present = logged.join(unreadable, _SAME, "semi", nulls_equal=True).with_columns(nth)
    return unreadable.with_columns(nth).join(present, [*_SAME, "nth"], "anti", nulls_equal=True).drop("nth")


def _logged(model: NVHCF, log: Table) -> pl.DataFrame:
    """A log's events as a journal would hold them."""
    schema = model._state.schema
    rules, source = schema.rules, read_log(log, schema.settings)
    spelling = schema.settings.model_copy(update={"day_first": rules.day_first, "decimal_comma": rules.decimal_comma})
    with blaming(source.name):
        raw = parse_log(source, rules.locate(source, ROLES, ("user", "item")), spelling)
    columns = {
        "user": raw.user_ids,
        "item": raw.item_ids,
        "timestamp": (raw.time * 1e6).round(),
        "event": None if raw.type_codes is None else pl.Series(raw.types, dtype=pl.String).gather(raw.type_codes),
        "weight": raw.amount,
        "rating": raw.rating,
    }
    return pl.DataFrame(columns, nan_to_null=True).cast(EVENT)


def _without_removed(events: pl.DataFrame, removals: Removals) -> pl.DataFrame:
    gone = (pl.col(side).is_in(removals.among(side, events[side].unique()).implode()) for side in SIDES)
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
