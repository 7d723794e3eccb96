"""Raw ids to row numbers and back.

An id is an integer or a text. `17`, `"17"` and `"17.0"` are one id, and so are the two Unicode spellings of `é`;
any other difference makes another id, so `"007"` is not `"7"`.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.faults import value_error
from nvhcf.data.files.frames import to_series
from nvhcf.errors import InputError

Indices = NDArray[np.int32]

INTEGER = r"0|-?[1-9][0-9]{0,19}"
NULL_WORDS = ["NULL", "null", "\\N", "nan", "NaN", "None", "undefined"]  # as programs write a missing value
_WHOLE = rf"^({INTEGER})(?:\.0+)?$"
_match_whole = re.compile(_WHOLE).fullmatch
_MANY = 200_000
_FEW = 256  # up to here a Python loop is quicker than the set-up of a vectorised call


class IdMap:
    """The ids of one side, in the order of their rows in the model.

    A column has one type, so `series` turns to text when a text id joins integers. `integers` remembers that they
    were integers, and `column` and `as_given` hand them back as such.
    """

    def __init__(self, series: pl.Series, integers: bool = False) -> None:
        self.integers = integers or series.dtype.is_integer()
        self._series = integers_if_all(series) if integers else series
        self._positions: dict[Any, int] | None = None
        self._sorted = series.clear()  # the keys of the first rows, which are searched and not in `_positions`
        self._values: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self._series)

    @property
    def series(self) -> pl.Series:
        if self._series.n_chunks() > 1:  # of many ids, only those that came later are copied
            first = self._series.chunk_lengths()[0] if len(self) >= _MANY else 0
            later = self._series[first:].rechunk()
            self._series = self._series[:first].append(later) if first else later
        return self._series

    def copy(self) -> "IdMap":
        return IdMap(self.series, self.integers)

    def only(self, keep: NDArray[np.bool_]) -> "IdMap":
        return IdMap(self.series.filter(keep), self.integers)

    def typed_like(self, other: "IdMap") -> "IdMap":
        """The same ids, handed back as integers or as text as those of `other` are."""
        return IdMap(self.series if other.integers else self.series.cast(pl.String), other.integers)

    def to_frame(self) -> pl.DataFrame:
        """For storing. A second column marks text that holds integers."""
        frame = self.series.to_frame()
        return frame.with_columns(integers=True) if self._is_mixed else frame

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> "IdMap":
        return cls(frame.to_series(), "integers" in frame.columns)

    def as_given(self, id_: int | str) -> int | str:
        """Any spelling of an id, known or not, in the type that ids of its kind went in with."""
        match = _match_whole(str(id_)) if self.integers else None
        return int(match[1]) if match else str(id_)

    def take(self, indices: NDArray[np.integer[Any]] | Sequence[int]) -> pl.Series:
        return self.series[np.asarray(indices, dtype=np.uint32)]

    def column(self, indices: NDArray[np.integer[Any]]) -> NDArray[Any] | pl.Series:
        """`take` for a column of a result, in whichever form is quickest to make.

        Integers come back as integers, unless this very column holds a text id as well.
        """
        if self._is_mixed:
            return integers_if_all(self.take(indices))
        if self._values is None and self._series.dtype.is_integer() and self.series.n_chunks() == 1:
            self._values = self.series.to_numpy()
        return self.take(indices) if self._values is None else self._values[indices]

    def lookup(self, ids: Any) -> Indices:
        """The row of each id, or -1 for an unknown one."""
        if isinstance(ids, list | tuple) and len(ids) <= _FEW and all(type(id_) in (int, str) for id_ in ids):
            return self._find(ids)
        series = as_ids(ids)
        if len(series) <= _FEW:
            return self._find(series.to_list())
        distinct, codes = factorize(series)
        return self._find([*distinct.to_list(), None])[codes]

    def add(self, ids: Any) -> Indices:
        """The row of each id. Unknown ids get new rows, in sorted order."""
        series = as_ids(ids)
        if series.null_count():
            raise InputError(f"Id number {series.is_null().arg_true()[0] + 1} is empty. Give every row an id.")
        rows = self.lookup(series)
        if (unknown := rows < 0).any():
            unseen = series.filter(unknown)
            new = unite([self._series.clear(), unseen])
            if new.dtype != self._series.dtype:
                common = pl.Int64 if new.dtype.is_integer() and _fits(self._series, pl.Int64) else pl.String
                self._series, self._positions, new = self._series.cast(common), None, new.cast(common)
            self._index().update(zip(id_keys(new).to_list(), range(len(self), len(self) + len(new)), strict=True))
            self._series, self._values = self._series.clone().append(new), None
            rows[unknown] = self.lookup(unseen)
        return rows

    @property
    def _is_mixed(self) -> bool:
        return self.integers and self._series.dtype == pl.String

    def _index(self) -> dict[Any, int]:
        if self._positions is None:
            keys = id_keys(self._series)
            count = _sorted_length(keys) if len(keys) >= _MANY else 0
            self._sorted = keys[:count].rechunk()
            self._positions = dict(zip(keys[count:].to_list(), range(count, len(keys)), strict=True))
        return self._positions

    def _find(self, ids: Sequence[int | str | None]) -> Indices:
        position = self._index().get
        whole = str if self._series.dtype == pl.String else int

        def respelt(id_: int | str | None) -> int | str | None:
            if isinstance(id_, str):
                match = _match_whole(id_)
                return whole(match[1]) if match else unicodedata.normalize("NFC", id_) if whole is str else None
            return None if id_ is None else whole(id_)

        rows = np.array(
            [position(respelt(id_), -1) if (row := position(id_)) is None else row for id_ in ids], np.int32
        )
        if len(self._sorted):
            keys = pl.Series([respelt(id_) for id_ in ids], dtype=self._sorted.dtype, strict=False)
            places = self._sorted.search_sorted(keys).to_numpy().clip(max=len(self._sorted) - 1)
            rows = np.where(self._sorted[places].eq_missing(keys), places.astype(np.int32), rows)
        return rows


def as_ids(values: Any) -> pl.Series:
    """One id, or a list, array or Series of them, as integers or text. An empty id becomes null."""
    if isinstance(values, pl.Series):
        ids = values
    else:
        single = values is None or isinstance(values, str | bytes | int | float | np.generic | UUID)
        ids = to_series([values] if single else values, "id")
    if ids.dtype.is_integer():
        return ids if ids.dtype != pl.Int128 else ids.cast(_first_fit(ids, pl.Int64, pl.UInt64))
    if ids.dtype.is_float():
        return _from_floats(ids.fill_nan(None))
    if ids.dtype != pl.String:
        if ids.dtype.is_nested() or ids.dtype in (pl.Boolean, pl.Object, pl.Duration):
            raise InputError(f"{ids.name!r} holds {ids.dtype}, not ids. Give one integer or text for each id.")
        if ids.dtype == pl.Binary:
            return _from_bytes(ids)
        ids = integers_if_all(ids.cast(pl.String)) if ids.dtype.is_decimal() else ids.cast(pl.String)
    return ids.replace("", None) if ids.dtype == pl.String and (ids == "").any() else ids


def id_key(id_: int | str) -> str:
    """The one text that all spellings of an id share."""
    match = _match_whole(text := str(id_))
    return match[1] if match else unicodedata.normalize("NFC", text)


def integers_if_all(ids: pl.Series) -> pl.Series:
    """Text ids as Int64, if every one of them is an integer."""
    if ids.dtype != pl.String or not all(_match_whole(id_) for id_ in ids.head(8).to_list() if id_):
        return ids
    integers = ids.str.extract(_WHOLE).cast(pl.Int64, strict=False)
    return integers if integers.null_count() == ids.null_count() else ids


def written_ids(ids: pl.Series) -> pl.Series:
    """Ids from a format without types. Among integers, NULL and its like are empty cells; among text, they are ids."""
    if ids.dtype != pl.String or not all(_match_whole(id_) or id_ in NULL_WORDS for id_ in ids.head(8) if id_):
        return ids
    integers = integers_if_all(ids.replace(NULL_WORDS, None))
    return integers if integers.dtype.is_integer() and (integers.count() or not ids.count()) else ids


def unite(columns: Sequence[pl.Series]) -> pl.Series:
    """The distinct ids of several columns, sorted, in the first column's type if they all fit it."""
    dtype = columns[0].dtype
    if dtype.is_integer():
        columns = [integers_if_all(column) for column in columns]
        for candidate in (dtype, pl.Int64):
            if all(column.dtype.is_integer() and _fits(column, candidate) for column in columns):
                return pl.concat([column.cast(candidate) for column in columns]).unique().sort()
    return spelt_once(pl.concat([column.cast(pl.String) for column in columns]).unique().sort())


