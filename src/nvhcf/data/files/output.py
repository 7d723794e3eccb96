"""Writing tables and showing text, so that users' text stays text and comes back exactly."""

import io
import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal

import polars as pl

from nvhcf.errors import DataWarning, InputError

Format = Literal["csv", "tsv", "parquet", "jsonl"]

FORMATS: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".jsonl": "jsonl"}
_CONTROL = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_FORMULA = "['\\s]*[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_SIGNED_NUMBER = r"^[+-][0-9]+(\.[0-9]+)?$"  # such as a phone number, which no spreadsheet can run
_NEEDS_JSON = f"{_CONTROL}|^'\"|^\\s|\\s$"


def printable(text: object) -> str:
    """`text` with every character that could steer a terminal spelt out."""
    return re.sub(_CONTROL, lambda match: match[0].encode("unicode_escape").decode(), str(text))


def guard(text: pl.Series) -> pl.Series:
    """Put an apostrophe before a would-be formula, and write text with control characters as '"JSON"."""
    risky = text.filter(text.str.contains(f"{_NEEDS_JSON}|^{_FORMULA}")).unique()
    risky = risky.filter(~risky.str.contains(_SIGNED_NUMBER))
    if risky.is_empty():
        return text
    pairs = zip(risky, risky.str.contains(_NEEDS_JSON), strict=True)
    return text.replace(risky, ["'" + (json.dumps(value) if as_json else value) for value, as_json in pairs])


def unguard(text: pl.Series) -> pl.Series:
    """The inverse of `guard`."""
    marked = text.filter(text.str.starts_with("'"))
    guarded = marked.filter(marked.str.contains(f"^'(\"|{_FORMULA})")).unique()
    return text if guarded.is_empty() else text.replace(guarded, [_unguarded(value) for value in guarded])


def check_target(path: str | os.PathLike[str]) -> Format:
    """The format that `path` asks for. Call it before long work, to refuse a path that cannot be written."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot tell a format from the name {path}. End it in one of {', '.join(FORMATS)}.")
    if path.is_dir() or not path.parent.is_dir():
        problem = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise InputError(f"Cannot write {path}: {problem}. Choose another path.")
    return FORMATS[path.suffix.lower()]


def write_parts(parts: Iterable[pl.DataFrame], target: str | os.PathLike[str] | IO[Any]) -> int:
    """Write frames as one table, holding one at a time, and return the number of rows. A stream gets CSV."""
    if not isinstance(target, str | os.PathLike):
        return _write_text(parts, target, "csv")
    format_ = check_target(target)
    try:
        with replacing(Path(target)) as file:
            if format_ == "parquet":
                return _write_parquet(parts, file, Path(target).parent)
            return _write_text(parts, file, format_)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}. Nothing was changed.") from error


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    path = path.resolve()
    draft = path.with_name(f".{token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _write_text(parts: Iterable[pl.DataFrame], stream: IO[Any], format_: Format) -> int:
    rows = 0
    guarded_ids: set[str] = set()
    for number, part in enumerate(parts):
        if format_ == "jsonl":
            text = part.write_ndjson()
        else:
            safe = _for_csv(part)
            ids = (column for column in part if column.name.endswith("_id") and column.dtype == pl.String)
            guarded_ids |= {own.name for own in ids if own.name in safe.columns and not own.equals(safe[own.name])}
            text = safe.write_csv(include_header=number == 0, separator="\t" if format_ == "tsv" else ",")
        stream.write(text.encode() if isinstance(stream, io.RawIOBase | io.BufferedIOBase) else text)
        rows += len(part)
    if guarded_ids:
        message = (
            f"Some ids in {' and '.join(sorted(guarded_ids))} have a leading apostrophe, so that no spreadsheet runs "
            "them. For another program, write .parquet or .jsonl, which hold ids unchanged."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return rows


def _write_parquet(parts: Iterable[pl.DataFrame], file: IO[bytes], folder: Path) -> int:
    """polars cannot append to a Parquet file, so the parts wait on disk and are streamed into one."""
    rows, paths = 0, []
    parts = iter(parts)
    with TemporaryDirectory(prefix=".", dir=folder) as waiting:
        for number, part in enumerate(chain([next(parts, pl.DataFrame())], parts)):
            paths.append(Path(waiting, f"{number}.parquet"))
            part.write_parquet(paths[-1], compression="lz4", statistics=False)
            rows += len(part)
        # One text id turns the integers beside it into text, and so those of the other parts.
        pl.concat([pl.scan_parquet(path, glob=False) for path in paths], how="vertical_relaxed").sink_parquet(file)
    return rows


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    names = guard(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([_flat(column).alias(name) for column, name in zip(frame, names, strict=True)])


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.List, pl.Array):
        column = column.cast(pl.List(pl.String)).list.join("|")
    return guard(column.cast(pl.String)) if column.dtype in (pl.String, pl.Categorical, pl.Enum) else column


def _unguarded(value: str) -> str:
    if not value.startswith("'\""):
        return value[1:]
    try:
        return str(json.loads(value[1:])).encode().decode()
    except ValueError:  # someone's own text, which only begins like ours
        return value
