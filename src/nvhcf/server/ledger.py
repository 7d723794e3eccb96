"""Which of a journal's events a model already holds.

Events are alike if they share user, item, type, verdict (like, seen or dislike) and, where the model's log has times,
the second. The journal notes of each event its occurrence: that it was the nth of its kind, counting those in the
model. A model with n such events holds it. This asks nothing of the log, neither ids nor times, and no pair ever ends
up with more events than the server or the training has seen.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from nvhcf.arrays import Ints
from nvhcf.data.columns import Role
from nvhcf.data.events.roles import ROLES
from nvhcf.data.events.types import UNTYPED
from nvhcf.data.ids import IdMap, Indices, factorize
from nvhcf.data.schema import Schema
from nvhcf.runtime.state import State, events_in


class Tally(NamedTuple):
    """For each of some events, how many like it there are."""

    in_model: Ints
    so_far: Ints  # among these events, up to and with this one

    @property
    def occurrences(self) -> Ints:
        return self.in_model + self.so_far


def tally(state: State, events: pl.DataFrame) -> Tally:
    """Raises InputError if the model cannot read the events."""
    log = state.schema.read_events(as_log(state.schema, events))
    assert log.user_ids is not None
    new = log.indexed(_rows(state.users.ids, log.user_ids), _rows(state.items.ids, log.item_ids))
    known = np.unique(new.user[new.user >= 0])
    old = events_in(*state.events.select(known))
    old = old[np.isin(old.item, new.item)]

    kind, time = np.concatenate([old.kind, new.kind]), np.concatenate([old.time, new.time])
    keys = np.stack(
        [
            np.concatenate([known[old.user], new.user]),
            np.concatenate([old.item, new.item]),
            np.where(kind < 0, _ordinary_kind(state.schema), kind),
            np.sign(np.concatenate([old.weight, new.weight])),
            np.where(np.isnan(time) | (not _has(state.schema, "timestamp")), np.inf, np.floor(time)),
        ]
    )
    order = np.lexsort(keys)  # stable, so that among alike events the model's come first
    is_first = np.append(True, (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0))
    group, position = np.empty_like(order), np.empty_like(order)
    group[order] = is_first.cumsum() - 1
    position[order] = np.arange(len(order)) - np.flatnonzero(is_first)[group[order]]
    in_model = np.bincount(group[: len(old)], minlength=len(order))[group[len(old) :]]
    return Tally(in_model, position[len(old) :] + 1 - in_model)


def as_log(schema: Schema, events: pl.DataFrame) -> pl.DataFrame:
    """Journal events as more rows of the model's log: under its column names, and without blanks that it refuses."""
    rules, columns = schema.rules, {}
    for role in ROLES:
        column, name = events[role], rules.columns.get(role, role)
        if not _has(schema, role):
            # Times would change how a log without them is learned from, so they stay in the journal.
            unusable = name is None or role == "timestamp" or name in rules.columns.values()
            if unusable or column.null_count() == len(column):
                continue
        if role == "timestamp":
            column = column.cast(pl.Datetime("us"))
        elif role == "event" and column.has_nulls():
            column = column.fill_null([*schema.event_types, UNTYPED][_ordinary_kind(schema)])
        elif role == "weight" and column.has_nulls():
            column = column.fill_null(rules.weight_scale)
        columns[str(name)] = column
    return pl.DataFrame(columns)


def as_updates(schema: Schema, events: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Tables for `update`. Where the log has no types, an event without one is not given one by its neighbours."""
    untyped = events["event"].is_null()
    if _has(schema, "event") or untyped.all() or not untyped.any():
        yield as_log(schema, events)
    else:
        yield from (as_log(schema, events.filter(part)) for part in (untyped, ~untyped))


def _rows(known: IdMap, ids: pl.Series) -> Indices:
    """Each unknown id gets a negative number of its own."""
    rows = known.lookup(ids)
    if (unknown := rows < 0).sum() > 1:
        rows[unknown] -= factorize(ids.filter(unknown))[1]
    return rows


def _has(schema: Schema, role: Role) -> bool:
    return bool(schema.rules.columns.get(role))


def _ordinary_kind(schema: Schema) -> int:
    """The event type that stands in for none: the first that weighs as much as the log's typical event."""
    if schema.rules.has_untyped or not _has(schema, "event"):
        return -1
    gaps = [abs(weight - schema.rules.event_scale) for weight in schema.rules.event_weights.values()]
    return gaps.index(min(gaps))