def spelt_once(spellings: pl.Series) -> pl.Series:
    """Of sorted, distinct spellings, one for each id: the plain one if it is among them."""
    keys = id_keys(spellings)
    if keys.equals(spellings):
        return spellings
    ranked = pl.DataFrame({"key": keys, "id": spellings}).sort(pl.col("key") != pl.col("id"), "id")
    return ranked.unique("key", keep="first")["id"].alias(spellings.name).sort()


def factorize(column: pl.Series) -> tuple[pl.Series, Indices]:
    """The distinct values, sorted, and each row's position among them: -1 for a null."""
    if column.dtype.is_integer() and len(column) and not column.null_count():
        values = column.to_numpy()
        if values.min() >= 0 and (top := int(values.max())) < 4 * len(values):  # small enough for a look-up table
            present = np.zeros(top + 1, dtype=np.bool_)
            present[values] = True
            positions = present.cumsum(dtype=np.int32) - np.int32(1)
            return pl.Series(column.name, np.flatnonzero(present)).cast(column.dtype), positions.take(values)
    if len(column) >= _MANY and not column.null_count():
        from nvhcf.data.hashing import number_by_hash  # numba is slow to import

        if numbered := number_by_hash(column):
            return numbered
    distinct = column.drop_nulls().unique().sort()
    codes = column.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32), default=-1, return_dtype=pl.Int32)
    return distinct, codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def id_keys(ids: pl.Series) -> pl.Series:
    """`id_key` for a column. Integers stay as they are."""
    if ids.dtype != pl.String or ((text := ids.str.join().item()).isascii() and ".0" not in text):
        return ids
    return ids.str.normalize("NFC").str.replace(rf"^({INTEGER})\.0+$", "${1}")


def _sorted_length(keys: pl.Series) -> int:
    """How many of the first keys are in order."""
    falls = (keys[1:] < keys[:-1]).arg_true()
    return int(falls[0]) + 1 if len(falls) else len(keys)


def _fits(integers: pl.Series, dtype: Any) -> bool:
    return integers.cast(dtype, strict=False).null_count() == integers.null_count()


def _first_fit(integers: pl.Series, *dtypes: Any) -> Any:
    return next((dtype for dtype in dtypes if _fits(integers, dtype)), pl.String)


def _from_floats(numbers: pl.Series) -> pl.Series:
    exact_below = 2**53 if numbers.dtype == pl.Float64 else 2**24
    if (rounded := numbers.abs() >= exact_below).any():
        raise value_error(numbers, rounded, "is an id that a float has rounded", "Load the column as integers or text.")
    return numbers.cast(pl.Int64) if (numbers == numbers.floor()).all() else numbers.cast(pl.String)


def _from_bytes(ids: pl.Series) -> pl.Series:
    try:
        return as_ids(ids.cast(pl.String))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{ids.name!r} holds bytes that are not text. Give the ids as text, such as hex.") from error
