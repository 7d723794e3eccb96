"""Telling ids from tables, and saying which ids are unknown."""

import warnings
from collections.abc import Mapping
from inspect import currentframe
from itertools import takewhile
from os import PathLike
from traceback import walk_stack
from typing import Any

import polars as pl
from scipy.sparse import issparse

from nvhcf.arrays import Flags
from nvhcf.data.columns import listed
from nvhcf.data.files.layout import count
from nvhcf.data.ids import as_ids
from nvhcf.errors import DataWarning, InputError


def is_table(value: Any) -> bool:
    """As opposed to an id or a list of ids."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    return isinstance(value, Mapping | PathLike | pl.LazyFrame) or hasattr(value, "columns")


def ids_in(value: Any, argument: str) -> pl.Series:
    if is_table(value):
        raise InputError(f"{argument} takes ids, such as a list or one column of a frame, not a table.")
    if issparse(value):
        raise InputError(f"{argument} takes ids, not a sparse matrix. For one row of it, give matrix[[n]].indices.")
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        raise InputError(
            f"{argument} takes ids, and {value[0]!r:.60} is not one. "
            'Where pairs are allowed, name their columns: {"user_id": [...], "item_id": [...]}.'
        )
    return as_ids(value)


def warn_of_unknown(ids: pl.Series, unknown: Flags, where: str, noun: str = "item") -> None:
    if unknown.any():
        distinct = ids.filter(unknown).unique(maintain_order=True)
        some = listed(distinct.head(50).to_list(), 5)
        warn(f"The model does not know {count(len(distinct), noun)} in {where}: {some}.")


def warn(message: str) -> None:
    """The warning points at the line that called the library."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    own = takewhile(lambda module: module.startswith("nvhcf."), modules)
    warnings.warn(message, DataWarning, stacklevel=len(list(own)) + 1)
