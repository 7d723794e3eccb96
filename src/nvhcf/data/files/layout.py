"""Finding the table in a grid of cells: its header, and the rows and columns that are not data."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.columns import listed, name_key
from nvhcf.data.files.limits import check_width
from nvhcf.errors import InputError

TOP_ROWS = 40

_is_number = re.compile(r"[+-]?\d[\d.,]*").fullmatch


@dataclass(frozen=True)
class Hints:
    """What the caller knows about a file before it is read."""

    names: Sequence[str] | None = None  # for a file without a header
    is_header: Callable[[Sequence[str]], bool] = lambda _: False
    encoding: str | None = None
    integers: bool = False  # columns of plain integers may come back as Int64, which is quicker


@dataclass
class Source:
    """A table as it was read."""

    frame: pl.DataFrame
    format: str
    untyped: bool = False  # the format cannot tell the number 17 from the text "17"
    notes: list[str] = field(default_factory=list)
    name: str = ""
    parts: list[tuple[str, int]] = field(default_factory=list)  # each file's name and number of rows, if several
    file_rows: NDArray[np.intp] | None = None  # the row that each comes from, once rows are added or left out

    def taken(self, rows: NDArray[np.intp]) -> "Source":
        return replace(self, frame=self.frame[rows], file_rows=rows if self.file_rows is None else self.file_rows[rows])

    def place(self, row: int) -> tuple[str, int]:
        """The file that a row of the frame comes from, and its row there."""
        row = row if self.file_rows is None else int(self.file_rows[row])
        for name, rows in self.parts:
            if row < rows:
                return name, row
            row -= rows
        return self.name, row


def find_header(top: Sequence[Sequence[str | None]], hints: Hints, notes: list[str]) -> tuple[list[str], int]:
    """The column names, and the number of rows above the data."""
    rows = [[cell or "" for cell in row] for row in top]
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError("It is empty. Export it again.")
    # Titles and export details fill fewer cells than the header below them. A header may lack an index's name.
    counts = sorted(filter(None, filled))
    full = counts[3 * len(counts) // 4]
    headers = [n for n, row in enumerate(rows) if filled[n] > max(filled[:n], default=0) and hints.is_header(row)]
    wide = [n for n, count in enumerate(filled) if 2 * count > full]
    at = next((n for n in headers if n in wide and filled[n] >= full - 1), headers[-1] if headers else wide[0])
    if hints.names and not (headers and _is_all_words(rows[at])) and not _same_names(rows[at], hints.names):
        at = next(n for n, count in enumerate(filled) if count > 1 or count == full)
        replaced = _heads_numbers(rows[at], rows[at + 1 :])
        if replaced:
            notes.append("its own header was replaced by the names given")
        names, start = list(hints.names), at + replaced
    else:
        names, start = rows[at], at + 1
    if above := sum(map(bool, filled[:at])):
        notes.append(f"left out {count(above, 'title line')} above the table")
    check_width(len(names))
    return names, start


def name_columns(body: pl.DataFrame, names: Sequence[str], notes: list[str]) -> pl.DataFrame:
    """Name the columns of `body`, and leave out what only decorates the table."""
    if any(column.null_count() < len(body) for column in body[:, len(names) :]) or any(names[body.width :]):
        raise InputError(
            f"Its rows have {count(body.width, 'field')}, but there are {len(names)} names: {listed(names)}. "
            "Give each column one name."
        )
    kept = []
    for number, (column, name) in enumerate(zip(body, names, strict=False), 1):
        if not name and column.null_count() == len(body):
            continue
        if not name and number == 1:
            notes.append("left out the first column, an index without a name")
        else:
            kept.append((column, name or f"column {number}"))
    if twice := [name for name, uses in Counter(name for _, name in kept).items() if uses > 1]:
        raise InputError(
            f"Its first row, read as the header, has {listed(twice)} twice. Rename one column, or, if the file has "
            "no header, name the columns with event_header, user_header or item_header (such as --event-header)."
        )
    return _only_data(pl.DataFrame([column.alias(name) for column, name in kept]), notes)


def stripped(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().replace("", None)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _only_data(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    if all(column.null_count() for column in frame):
        frame = frame.filter(~pl.all_horizontal(pl.all().is_null()))
    if all(column.dtype == pl.String and (column == column.name).any() for column in frame) and frame.width > 1:
        is_header = frame.select(pl.all_horizontal(column.eq_missing(column.name) for column in frame)).to_series()
        if is_header.any():
            frame = frame.filter(~is_header)
            notes.append(f"left out {count(int(is_header.sum()), 'repeat')} of the header")
    if len(frame) > 1 and _ends_in_totals(frame):
        frame = frame.head(-1)
        notes.append("left out the row of totals")
    return frame


def _ends_in_totals(frame: pl.DataFrame) -> bool:
    """A last row may be a product called Total, so the word alone is not enough: a column must add up to it."""
    if name_key(str(frame.item(-1, 0))) not in ("total", "totals", "grandtotal", "sum"):
        return False
    numbers = (column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False) for column in frame)
    return any(column[-1] and abs(column.head(-1).sum() / column[-1] - 1) < 1e-6 for column in numbers)


def _same_names(row: Sequence[str], names: Sequence[str]) -> bool:
    return [name_key(cell) for cell in row if cell] == [name_key(name) for name in names]


def _is_all_words(row: Sequence[str]) -> bool:
    return not any(map(_is_number, row))


def _heads_numbers(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether `row` is words only, above a column of numbers: then it is a header, whatever the caller thinks."""
    columns = zip(row, *(cells for cells in below if any(cells)), strict=False)
    return _is_all_words(row) and any(name and cells and all(map(_is_number, cells)) for name, *cells in columns)
