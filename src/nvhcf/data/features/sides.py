"""All that describes the users, or the items, of a log: the caller's tables, and the log's own columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from nvhcf.data.columns import SIDES, Role, Side, likely, listed, named
from nvhcf.data.events.fitting import FittedLog
from nvhcf.data.features.catalogue import KeyedTable, keyed_tables, read_sources
from nvhcf.data.features.log_columns import describes, describing_columns, fold_columns
from nvhcf.data.files.layout import Source
from nvhcf.data.files.tables import Table, blaming, id_column
from nvhcf.data.ids import IdMap, spelt_once
from nvhcf.data.settings import DataSettings

_FEWEST_ROWS = 20
_MOSTLY_ONE = 1.1  # values an id


def own_tables(log: FittedLog, given: Table, side: Side, settings: DataSettings) -> list[KeyedTable]:
    """The caller's tables. A copy of the log among them gives only the columns that the log lacks."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return []
    keys = [log.columns[side]]
    sources = [_without_events(source, log, side) for source in read_sources(given, side, settings, keys)]
    kept = [source for source in sources if source is not None]
    types = getattr(settings, f"{side}_types")
    return keyed_tables(kept, side, settings, keys, types, spelt_once(log.ids[side].distinct)) if kept else []


def log_columns(log: FittedLog, tables: dict[Side, list[KeyedTable]], settings: DataSettings) -> dict[Side, list[str]]:
    in_tables = {side: [name for table in tables[side] for name in table.frame.columns] for side in SIDES}
    with blaming(log.source):
        return describing_columns(log.source.frame, log.columns, settings, in_tables)


def log_table(log: FittedLog, names: list[str], side: Side) -> list[KeyedTable]:
    if not names:
        return []
    time = log.raw.time
    if log.raw.kept is not None:
        time = np.full(len(log.raw.kept), np.nan)
        time[log.raw.kept] = log.raw.time
    ids = id_column(log.source, log.columns[side])
    ids = ids if log.raw.kept is None else ids.set(pl.Series(~log.raw.kept), None)
    return [fold_columns(log.source, ids, names, time, side)]


def _without_events(source: Source, log: FittedLog, side: Side) -> Source | None:
    """A table that holds the log's events would tell a model of those that an evaluation holds out."""
    frame = source.frame
    keys: dict[Role, str] = {}
    for role, name in log.columns.items():
        if found := named(frame.columns, name) or next(iter(likely(tuple(frame.columns), role)), None):
            keys[role] = found
    if side in keys and not all(own in keys for own in SIDES):
        return _without_logged_columns(source, keys[side], log)
    if side not in keys or not _repeats_the_log(source, keys, log, side):
        return source
    names = [name for name in describes(frame, side, keys) if not named(log.source.frame.columns, name)]
    if not names:
        log.source.notes.append(f"left out {source.name} as a table of {side}s, as it repeats the log")
        return None
    folded = fold_columns(source, id_column(source, keys[side]), names, np.full(len(frame), np.nan), side)
    note = f"it repeats the log, so all but {listed(names)} is left out"
    return replace(source, frame=folded.frame.insert_column(0, folded.ids), notes=[*source.notes, note])


def _without_logged_columns(source: Source, key: str, log: FittedLog) -> Source | None:
    """Without the log's columns in which an id has several values, such as the titles of all that a user has bought."""
    frame = source.frame.filter(pl.col(key).is_not_null())
    shared = [name for name in frame.columns if name != key and named(log.source.frame.columns, name)]
    ids = frame[key].n_unique() if shared else 0
    repeated = [name for name in shared if len(frame.select(key, name).drop_nulls().unique()) > _MOSTLY_ONE * ids]
    if not repeated:
        return source
    log.source.notes.append(f"left out {listed(repeated)} of {source.name}, which repeats the log")
    return replace(source, frame=source.frame.drop(repeated)) if len(repeated) < frame.width - 1 else None


def _repeats_the_log(source: Source, keys: dict[Role, str], log: FittedLog, side: Side) -> bool:
    """Whether the table has half of the log's pairs, or is a part of it. Tags that users gave items are neither."""
    frame = source.frame
    if len(frame) < _FEWEST_ROWS or any(frame[keys[own]].dtype.is_nested() for own in SIDES):
        return False
    given = pl.DataFrame({own: IdMap(log.ids[own].distinct).lookup(frame[keys[own]]) for own in SIDES}).unique()
    logged = pl.DataFrame({own: log.ids[own].codes for own in SIDES}).unique()
    shared = len(logged.join(given, SIDES, "semi"))
    is_like_the_log = side == "user" or all(named(log.source.frame.columns, name) for name in frame.columns)
    return 2 * shared >= len(logged) or (is_like_the_log and 2 * shared >= len(given))
