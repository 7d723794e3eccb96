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

from nvhcf.data.files.delimited import MappedFile, Text, read_delimited
from nvhcf.data.files.layout import Hints, Source
from nvhcf.data.files.limits import check_expansion
from nvhcf.data.files.workbook import is_workbook, read_workbook
from nvhcf.data.settings import option
from nvhcf.errors import InputError

_MAPPED_FROM_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # the first that fits is right
_ZIP = b"PK\x03\x04"
_ARCHIVES = (_ZIP, b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_FORMATS = "Give delimited text, JSON Lines (either may be gzipped), Parquet or xlsx."
_NOT_TEXT = f"It is not text in Unicode or Windows-1252; {option('encoding')} names another encoding. {_FORMATS}"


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
    if data[:4] == _ZIP and is_workbook(archive := data[:]):
        return read_workbook(archive, hints)
    if data[:8].startswith(_ARCHIVES):
        raise InputError(f"It is an archive. Unpack it first. {_FORMATS}")
    data, encoding = _to_utf8(data, hints.encoding)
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
    if encoding or np.frombuffer(data, np.uint8).max(initial=0) > 127:  # ASCII needs no copy
        text, encoding = _decoded_as(data[:], encoding) if encoding else _decoded(data[:])
        # Files that were joined end to end have a byte-order mark before each header.
        data = text.removeprefix("\ufeff").replace("\n\ufeff", "\n").encode()
    if data[:256].count(b"\0") > len(data[:256]) // 8:
        raise InputError(_NOT_TEXT)
    if data.find(b"\r") >= 0:
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, (encoding or "utf-8").upper().replace("_", "-")


def _decoded(data: bytes) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    # Its own ranking would take much short UTF-8 for Windows-1252, so it only says which encodings fit.
    fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    if not fitting:
        raise InputError(_NOT_TEXT)
    first = min(fitting, key=lambda reading: _ENCODINGS.index(reading.encoding))
    return str(first), first.encoding


def _decoded_as(data: bytes, encoding: str) -> tuple[str, str]:
    try:
        return data.decode(encoding), encoding
    except (LookupError, UnicodeError) as error:
        raise InputError(f"It cannot be read as {encoding}: {error}. Correct {option('encoding')}.") from error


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
