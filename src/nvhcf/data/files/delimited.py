"""Delimited text to a frame. Every line becomes a row with each field in its column, or an error names the line."""

import mmap
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.files.layout import TOP_ROWS, Hints, Source, count, find_header, name_columns, stripped
from nvhcf.data.files.limits import MAX_FIELD_BYTES, MAX_IRREGULAR_BYTES, check_width
from nvhcf.data.files.output import unguard
from nvhcf.data.ids import INTEGER
from nvhcf.data.threads import spread
from nvhcf.errors import InputError

_DOUBLE_COLON = "\x1f"  # stands in for "::", as the parsers take a separator of one character
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", _DOUBLE_COLON: "'::'"}
_QUOTED = r'"(?:[^"]|"")*"'
_WHOLLY_QUOTED = f"^=?{_QUOTED}$"  # ="007" is how some exports keep zeros from a spreadsheet
_MARKS = re.compile("[,;\t|]")
_SAMPLE_BYTES = 2**13
_TOP_BYTES = 2**18  # enough for the top rows even if their fields span many lines


class MappedFile(mmap.mmap):
    """A file's bytes without a copy of them. polars reads it by its path."""

    path: Path


Text = bytes | MappedFile  # UTF-8 with Unix line ends
Rows = list[list[str | None]]


@dataclass(frozen=True)
class _Fields:
    """All the fields of a text in one column, and where each row lies in it."""

    values: pl.Series
    starts: NDArray[np.intp]
    widths: NDArray[np.intp]
    raw: pl.Series

    def top(self) -> Rows:
        rows = zip(self.starts[:TOP_ROWS].tolist(), self.widths[:TOP_ROWS].tolist(), strict=True)
        return [self.values.slice(start, width).to_list() for start, width in rows]

    def line(self, field: int) -> int:
        return int(self.raw.head(field).str.count_matches("\n", literal=True).sum()) + 1


def read_delimited(data: Text, hints: Hints) -> Source:
    _check_first_line(data)
    separator = _separator(data[: _after_lines(data, TOP_ROWS)][:_SAMPLE_BYTES].decode(errors="ignore"), hints)
    if separator == _DOUBLE_COLON:
        data = data[:].replace(b"::", _DOUBLE_COLON.encode())
    if data[-1:] != b"\n" or data[-2:] == b"\n\n":
        data = data[:].rstrip(b"\n") + b"\n"

    notes: list[str] = []
    head = _split(data[: max(_after_lines(data, TOP_ROWS), data.rfind(b"\n", 0, _TOP_BYTES) + 1)], separator)
    names, start = find_header(top := head.top(), hints, notes)
    body = None
    if start < len(top):
        body = _read_plain(data, separator, head.line(int(head.starts[start])) - 1, top[start:], hints.integers)
    if body is None:
        _check_size(data)
        body = _read_any(data[:], separator, start, len(names))
    if data.find(b"'") >= 0:
        body = body.with_columns(unguard(column) for column in body if column.dtype == pl.String)
        names = unguard(pl.Series(names, dtype=pl.String)).to_list()
    frame = name_columns(body, names, notes)
    return Source(frame, f"text separated by {_SEPARATORS[separator]}", untyped=True, notes=notes)


def _separator(sample: str, hints: Hints) -> str:
    """Only the header's marks are candidates: the rows below may hold lists such as 0.1;0.2;0.3."""
    lines = [line for line in sample.replace("\0", "").split("\n") if line.strip()]
    if lines and all("::" in line for line in lines[:-1] or lines):
        return _DOUBLE_COLON
    headers = [line for line in lines if hints.is_header(_MARKS.split(line))] or list(filter(_MARKS.search, lines))[:1]
    candidates = list(dict.fromkeys(_MARKS.findall("".join(headers)))) or [","]
    if len(candidates) == 1:
        return str(candidates[0])
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(lines), delimiters=candidates)
    return str(dialect.delimiter if dialect and dialect.delimiter in candidates else candidates[0])


def _check_first_line(data: Text) -> None:
    if len(data) > 10 * MAX_FIELD_BYTES and data.find(b"\n", 0, 10 * MAX_FIELD_BYTES) < 0:
        raise InputError(f"Line 1 runs on past the limit of {10 * MAX_FIELD_BYTES:,} bytes. Is it a table?")


def _check_size(data: Text) -> None:
    if len(data) > MAX_IRREGULAR_BYTES:
        raise InputError(
            "It has an empty or uneven line, or a separator in quotes, and the limit for such a file is "
            f"{MAX_IRREGULAR_BYTES:,} bytes. Split it into parts in a folder, or save it as Parquet."
        )


def _after_lines(data: Text, lines: int) -> int:
    end = 0
    for _ in range(lines):
        end = data.find(b"\n", end) + 1 or len(data)
    return end


