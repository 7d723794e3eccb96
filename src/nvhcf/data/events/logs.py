"""An event log's columns as checked values, before any of them is judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.columns import Role, name_key
from nvhcf.data.events.baskets import basket_ids
from nvhcf.data.events.roles import is_log_header
from nvhcf.data.files.frames import is_sparse
from nvhcf.data.files.layout import Hints, Source
from nvhcf.data.files.limits import MAX_EVENT_TYPES
from nvhcf.data.files.tables import Table, id_column, read_source
from nvhcf.data.ids import Indices, factorize
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import as_text, parse_numbers, parse_times, value_error
from nvhcf.errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RawLog:
    """The rows that name both a user and an item. Blank numbers and times are NaN."""

    user_ids: pl.Series | None
    item_ids: pl.Series
    rating: Floats | None
    amount: Floats | None
    time: Floats
    types: list[str]
    type_codes: Indices | None  # positions in `types`
    basket_ids: pl.Series | None
    kept: NDArray[np.bool_] | None  # which of the table's rows these are, if not all

    @property
    def left_out(self) -> int:
        return 0 if self.kept is None else len(self.kept) - len(self.item_ids)

    def table_row(self, row: int) -> int:
        return row if self.kept is None else int(np.flatnonzero(self.kept)[row])


def read_log(table: Table, settings: DataSettings) -> Source:
    if is_sparse(table):
        return _from_matrix(table)
    return read_source(table, log_hints(settings), "interactions")


def log_hints(settings: DataSettings) -> Hints:
    return Hints(settings.event_header, lambda row: is_log_header(row, settings), settings.encoding, integers=True)


def parse_log(source: Source, columns: Mapping[Role, str], settings: DataSettings, *, guests: bool = False) -> RawLog:
    """With `guests`, a line without a user is kept if it has a basket."""
    user_ids = id_column(source, columns["user"]) if "user" in columns else None
    item_ids = id_column(source, columns["item"])
    baskets = basket_ids(source.frame[columns["basket"]]) if "basket" in columns else None
    frame, kept = source.frame, None
    if item_ids.null_count() or (user_ids is not None and user_ids.null_count()):
        whole = item_ids.is_not_null() & (True if user_ids is None else user_ids.is_not_null())
        if guests and baskets is not None:
            whole |= item_ids.is_not_null() & baskets.is_not_null()
        baskets = None if baskets is None else baskets.filter(whole)
        # Blanked, not removed, so that messages go on naming the table's own rows.
        frame, kept = frame.select(pl.when(whole).then(pl.col(name)).alias(name) for name in frame.columns), whole
        user_ids, item_ids = None if user_ids is None else user_ids.filter(whole), item_ids.filter(whole)
    rows = None if kept is None else kept.to_numpy()

    def only_kept(values: NDArray[Any]) -> NDArray[Any]:
        return values if rows is None else values[rows]

    rating = amount = codes = None
    types: list[str] = []
    if "event" in columns:
        types, codes = _event_types(frame[columns["event"]])
        _refuse(frame[columns["event"]], codes < 0, rows, "is no event type", "event_column")
        codes = only_kept(codes)
    if "rating" in columns:
        rating = _numbers(frame[columns["rating"]], settings, "rating_column")
        _refuse(frame[columns["rating"]], np.isinf(rating), rows, "is not a rating", "rating_column")
        rating = only_kept(rating)
    if "weight" in columns:
        amount = _numbers(frame[columns["weight"]], settings, "weight_column")
        if "event" in columns and name_key(columns["weight"]) in ("quantity", "qty"):
            amount = np.where(amount == 0, np.nan, amount)  # a view has no quantity
            unusable = np.isinf(amount)
        else:
            unusable = ~np.isfinite(amount)
        _refuse(frame[columns["weight"]], unusable, rows, "is not a weight", "weight_column")
        amount = only_kept(amount)
    if "timestamp" in columns:
        time = only_kept(_seconds(frame[columns["timestamp"]], settings))
    else:
        time = np.full(len(item_ids), np.nan)
    return RawLog(user_ids, item_ids, rating, amount, time, types, codes, baskets, rows)


def _from_matrix(matrix: Any) -> Source:
    if matrix.ndim != 2:
        raise InputError(f"interactions: The matrix has the shape {matrix.shape}. Give one of users x items.")
    cells = matrix.tocoo()
    columns = {"user_id": cells.row.astype(np.int64), "item_id": cells.col.astype(np.int64), "weight": cells.data}
    return Source(pl.DataFrame(columns).filter(cells.data != 0), "sparse matrix", name="interactions")


def _event_types(column: pl.Series) -> tuple[list[str], Indices]:
    text = as_text(column)
    if len(text) > 100:  # for the few events of a live request, plain Python is quicker
        distinct, codes = factorize(text)
        types = distinct.to_list()
    else:
        values = text.to_list()
        types = sorted(set(values) - {None})
        codes = np.array([-1 if value is None else types.index(value) for value in values], np.int32)
    if len(types) > MAX_EVENT_TYPES:
        raise InputError(
            f"Column {column.name!r} has {len(types):,} event types, and the limit is {MAX_EVENT_TYPES:,}. "
            f"{_other_column('event_column')}"
        )
    return types, codes


def _numbers(column: pl.Series, settings: DataSettings, setting: str) -> Floats:
    try:
        return _floats(column if column.dtype.is_integer() else parse_numbers(column, settings.decimal_comma))
    except InputError as error:
        raise InputError(f"{error} {_other_column(setting)}") from None


def _seconds(column: pl.Series, settings: DataSettings) -> Floats:
    if (column.dtype.is_integer() or column.dtype.is_float()) and len(column):
        seconds = _floats(column)
        if np.fmin.reduce(seconds) >= 1e8 and np.fmax.reduce(seconds) < 1e11:  # epoch seconds already
            return seconds
    try:
        return np.asarray(parse_times(column, settings.day_first).to_physical().to_numpy() / 1e6)
    except InputError as error:
        raise InputError(f"{error} {_other_column('timestamp_column')}") from None


def _floats(numbers: pl.Series) -> Floats:
    """Chunk by chunk, which saves a copy of a long column."""
    return np.concatenate([np.empty(0), *(chunk.to_numpy() for chunk in numbers.get_chunks())], dtype=np.float64)


def _refuse(
    column: pl.Series, bad: NDArray[np.bool_], rows: NDArray[np.bool_] | None, problem: str, setting: str
) -> None:
    if (bad := bad if rows is None else bad & rows).any():
        raise value_error(column, pl.Series(bad), problem, f"Correct it or remove the row. {_other_column(setting)}")


def _other_column(setting: str) -> str:
    return f"If this is the wrong column, set {option(setting)} to another or to 'none'."
