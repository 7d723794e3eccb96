"""A column as it arrives to the dtype in which it is stored. The rules are fixed at fit and hold for later rows."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import polars as pl

from nvhcf.data.faults import Fault, value_error
from nvhcf.data.values import FLAG_WORDS, TIME, as_text, is_missing, parse_numbers, parse_times, unread
from nvhcf.errors import InputError

ValueType = Literal["category", "number", "date", "flag", "text", "tags", "vector"]

MAX_VECTOR_LENGTH = 4096
BRACKETED = r"""(?s)^\s*(\[[^\[\]]*\]|\[\s*["'].*["']\s*\]|\{[^{}:]*\})\s*$"""

_LIST_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]{}][^,\[\]{}]*"""
_UNTIDY = (r"^(\s|$|-?[0-9]+\.0$)", r"\s$")  # apart, so that neither has to scan a long text
_FIX = "Correct it, or set the column's type in user_types or item_types."
_DTYPES: dict[str, pl.DataType] = {
    "category": pl.String(),
    "text": pl.String(),
    "number": pl.Float64(),
    "date": TIME,
    "flag": pl.Boolean(),
    "tags": pl.List(pl.String),
}


@dataclass(frozen=True)
class Reader:
    type: ValueType
    separators: str = ""  # any of these characters divides tags
    length: int = 0  # of a vector
    decimal_comma: bool | None = None
    day_first: bool | None = None
    lenient: bool = False  # the column had a few strays at fit, such as "on request" among prices
    is_path: bool = False  # tags that are the levels of a path, and the path itself
    has_paragraphs: bool = False  # text that comes as a list

    @property
    def dtype(self) -> pl.DataType:
        return pl.Array(pl.Float32, self.length) if self.type == "vector" else _DTYPES[self.type]

    def read(self, series: pl.Series) -> pl.Series:
        if series.null_count() == len(series):
            return self.nulls(series.name, len(series))
        if self.is_path and not series.dtype.is_nested():
            levels = pl.concat_list(as_tags(series, self.separators), as_labels(series))
            return pl.select(levels.list.unique(maintain_order=True)).to_series()
        if self.has_paragraphs:
            return as_labels(as_tags(series, "").list.join(" "))
        if self.type == "tags":
            return as_tags(series, self.separators)
        if self.type == "vector":
            return self._vectors(series)
        if self.type in ("category", "text"):
            return as_labels(_single(series))
        if series.dtype == self.dtype:
            return series
        series = _single(series)
        parsed = self.parse(series)
        if not self.lenient and parsed.null_count() > series.null_count() and (bad := unread(series, parsed)).any():
            raise value_error(series, bad, f"is not a {self.type}", _FIX)
        return parsed

    def strays(self, series: pl.Series, read: pl.Series) -> Sequence[Fault]:
        """What a lenient reader took for missing."""
        if not self.lenient or self.type not in ("number", "date", "flag") or read.null_count() <= series.null_count():
            return []
        bad = unread(series := _single(series), read)
        return value_error(series, bad, f"is not a {self.type} and counts as missing", _FIX).faults if bad.any() else []

    def nulls(self, name: str, rows: int) -> pl.Series:
        return pl.Series(name, [], self.dtype).clear(rows)

    def parse(self, series: pl.Series) -> pl.Series:
        """Numbers, dates or flags, with null for what is not one."""
        if self.type == "date":
            return parse_times(series, self.day_first, strict=False)
        if self.type == "flag":
            words = as_labels(series).str.to_lowercase().to_list()
            return pl.Series(series.name, list(map(FLAG_WORDS.get, words)), pl.Boolean)
        if series.dtype == pl.Duration:
            return series.dt.total_milliseconds() / 1000
        if series.dtype == pl.Float32:  # 9.99 as it is written, not 9.98999977
            return series.cast(pl.String).cast(pl.Float64)
        return parse_numbers(series, self.decimal_comma, strict=False)

    def _vectors(self, series: pl.Series) -> pl.Series:
        if self.length > MAX_VECTOR_LENGTH:
            raise InputError(
                f"Column {series.name!r} has vectors of {self.length:,} numbers; the limit is {MAX_VECTOR_LENGTH:,}. "
                "Shorten them, or set the column's type to 'ignore'."
            )
        if series.dtype == self.dtype:
            return series
        lists = as_numbers(series)
        wrong = lists.list.len() != self.length
        if wrong.any():
            absent = (
                lists.list.len() == 0 if series.dtype.is_nested() else is_missing(series) | (as_text(series) == "[]")
            )
            if (bad := wrong & ~absent).any():
                raise value_error(series, bad, f"is not a vector of {self.length} numbers", _FIX)
            lists = pl.select(pl.when(~wrong).then(lists)).to_series()
        return lists.cast(self.dtype)


def as_labels(series: pl.Series) -> pl.Series:
    """Single values as stripped strings, with null for blanks and 17 for 17.0."""
    if series.dtype.is_float():
        series = series.fill_nan(None)
    text = as_text(series)
    return text if _is_tidy(text) else text.to_frame().select(_tidy(pl.nth(0))).to_series()


def as_tags(series: pl.Series, separators: str) -> pl.Series:
    """Lists, delimited strings or lists written out as `["a", "b"]`, as lists of labels."""
    if isinstance(series.dtype, pl.List | pl.Array):
        series = series if series.dtype == _DTYPES["tags"] else series.cast(_DTYPES["tags"])
    elif (text := as_labels(series)).str.contains(BRACKETED).any():
        series = _written_lists(text, separators)
    else:
        series = _divide(text, separators)
    return series if _is_tidy(series) else series.list.eval(_tidy(pl.element()).drop_nulls())


def as_numbers(series: pl.Series) -> pl.Series:
    """Lists of numbers, or strings like `[0.1, 0.2]` and `0.1 0.2`, as lists of floats. Other text gives null items."""
    if isinstance(series.dtype, pl.List | pl.Array):
        return series.cast(pl.List(pl.Float32), strict=False)
    items = as_text(series).str.extract_all(r"""[^\s,;|"'\[\](){}]+""")
    return items.cast(pl.List(pl.Float64), strict=False).cast(pl.List(pl.Float32))


def _single(series: pl.Series) -> pl.Series:
    """A one-to-many table gives lists even where each id has one value."""
    if series.dtype != pl.List:
        return series
    lists = series.list.drop_nulls().list.unique()
    if (several := lists.list.len() > 1).any():
        raise value_error(series, several, "has several values where one is expected", _FIX)
    return lists.list.first()


def _is_tidy(series: pl.Series) -> bool:
    """Whether strings, or lists of them, can skip `_tidy`, which costs far more than this look."""
    is_list = series.dtype != pl.String
    if len(series) == 1:  # a live request: not worth a polars query
        value = series.to_list()[0]
        labels = [] if value is None else value if is_list else [value]
        return None not in labels and not any(re.search(mark, label) for mark in _UNTIDY for label in labels)
    text = series.explode(empty_as_null=False, keep_nulls=False) if is_list else series
    return not (is_list and text.has_nulls()) and not any(text.str.contains(mark).any() for mark in _UNTIDY)


def _tidy(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars().str.replace(r"^(-?[0-9]+)\.0$", "${1}")
    return pl.when(text != "").then(text)


def _divide(text: pl.Series, separators: str) -> pl.Series:
    if len(separators) > 1:
        text = text.str.replace_many(list(separators[1:]), [separators[0]] * len(separators[1:]))
    return text.str.split(separators[:1] or "\0")


def _written_lists(text: pl.Series, separators: str) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):  # JSON is exact; Python's and SQL's lists are close to it
        return text.str.json_decode(pl.List(pl.String))
    unquoted = pl.element().str.replace("""^"(.*)"$|^'(.*)'$""", "${1}${2}").str.replace_all(r"""\\(["'\\])""", "${1}")
    items = text.str.extract_all(_LIST_ITEM).list.eval(unquoted)
    return items.zip_with(text.str.contains(BRACKETED).fill_null(False), _divide(text, separators))
