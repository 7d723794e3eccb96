"""Frames of other libraries to polars and back, without importing a library that the caller does not use."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from threading import RLock
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.errors import InputError

FrameKind = Literal["polars", "pandas", "arrow"]

_ZONE_SWITCH = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ZONE_LOCK = RLock()


def frame_kind(table: object) -> FrameKind:
    libraries: dict[str, FrameKind] = {"pandas": "pandas", "pyarrow": "arrow"}
    origins = (cls.__module__.partition(".")[0] for cls in type(table).__mro__)
    return next((libraries[origin] for origin in origins if origin in libraries), "polars")


def is_sparse(table: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(table))


def to_frame(columns: Mapping[str, NDArray[Any] | pl.Series], kind: FrameKind = "polars") -> Any:
    if kind == "pandas":
        import pandas as pd

        return pd.DataFrame({name: _to_numpy(values) for name, values in columns.items()})
    first, *rest = (
        values.alias(name) if isinstance(values, pl.Series) else pl.Series(name, values)
        for name, values in columns.items()
    )
    frame = first.to_frame().hstack(rest, in_place=True)  # quicker than the frame's constructor
    return frame.to_arrow() if kind == "arrow" else frame


@contextmanager
def any_time_zone() -> Iterator[None]:
    """polars refuses a zone such as +05:30, and in a Parquet file panics at one, unless this variable is set."""
    with _ZONE_LOCK:
        was_set = _ZONE_SWITCH in os.environ
        os.environ.setdefault(_ZONE_SWITCH, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_ZONE_SWITCH]


def in_utc(frame: pl.DataFrame) -> pl.DataFrame:
    zoned = {name: dtype for name, dtype in frame.schema.items() if isinstance(dtype, pl.Datetime) and dtype.time_zone}
    return frame.with_columns(
        frame[name].to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")) for name, dtype in zoned.items()
    )


def to_polars(table: Any) -> pl.DataFrame:
    """A frame of any library, a dict of columns, a dict that is one row, or a list of such rows."""
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, Mapping):
        if any(value is None or np.isscalar(value) for value in table.values()):
            return to_polars([table])
        return pl.DataFrame([to_series(values, str(name)) for name, values in table.items()])
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        return pl.DataFrame([to_series([row.get(name) for row in table], str(name)) for name in names])
    if frame_kind(table) == "pandas" and hasattr(table, "columns"):
        index = [name for name in table.index.names if name is not None and name not in table.columns]
        table = table.reset_index(index) if index else table
        return pl.DataFrame([to_series(values, str(name)) for name, values in table.items()])
    if hasattr(table, "__arrow_c_stream__"):
        with any_time_zone():
            return in_utc(pl.DataFrame(table))
    raise InputError(f"A {type(table).__name__} is not a table. Give a pandas, polars or Arrow frame, or a path.")


def to_series(values: Any, name: str = "") -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if frame_kind(values) == "pandas":
        if getattr(values.dtype, "tz", None) and hasattr(values, "dt"):
            values = values.dt.tz_convert("UTC")
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            return pl.Series(name, values.to_numpy(), nan_to_null=True)
        if values.dtype != object and values.dtype.kind != "c" and find_spec("pyarrow"):
            return pl.Series(name, values)
        values = values.to_numpy(dtype=object, na_value=None)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(values).alias(name)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(name, values)
    return _from_objects(name, list(values))


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Python objects of mixed types become text, where polars would turn the odd ones into nulls."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str} or types in ({float}, {bool}):
        return pl.Series(name, values)
    values = [_plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    if list in types:
        return _from_lists(name, [[value] if isinstance(value, str | int | float) else value for value in values])
    if len(types) == 1 or types <= {int, float}:
        series = pl.Series(name, values, strict=False)
        if series.dtype != pl.Object and series.null_count() == values.count(None):
            return series
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _from_lists(name: str, lists: list[Any]) -> pl.Series:
    element = _from_objects(name, [value for row in lists if row for value in row]).dtype
    if element == pl.String:
        lists = [row and [str(value) for value in row if value is not None] for row in lists]
    return pl.Series(name, lists, pl.List(element), strict=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict | list)):
        return json.dumps(value, default=str)  # polars would keep the keys of the first object only
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and value != value else value


def _to_numpy(values: NDArray[Any] | pl.Series) -> NDArray[Any]:
    return values.to_numpy(writable=True) if isinstance(values, pl.Series) else values
