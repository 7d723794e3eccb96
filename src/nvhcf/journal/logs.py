"""Between events as a journal holds them and the rows of a user's log."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from nvhcf.data.columns import Role, named
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.events.roles import LOG_ROLES
from nvhcf.data.events.types import UNTYPED
from nvhcf.data.files.tables import Table, blaming
from nvhcf.data.ids import id_keys
from nvhcf.data.schema import Schema
from nvhcf.errors import InputError
from nvhcf.journal.records import EVENT, SIDES

EVENT_ID = "event_id"


def with_times(entries: pl.DataFrame) -> pl.DataFrame:
    """An event that was sent without a time happened when it was received."""
    received = (entries["received"] * 1e6).cast(pl.Int64)
    return (
        entries.with_columns(entries["timestamp"].fill_null(received)) if entries["timestamp"].has_nulls() else entries
    )


def as_log(schema: Schema, events: pl.DataFrame, names: Mapping[Role, str] | None = None) -> pl.DataFrame:
    """Events as more rows of a model's log: without blanks that it refuses, and under its column names or `names`."""
    rules = schema.rules
    columns = {}
    for role in LOG_ROLES:
        column = events[role]
        name = rules.columns.get(role, "basket_id" if role == "basket" else role)
        if not has_column(schema, role):
            # Times would change how a log without them is learned from, so they stay in the journal.
            is_unusable = name is None or role == "timestamp" or name in rules.columns.values()
            if is_unusable or column.null_count() == len(column):
                continue
        if role == "timestamp":
            column = column.cast(pl.Datetime("us"))
        elif role == "event" and column.has_nulls():
            column = column.fill_null(_ordinary_type(schema))
        elif role == "weight" and column.has_nulls():
            column = column.fill_null(rules.weight_scale)
        columns[names[role] if names else str(name)] = column
    return pl.DataFrame(columns)


def from_log(schema: Schema, log: Table) -> pl.DataFrame:
    """A log's rows as a journal would hold them. A guest's line, which has a basket, has no user."""
    rules = schema.rules
    source = schema.read_log(log)
    with blaming(source):
        roles = rules.locate(source, LOG_ROLES, SIDES)
        roles = {role: name for role, name in roles.items() if role in SIDES or source.frame[name].count()}
        source = rules.cleaning.apply(source, roles) if rules.cleaning else source
        if "event" in roles:
            types = source.frame[roles["event"]].cast(pl.String).fill_null(UNTYPED)
            source = replace(source, frame=source.frame.with_columns(types))
        raw = rules.parse(source, roles, guests=True)
    event_ids = None
    if name := named(source.frame.columns, EVENT_ID):
        event_ids = source.frame[name] if raw.kept is None else source.frame[name].filter(raw.kept)
    columns = {
        "user": None if raw.user_ids is None else as_keys(raw.user_ids),
        "item": as_keys(raw.item_ids),
        "timestamp": (raw.time * 1e6).round(),
        "event": None if raw.type_codes is None else pl.Series(raw.types, dtype=pl.String).gather(raw.type_codes),
        "weight": raw.amount,
        "rating": raw.rating,
        "basket": None if raw.basket_ids is None else as_keys(raw.basket_ids),
        "event_id": None if event_ids is None else as_keys(event_ids),
    }
    return pl.DataFrame(columns, nan_to_null=True).cast(EVENT)


def weigh(schema: Schema, events: pl.DataFrame) -> EventLog:
    """Every event's weight, time and kind, whatever its ids. Raises InputError if the schema has no rule for one."""
    anyone = pl.repeat("1", len(events), eager=True)
    return schema.read_events(as_log(schema, events.with_columns(anyone.alias("user"), anyone.alias("item"))))


def split_readable(schema: Schema, events: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events that a model can read, and the others, such as those of a type that it has no weight for."""
    if events.is_empty() or _can_read(schema, events):
        return events, events.clear()
    is_readable = np.zeros(len(events), np.bool_)
    for alike in events.with_row_index().partition_by("event", "rating"):
        with suppress(InputError):
            weigh(schema, alike.head(1))
            is_readable[list(_find_readable(schema, alike))] = True
    return events.filter(is_readable), events.filter(~is_readable)


def as_keys(ids: pl.Series) -> pl.Series:
    """Ids of any type, as a journal spells them."""
    return id_keys(ids).cast(pl.String) if ids.dtype.is_integer() else id_keys(ids.cast(pl.String).replace("", None))


def has_column(schema: Schema, role: Role) -> bool:
    return bool(schema.rules.columns.get(role))


def _can_read(schema: Schema, events: pl.DataFrame) -> bool:
    with suppress(InputError):
        schema.read_events(as_log(schema, events))
        return True
    return False


def _find_readable(schema: Schema, events: pl.DataFrame) -> Iterator[int]:
    if _can_read(schema, events):
        yield from events["index"]
    elif half := len(events) // 2:
        yield from _find_readable(schema, events[:half])
        yield from _find_readable(schema, events[half:])


def _ordinary_type(schema: Schema) -> str:
    """What stands in for no type: none if the log has such events, or else the first of the typical weight."""
    rules = schema.rules
    if rules.has_untyped or not has_column(schema, "event"):
        return UNTYPED
    return min(rules.event_weights, key=lambda name: abs(rules.event_weights[name] - rules.event_scale))
