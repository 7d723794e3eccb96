"""Which column of a feature table holds the ids, and whether they are those of the log."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nvhcf.arrays import distinct
from nvhcf.data.columns import Side, likely, listed, missing_column, name_key, named
from nvhcf.data.files.layout import Source, count
from nvhcf.data.ids import IdMap, integers_if_all
from nvhcf.data.settings import DataSettings, option
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf.data.features.catalogue import KeyedTable

_BARE_IDS = ("id", "key")
_FEW_MATCHES = 0.25
_NEARLY_ALL = 0.9
_FEWEST_IDS = 10  # fewer can say nothing of chance


def named_keys(columns: Sequence[str], side: Side, known: Sequence[str]) -> list[str]:
    for name in (*known, f"{side}_id"):
        if column := name if name in columns else named(columns, name):
            return [column]
    return [*likely(tuple(columns), side), *(column for column in columns if name_key(column) in _BARE_IDS)]


def key_column(source: Source, side: Side, known: Sequence[str], chosen: str | None, logged: pl.Series | None) -> str:
    """By name, unless another column plainly holds the log's ids."""
    frame = source.frame
    if chosen and (column := named(frame.columns, chosen)):
        return column
    keys = named_keys(frame.columns, side, known)
    if logged is not None:
        log = IdMap(logged)
        matches = {key: _matches(frame[key], log) for key in keys}
        best = max(matches.values(), default=0)
        keys = [key for key in keys if matches[key] >= _NEARLY_ALL * best]
        if best < _NEARLY_ALL * min(len(logged), len(frame)):
            least = max(best / _NEARLY_ALL + 1, len(logged) / 2)
            better = [column.name for column in frame if column.name not in keys and _matches(column, log) >= least]
            # Integers can match by chance, so they overrule no name.
            are_numbers = integers_if_all(logged).dtype.is_integer()
            if better and not are_numbers:
                keys = better
            elif len(logged) >= _FEWEST_IDS and keys:
                keys += [name for name in better if frame[name].n_unique() >= frame[keys[0]].n_unique() * _NEARLY_ALL]
    if not keys:
        raise missing_column(f"column of {side} ids", frame.columns, f"{side}_key", f"{side}_header")
    if len(keys) > 1:
        raise InputError(f"Each of {listed(keys)} could hold the {side} ids. Set {option(f'{side}_key')}.")
    return keys[0]


def _matches(column: pl.Series, log: IdMap) -> int:
    try:
        rows = log.lookup(column.drop_nulls().unique())
    except (InputError, pl.exceptions.InvalidOperationError):  # it holds no ids
        return 0
    return int(np.count_nonzero(rows >= 0))


def count_matches(
    tables: Sequence["KeyedTable"], side: Side, logged: pl.Series, settings: DataSettings, cautions: list[str]
) -> list[int]:
    """How many of the log's ids each table describes. None is an error, as are no more than chance would give."""
    log = IdMap(logged)
    found = [rows[rows >= 0] for rows in (log.lookup(table.ids) for table in tables)]
    described = len(distinct(np.concatenate(found))) if found else 0
    fix = f"Check that both spell ids alike, or name another column with {option(f'{side}_key')}."
    for table, rows in zip(tables, found, strict=True):
        if table.from_log:
            continue
        if table.source.frame.is_empty():
            raise InputError(f"{table.source.name}: It has no rows. Export it again, or leave it out.")
        if not len(rows):
            raise InputError(
                f"{table.source.name}: None of the ids in column {table.key!r} ({listed(table.ids.head(3).to_list())}) "
                f"is in the log, whose {side}s are like {listed(logged.head(3).to_list())}. {fix}"
            )
        only = f"{table.source.name}: Only {len(rows):,} of the log's {count(len(logged), side)} match"
        if getattr(settings, f"{side}_key") is None and _is_by_chance(len(rows), table.ids, logged):
            raise InputError(
                f"{only} column {table.key!r}, as two unrelated numberings would by chance. "
                f"Set {option(f'{side}_key')} to the column that holds the log's ids; naming this one accepts it."
            )
        if described < _FEW_MATCHES * len(logged) or len(rows) < _FEW_MATCHES * min(len(logged), len(table.ids)):
            cautions.append(f"{only}. {fix}")
    return [len(rows) for rows in found]


def _is_by_chance(matches: int, ids: pl.Series, logged: pl.Series) -> bool:
    """Whether two sets of integers mostly miss each other, and meet no more often than random ones in their ranges."""
    ids, logged = integers_if_all(ids), integers_if_all(logged)
    fewer = min(len(ids), len(logged))
    if not (ids.dtype.is_integer() and logged.dtype.is_integer()) or fewer < _FEWEST_IDS or 2 * matches >= fewer:
        return False
    first, second = ids.cast(pl.Float64).to_numpy(), logged.cast(pl.Float64).to_numpy()
    low, high = max(first.min(), second.min()), min(first.max(), second.max())
    inside = [np.count_nonzero((low <= values) & (values <= high)) for values in (first, second)]
    return bool(matches <= 2 * inside[0] * inside[1] / (high - low + 1) + 3)
