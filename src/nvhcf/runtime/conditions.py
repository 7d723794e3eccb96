"""The rules of a query that name stored columns. They are data: nothing in them is evaluated."""

import operator
from collections.abc import Iterator, Mapping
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
_WORDS = ("category", "text", "tags")


def matching(members: Members, where: Where | None, *, check_case: bool = True) -> Flags:
    """Which members meet every condition. The array is shared between calls, and must not be changed."""

    def evaluate() -> Flags:
        matches = np.ones(len(members.ids), np.bool_)
        for column, reader, test, values in _conditions(members, where):
            matches &= _meets(column, reader, test, values).fill_null(False).to_numpy()
            if check_case and reader.type in _WORDS and test != "contains":
                _check_case(column, _read(column.name, reader, values))
        return matches

    return members.derived(("where", repr(where), check_case), evaluate)


def matches_unknown(members: Members, where: Where | None) -> bool:
    """Whether an id of which nothing is stored meets every condition."""
    conditions = _conditions(members, where)
    return all(_meets(column.clear(1), reader, test, values).item() for column, reader, test, values in conditions)


def caps_on(items: Members, max_per: Mapping[str, int]) -> Caps:
    """An item counts towards the cap of each of its tags, and a missing value has no cap."""

    def group() -> Caps:
        rows, groups, limits = ([np.zeros(0, np.int64)] for _ in range(3))
        for name, most in max_per.items():
            column, reader = _column(items, name, "max_per")
            pairs = column.to_frame("value").with_row_index()
            if reader.type == "tags":
                pairs = pairs.explode("value", empty_as_null=False).unique()
            pairs = pairs.drop_nulls()
            values, value_of_pair = factorize(pairs["value"])
            rows.append(pairs["index"].to_numpy())
            groups.append(value_of_pair.astype(np.int64) + sum(map(len, limits)))
            limits.append(np.full(len(values), min(most, len(column))))
        return Caps.of(np.concatenate(rows), np.concatenate(groups), np.concatenate(limits), len(items.ids))

    return items.derived(("max_per", *max_per.items()), group)


def _conditions(members: Members, where: Where | None) -> Iterator[tuple[pl.Series, Reader, str, list[Any]]]:
    for name, condition in (where or {}).items():
        column, reader = _column(members, name, "where")
        for test, given in condition.items() if isinstance(condition, dict) else [("in", condition)]:
            yield column, reader, test, given if isinstance(given, list) else [given]


def _column(members: Members, name: str, option: str) -> tuple[pl.Series, Reader]:
    column, reader = members.column(name, option)
    if reader.type == "vector":
        raise InputError(f"{option}: Column {column.name!r} holds vectors, which cannot be compared. Use another.")
    return column.fill_nan(None) if reader.type == "number" else column, reader


def _meets(column: pl.Series, reader: Reader, test: str, values: list[Any]) -> pl.Series:
    if test == "contains":
        return _contains(column, reader, values)
    if test in _BOUNDS:
        return _is_within(column, reader, test, values)
    wanted = _read(column.name, reader, values)
    if reader.type == "tags":
        held = column.list.eval(pl.element().filter(pl.element().is_in(wanted.implode()))).list.n_unique()
        found = held >= (wanted.n_unique() if test == "all" else 1)
        missing = column.list.len().fill_null(0) == 0
    elif test == "all":
        raise InputError(f"where: 'all' is for tags, and column {column.name!r} has one value a row. Use 'in'.")
    else:
        found = column.is_in(wanted.implode())
        missing = column.is_null()
    found = found.fill_null(False) | (missing & (None in values))
    return ~found if test == "not" else found


def _is_within(column: pl.Series, reader: Reader, test: str, values: list[Any]) -> pl.Series:
    if reader.type in _WORDS:
        raise InputError(
            f"where: {test!r} needs numbers or dates, and column {column.name!r} is read as {reader.type}. "
            "List the values, or fit with another type for the column."
        )
    bound = _read(column.name, reader, values)
    if len(values) != 1 or not len(bound):
        raise InputError(f"where: {test!r} on column {column.name!r} takes one value, not {values!r:.60}.")
    is_within: pl.Series = _BOUNDS[test](column, bound)
    return is_within


def _contains(column: pl.Series, reader: Reader, values: list[Any]) -> pl.Series:
    """Whether the text, or one of the tags, holds any of the values, in any letter case."""
    if reader.type not in _WORDS:
        raise InputError(f"where: 'contains' needs text, and column {column.name!r} is read as {reader.type}.")
    if None in values:
        raise InputError(f"where: 'contains' on column {column.name!r} takes the text to look for.")
    parts = _folded(pl.Series([str(value) for value in values], dtype=pl.String))
    text = column.list.join("\n") if reader.type == "tags" else column
    return _folded(text).str.contains_any(parts.to_list())


def _check_case(column: pl.Series, wanted: pl.Series) -> None:
    """Refuse a value that nothing has, if a spelling of it in another case exists and was not asked for too."""
    held = (column.explode(empty_as_null=False) if column.dtype == pl.List else column).unique()
    absent = wanted.filter(~wanted.is_in(held.implode()))
    if not len(absent):
        return
    others = held.filter(~held.is_in(wanted.implode()))
    alike = others.filter(_folded(others).is_in(_folded(absent).implode())).sort()
    if len(alike):
        given = absent.filter(_folded(absent) == _folded(alike)[0])[0]
        raise InputError(
            f"where: Column {column.name!r} has no value {given!r:.60}, but it has {alike[0]!r:.60}. "
            "Letter case counts, so write it that way."
        )


def _folded(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFC").str.to_lowercase()


def _read(name: str, reader: Reader, values: list[Any]) -> pl.Series:
    """Those that are not None, by the column's own rules, so that "yes" finds a flag and 7 finds the category "7"."""
    words = [str(value).lower() if isinstance(value, bool) else str(value) for value in values if value is not None]
    text = pl.Series(name, words, pl.String)
    if reader.type in _WORDS:
        return as_labels(text).drop_nulls()
    parsed = reader.parse(text)
    if reader.type == "number":  # a point is a decimal point here, whatever the table had
        parsed = text.cast(pl.Float64, strict=False).fill_null(parsed).fill_nan(None)
    if parsed.has_nulls():
        raise InputError(
            f"where: {text.filter(parsed.is_null())[0]!r:.60} is not a {reader.type}, as column {name!r} is."
        )
    return parsed
