"""The rules of a query that name stored columns. They are data: nothing in them is evaluated."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Flags
from nvhcf.data.features.reading import Reader, as_labels
from nvhcf.data.ids import factorize
from nvhcf.errors import InputError
from nvhcf.ranking.choosing import Caps
from nvhcf.runtime.members import Members
from nvhcf.runtime.query import Where

_BOUNDS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def matching(members: Members, where: Where | None) -> Flags:
    """Which members meet every condition."""
    matches = np.ones(len(members.ids), np.bool_)
    for name, condition in (where or {}).items():
        column, reader = _column(members, name, "where")
        for test, given in condition.items() if isinstance(condition, dict) else [("in", condition)]:
            values = given if isinstance(given, list) else [given]
            matches &= _meets(column, reader, test, values).fill_null(False).to_numpy()
    return matches


def caps_on(items: Members, max_per: Mapping[str, int] | None) -> Caps:
    """An item counts towards the cap of each of its tags, and a missing value has no cap."""
    rows, groups, limits = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for name, most in (max_per or {}).items():
        column, reader = _column(items, name, "max_per")
        pairs = column.to_frame("value").with_row_index()
        if reader.type == "tags":
            pairs = pairs.explode("value", empty_as_null=False).unique()
        pairs = pairs.drop_nulls()
        values, group = factorize(pairs["value"])
        rows.append(pairs["index"].to_numpy())
        groups.append(group.astype(np.int64) + sum(map(len, limits)))
        limits.append(np.full(len(values), min(most, len(column))))
    return Caps.of(np.concatenate(rows), np.concatenate(groups), np.concatenate(limits), len(items.ids))


def _column(members: Members, name: str, option: str) -> tuple[pl.Series, Reader]:
    column, reader = members.column(name, option)
    if reader.type == "vector":
        raise InputError(f"{option}: Column {column.name!r} holds vectors, which cannot be compared. Use another.")
    return column.fill_nan(None) if reader.type == "number" else column, reader


def _meets(column: pl.Series, reader: Reader, test: str, values: list[Any]) -> pl.Series:
    wanted = _read(column.name, reader, [value for value in values if value is not None])
    if test in _BOUNDS:
        if reader.type not in ("number", "date", "flag"):
            raise InputError(
                f"where: {test!r} needs numbers or dates, and column {column.name!r} is read as {reader.type}. "
                "List the values, or fit with another type for the column."
            )
        if len(values) != 1 or not len(wanted):
            raise InputError(f"where: {test!r} on column {column.name!r} takes one value, not {values!r:.60}.")
        bounded: pl.Series = _BOUNDS[test](column, wanted)
        return bounded
    if reader.type != "tags":
        if test == "all":
            raise InputError(f"where: 'all' is for tags, and column {column.name!r} has one value a row. Use 'in'.")
        found, missing = column.is_in(wanted.implode()), column.is_null()
    else:
        held = column.list.eval(pl.element().filter(pl.element().is_in(wanted.implode()))).list.n_unique()
        found, missing = held >= (wanted.n_unique() if test == "all" else 1), column.list.len().fill_null(0) == 0
    found = found.fill_null(False) | (missing & (None in values))
    return ~found if test == "not" else found


def _read(name: str, reader: Reader, values: list[Any]) -> pl.Series:
    """By the column's own rules, so that "yes" finds a flag and 7 finds the category "7"."""
    text = pl.Series(
        name, [str(value).lower() if isinstance(value, bool) else str(value) for value in values], pl.String
    )
    if reader.type in ("category", "text", "tags"):
        return as_labels(text).drop_nulls()
    parsed = reader.parse(text)
    if reader.type == "number":  # a point is a decimal point here, whatever the table had
        parsed = text.cast(pl.Float64, strict=False).fill_null(parsed).fill_nan(None)
    if parsed.has_nulls():
        raise InputError(
            f"where: {text.filter(parsed.is_null())[0]!r:.60} is not a {reader.type}, as column {name!r} is."
        )
    return parsed
