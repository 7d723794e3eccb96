"""An event log's columns as checked values, before any of them is judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.columns import Role, likely, name_key, named, usual
from nvhcf.data.events.baskets import basket_ids
from nvhcf.data.events.roles import is_log_header
from nvhcf.data.faults import BadValues, read_each, value_error
from nvhcf.data.files.frames import is_sparse
from nvhcf.data.files.layout import Hints, Source
from nvhcf.data.files.limits import MAX_EVENT_TYPES
from nvhcf.data.files.nested import decoded, exploded, flattened
from nvhcf.data.files.tables import Table, id_column, read_source
from nvhcf.data.ids import Indices, factorize
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import FLAG_WORDS, as_text, parse_numbers, parse_times
from nvhcf.errors import InputError

Floats = NDArray[np.float64]

_UNRATED = r"(?i)^(unrated|not rated|no rating|nr)$"


@dataclass(frozen=True)
class RawLog:
    """The rows that name an item, and a user or a basket. Blank numbers and times are NaN."""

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


def read_log(table: Table, settings: DataSettings, item_column: str | None = None) -> Source:
    """With a row for each item. `item_column` is the name that the items had at fit."""
    if is_sparse(table):
        return _from_matrix(table)
    hints = Hints(settings.event_header, lambda row: is_log_header(row, settings), settings.encoding, integers=True)
    source = _with_whole_dates(read_source(table, hints, "interactions"))
    return _unnested(
        source, item_column or settings.item_column, or_likely=bool(item_column or not settings.item_column)
    )


def _with_whole_dates(source: Source) -> Source:
    """Columns of the year, the month and the day give one of dates, which may then be found to be the time."""
    frame = source.frame
    parts = [name for part in ("year", "month", "day") if (name := named(frame.columns, part))]
    if (
        len(parts) < 3
        or usual(tuple(frame.columns), "timestamp")
        or any(frame[name].dtype.is_nested() for name in parts)
    ):
        return source
    dates = pl.concat_str(parts, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return replace(source, frame=frame.with_columns(dates.alias("-".join(parts))))


def _unnested(source: Source, wanted: str | None, or_likely: bool) -> Source:
    def item_columns(names: Sequence[str]) -> Sequence[str]:
        own = named(names, wanted) if wanted else None
        return [own] if own else likely(tuple(names), "item") if or_likely else []

    frame = flattened(source.frame)
    if not item_columns(frame.columns):
        frame = decoded(frame)
    source = source if frame is source.frame else replace(source, frame=frame)
    lists = [name for name, dtype in frame.schema.items() if dtype == pl.List]
    if not lists or not (in_lists := item_columns(lists)):
        return source
    flat = item_columns([name for name in frame.columns if name not in lists])
    if not flat:
        return exploded(source, in_lists[0])
    if (frame[flat[0]].is_not_null() & frame[in_lists[0]].is_not_null()).any():
        return source
    # An event about one item names it, and an order lists its own.
    source = exploded(source, in_lists[0])
    return replace(source, frame=source.frame.with_columns(pl.coalesce(flat[0], in_lists[0])).drop(in_lists[0]))


def parse_log(
    source: Source, columns: Mapping[Role, str], settings: DataSettings, *, guests: bool = False, quantity: bool = False
) -> RawLog:
    """With `guests`, a line without a user is kept if it has a basket. A `quantity` weight counts pieces."""
    user_ids = id_column(source, columns["user"]) if "user" in columns else None
    item_ids = id_column(source, columns["item"])
    baskets = basket_ids(source.frame[columns["basket"]]) if "basket" in columns else None
    given = {role: source.frame[name] for role, name in columns.items()}
    kept = None
    if item_ids.has_nulls() or (user_ids is not None and user_ids.has_nulls()):
        has_user = True if user_ids is None else user_ids.is_not_null()
        whole = item_ids.is_not_null() & (
            baskets.is_not_null() | has_user if guests and baskets is not None else has_user
        )
        kept = whole.to_numpy()
        given = {role: column.filter(whole) for role, column in given.items()}
        user_ids = None if user_ids is None else user_ids.filter(whole)
        item_ids = item_ids.filter(whole)
        baskets = None if baskets is None else baskets.filter(whole)

    counts_pieces = quantity or name_key(columns.get("weight", "")) in ("quantity", "qty")
    readers: dict[Role, Callable[[pl.Series], Any]] = {
        "event": _event_types,
        "rating": lambda column: _ratings(column, settings),
        "weight": lambda column: _amounts(column, settings, may_be_blank=counts_pieces and "event" in columns),
        "timestamp": lambda column: _seconds(column, settings),
    }

    def read(role: Role) -> Any:
        try:
            return readers[role](given[role]) if role in given else None
        except BadValues as error:
            fault = error.faults[0]
            row = fault.row if kept is None else int(np.flatnonzero(kept)[fault.row])
            raise BadValues([fault._replace(row=row, problem=f"{fault.problem} {_other_column(role)}")]) from None
        except InputError as error:
            raise InputError(f"{error} {_other_column(role)}") from None

    typed, rating, amount, time = read_each(read, readers)
    types, codes = typed or ([], None)
    time = np.full(len(item_ids), np.nan) if time is None else time
    return RawLog(user_ids, item_ids, rating, amount, time, types, codes, baskets, kept)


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
            f"Column {column.name!r} has {len(types):,} event types, and the limit is {MAX_EVENT_TYPES:,}."
        )
    _refuse(column, codes < 0, "is no event type")
    return types, codes


def _ratings(column: pl.Series, settings: DataSettings) -> Floats:
    if column.dtype == pl.String:
        column = column.set(column.str.contains(_UNRATED).fill_null(False), None)
    ratings = _numbers(column, settings)
    _refuse(column, np.isinf(ratings), "is not a rating")
    return ratings


def _amounts(column: pl.Series, settings: DataSettings, may_be_blank: bool) -> Floats:
    amounts = _numbers(column, settings)
    _refuse(column, np.isinf(amounts) if may_be_blank else ~np.isfinite(amounts), "is not a weight")
    return np.where(amounts == 0, np.nan, amounts) if may_be_blank else amounts  # a view has no quantity


def _numbers(column: pl.Series, settings: DataSettings) -> Floats:
    """Yes and no are 1 and 0, as they are in a frame."""
    if column.dtype == pl.String and FLAG_WORDS.get(str(column.drop_nulls().first()).lower()) is not None:
        column = column.str.to_lowercase().replace(
            {word: str(int(yes)) for word, yes in FLAG_WORDS.items() if word.isalpha()}
        )
    return _floats(column if column.dtype.is_integer() else parse_numbers(column, settings.decimal_comma))


def _seconds(column: pl.Series, settings: DataSettings) -> Floats:
    if (column.dtype.is_integer() or column.dtype.is_float()) and len(column):
        seconds = _floats(column)
        if np.fmin.reduce(seconds) >= 1e8 and np.fmax.reduce(seconds) < 1e11:  # epoch seconds already
            return seconds
    return np.asarray(parse_times(column, settings.day_first).to_physical().to_numpy() / 1e6)


def _floats(numbers: pl.Series) -> Floats:
    """Chunk by chunk, which saves a copy of a long column."""
    return np.concatenate([np.empty(0), *(chunk.to_numpy() for chunk in numbers.get_chunks())], dtype=np.float64)


def _refuse(column: pl.Series, bad: NDArray[np.bool_], problem: str) -> None:
    if bad.any():
        raise value_error(column, pl.Series(bad), problem, "Correct it or remove the row.")


def _other_column(role: Role) -> str:
    return f"If this is the wrong column, set {option(f'{role}_column')} to another or to 'none'."