def _read_plain(data: Text, separator: str, skipped: int, top: Rows, integers: bool) -> pl.DataFrame | None:
    """The quick way: every line below the `skipped` is a row and every separator divides it. None if that is not so."""
    if len({len(row) for row in top}) > 1:
        return None
    schema = [
        pl.Int64 if integers and all(cell and re.fullmatch(INTEGER, cell) for cell in cells) else pl.String
        for cells in zip(*top, strict=True)
    ]
    body = _read_exactly(data, separator, skipped, schema)
    if body is None and pl.Int64 in schema:
        body = _read_exactly(data, separator, skipped, [pl.String] * len(schema))
    if body is None:
        return None
    text = [column for column in body if column.dtype == pl.String]
    if text and _may_be_padded(data, separator):
        text = spread(stripped, text, len(body))
    if text and data.find(b'"') >= 0:
        if any(spread(_has_open_quote, text, len(body))):
            return None
        text = spread(_unquoted, text, len(body))
    return body.with_columns(text)


def _read_exactly(data: Text, separator: str, skipped: int, dtypes: Sequence[type[pl.DataType]]) -> pl.DataFrame | None:
    """None unless the frame accounts for every byte: polars reads 007 as 7 and pads a short row, and says nothing."""
    try:
        body = pl.read_csv(
            data if isinstance(data, bytes) else data.path,
            has_header=False,
            skip_lines=skipped,
            separator=separator,
            quote_char=None,
            schema={str(number): dtype for number, dtype in enumerate(dtypes)},
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    offset = _after_lines(data, skipped)
    if sum(spread(_written_bytes, body, len(body))) + body.height * body.width != len(data) - offset:
        return None
    # A padded row and a leading zero could cancel out in that sum.
    if body[:, -1].null_count() and data[:].count(separator.encode(), offset) != body.height * (body.width - 1):
        return None
    return body


def _written_bytes(column: pl.Series) -> int:
    if column.dtype == pl.String:
        return int(column.to_frame().lazy().select(pl.nth(0).str.len_bytes().cast(pl.Int64).sum()).collect().item())
    values = column.drop_nulls()
    if values.is_empty():
        return 0
    low, high = int(str(values.min())), int(str(values.max()))
    if low < 0:
        return _written_bytes(values.cast(pl.String))
    fewest, most = len(str(low)), len(str(high))
    return fewest * len(values) + sum(int((values >= 10**digits).sum()) for digits in range(fewest, most))


def _may_be_padded(data: Text, separator: str) -> bool:
    """A mapped file is ASCII, so it has none of Unicode's other spaces."""
    return isinstance(data, bytes) or any(data.find(space.encode()) >= 0 for space in {" ", "\t"} - {separator})


def _has_open_quote(fields: pl.Series) -> bool:
    return (fields.str.contains('^=?"') & ~fields.str.contains(_WHOLLY_QUOTED)).any()


def _read_any(data: bytes, separator: str, start: int, n_names: int) -> pl.DataFrame:
    fields = _split(data, separator)
    has_values = np.logical_or.reduceat(fields.values.is_not_null().to_numpy(), fields.starts)[start:]
    starts, widths = fields.starts[start:][has_values], fields.widths[start:][has_values]
    width = n_names if not len(widths) or (widths == n_names).any() else int(np.bincount(widths).argmax())
    if len(ragged := np.flatnonzero(widths != width)):
        first, found = int(starts[ragged[0]]), int(widths[ragged[0]])
        text = "".join(fields.raw.slice(first, found)).strip().replace(_DOUBLE_COLON, "::")
        raise InputError(
            f"Line {fields.line(first):,} has {count(found, 'field')} where {width} are expected: {text!r:.80}. "
            "Complete or remove the line, or put quotes around a field that holds the separator."
        )
    _check_swallowed_rows(data, separator, fields, width)
    return pl.DataFrame({str(number): fields.values.gather(starts + number) for number in range(width)})


def _split(data: bytes, separator: str) -> _Fields:
    """Quotes count only around a whole field, so those of `"Weird Al" Yankovic` and `12" vinyl` are plain text."""
    mark = f"\\x{ord(separator):02x}"
    raw = pl.Series([data]).cast(pl.String).str.extract_all(f"(?: *=?{_QUOTED} *|[^{mark}\n]*)[{mark}\n]")[0]
    stops = np.flatnonzero(raw.str.ends_with("\n").to_numpy()) + 1
    widths = np.diff(stops, prepend=0)
    check_width(int(widths.max()))
    values = stripped(raw.str.strip_suffix(separator))
    return _Fields(_unquoted(values) if b'"' in data else values, stops - widths, widths, raw)


def _unquoted(fields: pl.Series) -> pl.Series:
    inner = fields.str.strip_prefix("=").str.strip_prefix('"').str.strip_suffix('"')
    inner = inner.str.replace_all('""', '"', literal=True).replace("", None)
    return inner.zip_with(fields.str.contains(_WHOLLY_QUOTED).fill_null(False), fields)


def _check_swallowed_rows(data: bytes, separator: str, fields: _Fields, width: int) -> None:
    """Two stray quotes on different lines look like one field that holds all the rows between them."""
    if data.count(b"\n") == len(fields.starts) or width < (3 if separator in ",;" else 2):
        return
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0]
    if (lines.filter(lines != "").str.count_matches(separator, literal=True) == width - 1).all():
        first = fields.values.str.contains("\n", literal=True).arg_true()[0]
        raise InputError(
            f"Line {fields.line(first):,} opens a quote that closes on a later line, yet every line looks like a "
            "whole row. Remove the stray quote, or save the table with quotes around such fields."
        )
