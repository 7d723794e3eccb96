"""The command line's dealings with paths: folders of tables, lists of ids, and outputs that destroy nothing."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from nvhcf.cli.console import note
from nvhcf.data.files.urls import is_url
from nvhcf.errors import DataWarning, InputError

if TYPE_CHECKING:
    import polars as pl

    from nvhcf import NVHCF
    from nvhcf.data.columns import Side

TABLES = ("interactions", "users", "items")


def path_or_url(text: str) -> Path | str:
    """A URL stays text, as a path would lose its double slashes."""
    return text if is_url(text) else Path(text)


def tables_in(folder: Path | str) -> dict[str, Path]:
    """The tables of a folder that is laid out by role, such as interactions.csv and items.parquet. Otherwise none."""
    if isinstance(folder, str) or not folder.is_dir():
        return {}
    entries = sorted(path for path in folder.iterdir() if ".nvhcf" not in path.suffixes)
    tables = {_role(path): path for path in entries if _role(path) in TABLES}
    if "interactions" not in tables:
        return {}
    for role in tables:
        if len(rivals := [path.name for path in entries if path.name.lower().startswith(role)]) > 1:
            raise InputError(
                f"{folder} has several files that could hold the {role}: {', '.join(rivals)}. "
                "Name the event log itself, and the other tables with --users and --items."
            )
    return tables


def _role(path: Path) -> str:
    return path.name.lower().partition(".")[0]


def prepare_table_folder(folder: Path, *more_roles: str) -> None:
    """Make sure, before any long work, that `write_tables` can write there and would replace nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    if taken := sorted(path.name for path in folder.iterdir() if _role(path) in TABLES + more_roles):
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder, or delete those first.")
    check_output(folder / TABLES[0])


def write_tables(tables: Iterable["pl.DataFrame | None"], folder: Path, suffix: str) -> None:
    from nvhcf.data.files.output import write_parts

    for role, table in zip(TABLES, tables, strict=True):
        if table is not None:
            write_parts([table], folder / f"{role}{suffix}")


def check_output(out: Path, inputs: Iterable[Path | str | None] = (), option: str = "--out") -> None:
    """Refuse an output that cannot be written, or that would take the place of an input."""
    from nvhcf.data.files.tables import table_paths

    try:
        TemporaryFile(dir=out.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {out}: {out.parent}: {error.strerror}. Choose another {option}.") from error
    if not out.exists():
        return
    if not (out.is_file() and os.access(out, os.W_OK)):
        raise InputError(f"Cannot write {out}: it is not a writable file. Choose another {option}.")
    paths = (given for given in inputs if isinstance(given, Path))
    if any(out.samefile(path) for given in paths for path in table_paths(_expanded(given))):
        raise InputError(f"{out} is an input of this command, and would be lost. Choose another {option}.")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path | str | None]) -> None:
    """`check_output` for the file that each option names. No two may be the same."""
    given = {option: path for option, path in outputs.items() if path}
    if len({path.resolve() for path in given.values()}) < len(given):
        raise InputError(f"{' and '.join(given)} name the same file. Give each its own.")
    for option, path in given.items():
        check_output(path, inputs, option)


def save_model(model: "NVHCF", path: Path) -> None:
    model.save(path)
    note(f"Saved {path}, with {len(model.user_ids):,} users and {len(model.item_ids):,} items.")


def write_text(path: Path, text: str) -> None:
    from nvhcf.data.files.output import replacing

    with replacing(path) as file:
        file.write(text.encode())


def _expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for a name like ~draft.csv)


def read_ids(path: Path, side: "Side") -> "pl.Series":
    """The distinct ids in a file that has one on each line, or in the user or item column of a table."""
    from nvhcf.data.columns import find, named, usual
    from nvhcf.data.files.layout import Hints
    from nvhcf.data.files.tables import blaming, id_column, read_source

    def is_header(row: Sequence[str]) -> bool:
        return bool(usual(tuple(row), side) or named(row, "id"))

    source = read_source(path, Hints([f"{side}_id"], is_header), str(path))
    for remark in source.notes:
        warnings.warn(f"{path}: {remark}.", DataWarning, stacklevel=2)
    with blaming(str(path)):
        columns = source.frame.columns
        column = columns[0] if len(columns) == 1 else find(columns, side) or named(columns, "id")
        if column is None:
            raise InputError(f"It has no column of {side} ids. Call one {side}_id.")
        return id_column(source, column).drop_nulls().unique(maintain_order=True)
