"""One file to a frame, in whichever format its first bytes show."""

import gzip
import io
import json
import mmap
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nvhcf.data.files.delimited import MappedFile, Text, read_delimited
from nvhcf.data.files.frames import any_time_zone, in_utc, to_polars
from nvhcf.data.files.layout import Hints, Source
from nvhcf.data.files.limits import check_expansion
from nvhcf.data.files.text import NOT_TEXT, decode
from nvhcf.data.files.workbook import is_workbook, read_workbook
from nvhcf.errors import InputError

_MAPPED_FROM_BYTES = 2**20
_ZIP = b"PK\x03\x04"
_ARCHIVES = (_ZIP, b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_FORMATS = "Give delimited text, JSON Lines (either may be gzipped), Parquet or xlsx."
_SAMPLE_BYTES = 2**20
_MANY_KEYS = 300


def read_file(path: Path, hints: Hints) -> Source:
    try:
        return read_bytes(_load(path), hints)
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


def read_bytes(data: Text, hints: Hints) -> Source:
    if zipped := data[:2] == b"\x1f\x8b":
        data = _gunzip(data[:])
    if data[:4] == b"PAR1":
        with any_time_zone():
            frame = in_utc(pl.read_parquet(data if isinstance(data, bytes) else data.path, glob=False))
        return Source(frame, "Parquet")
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
        text, encoding = decode(data[:], encoding)
        data = text.encode()
    if data[:256].count(b"\0") > len(data[:256]) // 8:
        raise InputError(f"{NOT_TEXT}. {_FORMATS}")
    if data.find(b"\r") >= 0:
        data = data[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data, (encoding or "utf-8").upper().replace("_", "-")


def _read_json(data: bytes) -> Source:
    is_array = re.match(rb"\s*\[", data)
    try:
        if len(set(re.findall(rb'"([^"\\]*)"\s*:', data[:_SAMPLE_BYTES]))) > _MANY_KEYS:
            frame = _with_sparse_keys(
                json.loads(data) if is_array else [json.loads(row) for row in data.splitlines() if row.strip()]
            )
        else:
            frame = (pl.read_json if is_array else pl.read_ndjson)(data, infer_schema_length=None)
    except (pl.exceptions.PolarsError, json.JSONDecodeError) as error:
        if is_array:
            raise InputError(f"It is not a JSON array of objects: {error!s:.200}") from error
        raise InputError(f"{_first_bad_json(data) or error}. Write one whole JSON object on each line.") from error
    return Source(frame, "JSON" if is_array else "JSON Lines")


def _with_sparse_keys(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """polars would give every key a column of full length. Here objects stay text, and rare keys move into one."""
    uses = Counter(key for row in rows for key in row)
    if len(uses) > _MANY_KEYS and (rare := {key for key, count in uses.items() if 10 * count < len(rows)}):
        for row in rows:
            row["more"] = {key: row.pop(key) for key in list(row) if key in rare}
    return to_polars(rows)


def _first_bad_json(data: bytes) -> str | None:
    lines = pl.Series([data]).cast(pl.String).str.split("\n")[0].str.strip_chars()
    bad = ((lines != "") & lines.str.json_path_match("$").is_null()).arg_true()
    return f"Line {bad[0] + 1:,} is not JSON: {lines[bad[0]]!r:.80}" if len(bad) else None
