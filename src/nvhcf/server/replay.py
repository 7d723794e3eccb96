"""Bringing a model, as it comes from its file, up to date with a journal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.ids import id_keys
from nvhcf.errors import InputError
from nvhcf.runtime.recommender import NVHCF
from nvhcf.server.journal import Features, Journal, Removals, Row
from nvhcf.server.ledger import as_updates, tally


@dataclass(frozen=True)
class Backlog:
    """A journal's events, as one model sees them."""

    held: pl.DataFrame
    pending: pl.DataFrame
    unreadable: pl.DataFrame  # of a type or with a rating that this model has no rule for


def backlog(model: NVHCF, events: pl.DataFrame) -> Backlog:
    held, pending, unreadable = [events.clear()], [events.clear()], [events.clear()]
    for _, alike in events.group_by("event", pl.col("rating").is_null()):
        try:
            is_held = alike["occurrence"].to_numpy() <= tally(model._state, alike).in_model
        except InputError:
            unreadable.append(alike)
        else:
            held.append(alike.filter(is_held))
            pending.append(alike.filter(~is_held))
    return Backlog(*(pl.concat(parts).sort("entry") for parts in (held, pending, unreadable)))


def replay_removals(model: NVHCF, removals: Removals) -> tuple[pl.Series, pl.Series]:
    """Returns the users and items that went.

    This comes first: all that the journal has of a removed user arrived after the removal.
    """
    users, items = removals.among("user", model.user_ids), removals.among("item", model.item_ids)
    model.remove(users, items)
    return users, items


def keep_to_removals(model: NVHCF, journal: Journal) -> tuple[int, int]:
    """For a model that is not being served. Returns how many users and items went.

    A removed user who has come back keeps what they have done since.
    """
    users, items = replay_removals(model, journal.removals())
    if len(users):
        contents, gone = journal.contents(), set(id_keys(users).cast(pl.String))
        replay_rows(model, {"user": [row for row in contents.rows["user"] if row.id in gone]})
        if len(since := backlog(model, contents.events.filter(pl.col("user").is_in(gone))).pending):
            add_events(model, since)
    return len(users), len(items)


def replay_rows(model: NVHCF, rows: Mapping[Side, list[Row]]) -> int:
    """Returns the number of rows that this model cannot read."""
    unreadable = 0
    for side, own in rows.items():
        for table in feature_tables(side, {row.id: row.features for row in own}):
            try:
                put(model, side, table)
            except InputError:
                readable = [row for row in table if _can_read(model, side, row)]
                unreadable += len(table) - len(readable)
                if readable:
                    put(model, side, readable)
    return unreadable


def add_events(model: NVHCF, events: pl.DataFrame) -> None:
    for table in as_updates(model._state.schema, events):
        model.update(table)


def put(model: NVHCF, side: Side, table: list[Features]) -> None:
    model.update(**{f"{side}_features": table})


def feature_tables(side: Side, rows: Mapping[str, Features]) -> Iterator[list[Features]]:
    """Rows with the same columns and types, because in one table a value that a row lacks would be erased."""
    tables = defaultdict(list)
    for id_, features in rows.items():
        shape = frozenset((name, type(value)) for name, value in features.items())
        tables[shape].append({f"{side}_id": id_, **features})
    yield from tables.values()


def _can_read(model: NVHCF, side: Side, row: Features) -> bool:
    with suppress(InputError):
        return bool(model._state.schema.read_features([row], side))
    return False
