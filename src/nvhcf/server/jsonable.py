"""The model's ids and values, as JSON that every client reads alike."""

import math
from typing import Any

import polars as pl

from nvhcf.data.ids import IdMap

_LARGEST_EXACT = 2**53 - 1  # JavaScript reads every number as a double, and would round a larger one


def json_ids(ids: IdMap, column: pl.Series) -> list[int | str]:
    """Each id in the type that it went in with, but for very large integers, which become text."""
    values: list[Any] = column.to_list()
    if ids.integers != column.dtype.is_integer():
        values = [ids.as_given(id_) for id_ in values]
    if ids.integers:
        values = [id_ if type(id_) is str or -_LARGEST_EXACT <= id_ <= _LARGEST_EXACT else str(id_) for id_ in values]
    return values


def json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [json_value(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_EXACT else value


def json_rows(frame: pl.DataFrame, **id_columns: IdMap) -> list[dict[str, Any]]:
    """`id_columns` names the columns that hold ids, each with the ids of its side."""
    columns = [
        json_ids(id_columns[column.name], column) if column.name in id_columns else map(json_value, column.to_list())
        for column in frame
    ]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]
