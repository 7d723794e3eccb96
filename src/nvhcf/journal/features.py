"""Laying a journal's feature values over a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nvhcf.data.columns import named
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.reading import Reader
from nvhcf.data.files.frames import to_series
from nvhcf.data.ids import IdMap
from nvhcf.errors import InputError
from nvhcf.journal.records import EXISTS, Value


class Overlay(NamedTuple):
    table: pl.DataFrame
    same: list[Value]  # which the table had already
    unreadable: list[Value]


def overlay(ids: IdMap, table: pl.DataFrame, encoder: FeatureEncoder, values: Iterable[Value]) -> Overlay:
    """`table` has a row for each of `ids`, among which are those of the values. A column that it lacks is added."""
    readers = encoder.readers
    by_column = defaultdict(list)
    for value in values:
        by_column[value.name].append(value)
    by_column.pop(EXISTS, None)
    same: list[Value] = []
    unreadable: list[Value] = []
    for given, own in by_column.items():
        if (name := given if given in readers else named(readers, given)) is None:
            if not named([column.name for column in encoder.report], given):  # or else it is one to ignore
                source = np.full(len(ids), len(own))
                source[ids.lookup([value.id for value in own])] = np.arange(len(own))
                column = to_series([*(value.value for value in own), None], given).gather(source)
                table = pl.DataFrame([*table, column]) if column.count() else table
            continue
        for part, typed in _read(readers[name], name, own):
            if typed is None:
                unreadable += part
                continue
            rows = ids.lookup([value.id for value in part])
            agrees = table[name].gather(rows).eq_missing(typed)
            same += [value for value, is_same in zip(part, agrees.to_list(), strict=True) if is_same]
            source = np.arange(len(table))
            source[rows] = len(table) + np.arange(len(rows))
            table = table.with_columns(pl.concat([table[name], typed]).gather(source))
    return Overlay(table, same, unreadable)


def read_column(reader: Reader, name: str, values: Sequence[Any]) -> None:
    """Raises InputError if `overlay` could not read one of the values."""
    for alike in _by_type(values).values():
        reader.read(to_series([values[index] for index in alike], name))


def _read(reader: Reader, name: str, values: list[Value]) -> Iterator[tuple[list[Value], pl.Series | None]]:
    for alike in _by_type([value.value for value in values]).values():
        yield from _read_halves(reader, name, [values[index] for index in alike])


def _read_halves(reader: Reader, name: str, values: list[Value]) -> Iterator[tuple[list[Value], pl.Series | None]]:
    """One bad value does not cost the others their place."""
    try:
        typed = reader.read(to_series([value.value for value in values], name))
    except InputError:
        if all(value.value == values[0].value for value in values):
            yield values, None
        else:
            half = len(values) // 2
            yield from _read_halves(reader, name, values[:half])
            yield from _read_halves(reader, name, values[half:])
    else:
        yield values, typed


def _by_type(values: Sequence[Any]) -> dict[type, list[int]]:
    """A number beside text would be read as text, and so by the log's decimal mark."""
    indices = defaultdict(list)
    for index, value in enumerate(values):
        indices[type(value)].append(index)
    return indices
