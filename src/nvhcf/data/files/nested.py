"""Objects and lists within a table, as plain columns named by their dotted paths."""

import ast
import json
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nvhcf.data.files.frames import to_series
from nvhcf.data.files.layout import Source

MOST_FIELDS = 100  # of one object that become columns
_WRITTEN = r"""^\s*((\[\s*)?\{\s*(\}|u?"[^"]*"\s*:|u?'[^']*'\s*:)|\[\s*\[\s*['"])"""
_EMPTY = r"^\s*(\[\s*\])?\s*$"


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """An object gives columns named like `size.width`, and a list of objects a list for each of their fields."""
    if not any(map(_holds_objects, frame.dtypes)):
        return frame
    columns = {field.name: field for column in frame for field in _struct_fields(column)}
    return flattened(pl.DataFrame(list(columns.values())))


def exploded(source: Source, name: str) -> Source:
    """A row for each element of the list `name`, and of the other fields of the same list of objects."""
    frame = source.frame
    lengths = frame[name].list.len()
    parent = name.rpartition(".")[0]
    siblings = [
        column.name
        for column in frame
        if parent
        and column.name.startswith(f"{parent}.")
        and column.dtype == pl.List
        and column.list.len().equals(lengths)
    ]
    rows = np.arange(len(frame)).repeat(lengths.fill_null(1).clip(1).to_numpy())
    return replace(source.taken(rows), frame=frame.explode(siblings or [name], empty_as_null=True, keep_nulls=True))


def decoded(frame: pl.DataFrame, skipped: Collection[str] = (), known: Collection[str] | None = None) -> pl.DataFrame:
    """As `flattened`, but also for objects that are written out in cells, and however many keys they have.

    Only an object's commonest keys become columns, or those that are `known`. The others share one of `key=value` tags.
    """
    wanted = [column.name for column in frame if column.name not in skipped and _needs_decoding(column)]
    if not wanted:
        return flattened(frame)
    groups = [_decode(column, known) if column.name in wanted else [column] for column in frame]
    return flattened(pl.DataFrame(list({column.name: column for group in groups for column in group}.values())))


def count_fields(dtype: Any) -> int:
    if isinstance(dtype, pl.Struct):
        return sum(count_fields(field.dtype) for field in dtype.fields)
    return count_fields(dtype.inner) if isinstance(dtype, pl.List) else 1


def _holds_objects(dtype: pl.DataType) -> bool:
    return isinstance(dtype.inner if isinstance(dtype, pl.List) else dtype, pl.Struct)


def _struct_fields(column: pl.Series) -> list[pl.Series]:
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        fields = column.struct.unnest().get_columns()
    elif isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
        fields = [column.list.eval(pl.element().struct[own.name]).alias(own.name) for own in dtype.inner.fields]
    else:
        return [column]
    return [field.alias(f"{column.name}.{field.name}") for field in fields]


def _needs_decoding(column: pl.Series) -> bool:
    dtype = column.dtype
    if isinstance(dtype, pl.List):
        return dtype.inner == pl.Struct or dtype.inner == pl.List(pl.String)
    if dtype != pl.String:
        return count_fields(dtype) > MOST_FIELDS
    first = (column.drop_nulls() if column.has_nulls() else column).head(20).to_list()
    if not any(text.lstrip().startswith(("{", "[")) for text in first if text):
        return False
    filled = column.filter(~column.str.contains(_EMPTY))
    return filled.str.contains(_WRITTEN).sum() >= max(0.9 * len(filled), 1)


def _decode(column: pl.Series, known: Collection[str] | None) -> list[pl.Series]:
    cells = [_paths(_parsed(cell), column.name) for cell in column.to_list()]
    uses = Counter(path for cell in cells for path in cell)
    ranked = sorted(uses, key=lambda path: (-uses[path], path))
    other = f"{column.name}.other"
    common = [path for path in ranked if path in known] if known and other in known else ranked[:MOST_FIELDS]
    columns = [to_series([cell.get(path) for cell in cells], path) for path in common]
    if rare := set(ranked) - set(common):
        start = len(column.name) + 1
        tags = [[f"{path[start:]}={value}" for path, value in cell.items() if path in rare] for cell in cells]
        columns.append(pl.Series(other, tags, pl.List(pl.String)))
    return columns


def _parsed(cell: Any) -> Any:
    """JSON, or what Python prints."""
    if not isinstance(cell, str):
        return cell
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell if cell.strip() else None


def _paths(value: Any, path: str) -> dict[str, Any]:
    """The plain values within `value`. A list has a list under each path."""
    paths: dict[str, Any] = {}
    if isinstance(value, dict):
        for key, inner in value.items():
            paths |= _paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for element in value:
            for own, inner in _paths(_as_property(element), path).items():
                paths.setdefault(own, []).extend(inner if isinstance(inner, list) else [inner])
    elif value is not None:
        paths[path] = value
    return paths


def _as_property(element: Any) -> Any:
    """`{"name": "Colour", "value": "red"}` is `{"Colour": "red"}`."""
    if isinstance(element, dict) and set(element) in ({"name", "value"}, {"key", "value"}):
        return {element.get("name", element.get("key")): element["value"]}
    return element
