"""One file to a frame, in whichever format its first bytes show."""

import gzip
import io
import mmap
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import polars as pl

from nvhcf.data.delimited import MappedFile, Text, read_delimited
from nvhcf.data.layout import TOP_ROWS, Hints, Source, find_header, name_columns
from nvhcf.data.limits import check_expansion
from nvhcf.data.settings import option
from nvhcf.errors import InputError

_MAPPED_FROM_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # the first that fits is right
_OTHER_ARCHIVES = (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_FORMATS = "Give delimited text, JSON Lines (either may be gzipped), Parquet or xlsx."


def read_file(path: Path, hints: Hints) -> Source:
    try:
        return _read_bytes(_load(path), hints)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"It cannot be read: {cause:.200}. Check that it is whole and readable.") from error


def _load(path: Path) -> Text:
    if path.stat().st_size < _MAPPED_FROM_BYTES:  # also true of a pipe
        return path.read_bytes()
    with path.open("rb") as file:
        mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.path = path
    return mapped


def _read_bytes(data: Text, hints: Hints) -> Source:
    if zipped := data[:2] == b"\x1f\x8b":
        data = _gunzip(data[:])
    if data[:4] == b"PAR1":
        return Source(pl.read_parquet(data if isinstance(data, bytes) else data.path, glob=False), "Parquet")
    if data[:4] == b"PK\x03\x04":
        return _read_workbook(data[:], hints)
    if data[:8].startswith(_OTHER_ARCHIVES):
        raise InputError(f"It is an archive. Unpack it first. {_FORMATS}")
    data, encoding = _to_utf8(data, hints.encoding)
    if data[:256].count(b"\0") > 32:
        raise InputError(f"It is not text in a known encoding; {option('encoding')} names another. {_FORMATS}")
    source = _read_json(data[:]) if re.match(rb"\s*(\{\s*\"|\[\s*\{)", data) else read_delimited(data, hints)
    source.format += f", {encoding}" + ", gzipped" * zipped
    return source


def _gunzip(packed: bytes) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(packed)) as stream:
        while chunk := stream.read(2**24):
            unpacked.write(chunk)
            check_expansion(len(packed), unpacked.tell())
    return unpacked.getvalue()


def _to_utf8(data: Text, encoding: str | None) -> tuple[Text, str]:
    """The text as UTF-8 with Unix line ends, and the name of the encoding that it had."""
    found = "utf_8"
    if encoding or np.frombuffer(data, np.uint8).max(initial=0) > 127:
        from charset_normalizer import from_bytes

        likely = [encoding] if encoding else _ENCODINGS
        readings = from_bytes(data[:], cp_isolation=likely, threshold=1e9, preemptive_behaviour=False)
        if not readings:
            raise InputError(f"It is not text in {' or '.join(likely)}. Set {option('encoding')} to its encoding.")
        reading = min(readings, key=lambda reading: 0 if encoding else _ENCODINGS.index(reading.encoding))
        data, found = str(reading).encode(), reading.encoding
    if data.find(b"\r") >= 0:
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, found.upper().replace("_", "-")


def _read_json(data: bytes) -> Source:
    if re.match(rb"\s*\[", data):
        return Source(pl.read_json(data, infer_schema_length=None), "JSON")
    try:
        return Source(pl.read_ndjson(data, infer_schema_length=None), "JSON Lines")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{_first_bad_json(data) or error}. Write one whole JSON object on each line.") from error


def _first_bad_json(data: bytes) -> str | None:
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0].str.strip_chars()
    bad = ((lines != "") & lines.str.json_path_match("$").is_null()).arg_true()
    return f"Line {bad[0] + 1:,} is not JSON: {lines[bad[0]]!r:.80}" if len(bad) else None


def _read_workbook(data: bytes, hints: Hints) -> Source:
    """The first sheet that holds the table, and any other with the same columns."""
    import fastexcel

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError(f"It is an archive. Unpack it first. {_FORMATS}")
        check_expansion(len(data), sum(member.file_size for member in archive.infolist()))
    try:
        book = fastexcel.read_excel(data)
        grids = {name: book.load_sheet(name, header_row=None, dtypes="string").to_polars() for name in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise InputError(f"It cannot be read: {error!s:.200}. Save the workbook again.") from error
    grids = {name: grid.select(pl.all().str.strip_chars().replace("", None)) for name, grid in grids.items()}
    grids = {name: grid for name, grid in grids.items() if any(cells.null_count() < len(grid) for cells in grid)}
    if not grids:
        raise InputError("It is empty. Export it again.")
    headers = {name: find_header(grid.head(TOP_ROWS).rows(), hints, [])[0] for name, grid in grids.items()}
    wanted = next((names for names in headers.values() if hints.is_header(names)), next(iter(headers.values())))

    frames = []
    notes: list[str] = []
    for name, grid in grids.items():
        if headers[name] == wanted:
            names, start = find_header(grid.head(TOP_ROWS).rows(), hints, notes)
            frames.append(name_columns(grid.slice(start), names, notes))
        else:
            notes.append(f"left out the sheet {name!r}, which has other columns")
    return Source(pl.concat(frames, how="diagonal"), "xlsx", untyped=True, notes=notes)
