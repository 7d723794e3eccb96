"""Whatever a caller gives as a table, as one polars frame."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import polars as pl

from nvhcf.data.columns import Side, listed, name_key, named
from nvhcf.data.faults import BadValues, value_error
from nvhcf.data.files.formats import read_file
from nvhcf.data.files.frames import frame_kind, is_sparse, to_polars
from nvhcf.data.files.layout import Hints, Source, count
from nvhcf.data.files.limits import MAX_FIELD_BYTES, MAX_ID_BYTES, check_width
from nvhcf.data.files.remote import read_url
from nvhcf.data.files.urls import is_url, without_secrets
from nvhcf.data.forks import refuse_after_fork
from nvhcf.data.ids import as_ids, written_ids
from nvhcf.errors import InputError

# A pandas, polars or Arrow frame; a file, folder, glob or URL; a dict of columns; a list of dicts; a list of tables;
# or, for events, a SciPy sparse matrix. Most of these libraries are optional, so the type cannot name them.
Table: TypeAlias = Any

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # how Spark, Arrow and polars spell a null in a folder's name


class Tables(NamedTuple):
    """The arguments of `fit`."""

    events: pl.DataFrame
    users: pl.DataFrame | None = None
    items: pl.DataFrame | None = None

    def features(self, side: Side) -> pl.DataFrame | None:
        return self.users if side == "user" else self.items


def read_table(table: Table, names: Sequence[str] | None = None) -> pl.DataFrame:
    """Read one table. Delimited text and xlsx give String columns; `names` are for a file without a header."""
    return read_source(table, Hints(names), "The table").frame


def read_source(table: Table, hints: Hints, label: str) -> Source:
    """Read one table, or several parts with the same columns. `label` is what messages call a frame."""
    refuse_after_fork()
    if isinstance(table, Source):
        return table
    if isinstance(table, str | os.PathLike):
        return _join_parts(_read_parts(table, hints, label), without_secrets(os.fspath(table)))
    if len(parts := several(table)) > 1 or parts[0] is not table:
        sources = [read_source(part, hints, label) for part in parts]
        return _join_parts(sources, ", ".join(dict.fromkeys(source.name for source in sources)))
    with blaming(label):
        if is_sparse(table):
            raise InputError("It is a sparse matrix, which can only stand for events. Give a table with an id column.")
        try:
            frame = to_polars(table)
        except (pl.exceptions.PolarsError, TypeError, OverflowError) as error:
            raise InputError(f"It cannot be read as a table: {error!s:.200}") from error
        return Source(_checked(frame), f"{frame_kind(table)} frame", name=label)


def _read_parts(table: str | os.PathLike[str], hints: Hints, label: str) -> list[Source]:
    """The files that a path or a URL stands for."""
    if is_url(table):
        return [replace(part, frame=_checked(part.frame)) for part in read_url(os.fspath(table), hints)]
    if not os.fspath(table):
        raise InputError(f"{label}: The path is empty. Name a file, a folder or a glob.")
    root = Path(os.path.expanduser(table))  # noqa: PTH111 (pathlib raises for a name like ~draft.csv)
    return [_read_part(path, root, hints) for path in table_paths(root)]


def several(table: Table) -> Sequence[Table]:
    """The tables in a list of tables. A list of dicts is one table, unless the dicts hold columns."""
    if not isinstance(table, list | tuple) or not table:
        return [table]
    if all(isinstance(row, dict) and any(_is_single(value) for value in row.values()) for row in table):
        return [table]
    return table


def id_column(source: Source, name: str) -> pl.Series:
    ids = as_ids(source.frame[name])
    if source.untyped:
        ids = written_ids(ids)
    if ids.dtype == pl.String and ids.estimated_size() > MAX_ID_BYTES:
        _check_length(ids, MAX_ID_BYTES)
    return ids


@contextmanager
def blaming(table: str | Source) -> Iterator[None]:
    """Put the table's name before the message of an InputError, or with a `Source`, the file and row of each fault."""
    try:
        yield
    except InputError as error:
        if isinstance(error, BadValues) and isinstance(table, Source):
            raise InputError("\n".join(fault.message(*table.place(fault.row)) for fault in error.faults)) from None
        raise InputError(f"{table if isinstance(table, str) else table.name}: {error}") from error.__cause__


def _is_single(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def table_paths(root: Path) -> list[Path]:
    """The files that a path stands for: itself, those in a folder, or those that match a glob."""
    if os.path.exists(root) and not root.is_dir():  # noqa: PTH110 (pathlib raises for a name that is too long)
        return [root]
    pattern = f"{glob.escape(str(root))}/**" if os.path.isdir(root) else str(root)  # noqa: PTH112
    found = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (pathlib takes no absolute pattern)
    paths = sorted(path for path in found if path.is_file() and not _is_bookkeeping(path, root))
    if not paths:
        raise InputError(f"{root}: There is no such file, and no file in such a folder. Check the path.")
    return paths


def _is_bookkeeping(path: Path, root: Path) -> bool:
    """Such as `_SUCCESS`, and all that is in Spark's `_temporary` or Delta's `_delta_log`. `_day=1` is a partition."""
    folders = (name for name in path.parent.parts if name not in root.parts and "=" not in name)
    return path.name.lower().startswith(("_", "~$", "readme")) or any(name.startswith("_") for name in folders)


def _read_part(path: Path, root: Path, hints: Hints) -> Source:
    with blaming(str(path)):
        source = read_file(path, hints)
        source.name, source.frame = str(path), _checked(source.frame)
    if path != root:  # partitioned exports keep a column in folder names such as event=view
        partitions = (part.split("=", 1) for part in path.parent.parts if "=" in part and part not in root.parts)
        source.frame = source.frame.with_columns(
            pl.lit(None if value == _NO_PARTITION else unquote(value), pl.String).alias(name)
            for name, value in partitions
            if name not in source.frame.columns
        )
    return source


def _checked(frame: pl.DataFrame) -> pl.DataFrame:
    check_width(frame.width)
    for column in frame.get_columns():
        if column.dtype == pl.String and column.estimated_size() > MAX_FIELD_BYTES:
            _check_length(column, MAX_FIELD_BYTES)
    return frame


def _check_length(text: pl.Series, limit: int) -> None:
    if (long := text.str.len_bytes() > limit).any():
        raise value_error(text, long, f"is over the limit of {limit:,} bytes", "Shorten it.")


def _join_parts(parts: Sequence[Source], name: str) -> Source:
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts:
        if sorted(map(name_key, part.frame.columns)) != sorted(map(name_key, first.frame.columns)):
            raise InputError(
                f"{part.name} has the columns {listed(part.frame.columns)}, but {first.name} has "
                f"{listed(first.frame.columns)}. Give only the parts of one table, as in folder/events-*.csv."
            )
    frames = [part.frame.rename(lambda column: named(first.frame.columns, column) or column) for part in parts]
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name}: Its parts have different column types: {error!s:.200}") from error
    notes = [f"{Path(part.name).name}: {note}" for part in parts for note in part.notes]
    formats = " and ".join(dict.fromkeys(part.format for part in parts))
    sizes = [size for part in parts for size in part.parts or [(part.name, len(part.frame))]]
    untyped = all(part.untyped for part in parts)
    return Source(frame, f"{count(len(parts), 'part')}, {formats}", untyped, notes, name, sizes)
