"""An xlsx workbook to a frame of text."""

import io
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nvhcf.data.files.layout import TOP_ROWS, Hints, Source, find_header, name_columns, stripped
from nvhcf.data.files.limits import MAX_EXPANSION, check_expansion
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_FILLED_CELL = r"<(\w+:)?c\s[^>]*[^/>]>"
_ADDRESS = r"""\br=["'](?<letters>[A-Z]+)(?<row>\d+)"""
_FREE_CELLS = 5_000_000
_BEYOND_EXCELS_DIGITS = r"^[0-9]{16,}$"


def is_workbook(archive: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        check_expansion(len(archive), sum(member.file_size for member in opened.infolist()))
        return any(name.startswith("xl/") for name in opened.namelist())


def read_workbook(data: bytes, hints: Hints) -> Source:
    """The first visible sheet that holds the table, and any other with the same columns."""
    notes: list[str] = []
    _check_extents(data)
    grids = _filled_sheets(data, notes)
    if not grids:
        raise InputError("Its visible sheets are empty. Export it again.")
    headers = {name: find_header(grid.head(TOP_ROWS).rows(), hints, [])[0] for name, grid in grids.items()}
    wanted = next((names for names in headers.values() if hints.is_header(names)), next(iter(headers.values())))

    frames = []
    for name, grid in grids.items():
        if headers[name] == wanted:
            names, start = find_header(grid.head(TOP_ROWS).rows(), hints, notes)
            frames.append(name_columns(grid.slice(start), names, notes))
        else:
            notes.append(f"left out the sheet {name!r}, which has other columns")
    return Source(pl.concat(frames, how="diagonal"), "xlsx", untyped=True, notes=notes)


def _check_extents(data: bytes) -> None:
    """The reader fills the whole rectangle up to a sheet's farthest cell, and aborts the process if it cannot."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in (name for name in archive.namelist() if "sheets/" in name and name.endswith(".xml")):
            xml = pl.Series([archive.read(member).decode(errors="replace")])
            cells = xml.str.extract_all(_FILLED_CELL)[0].str.extract_groups(_ADDRESS).struct.unnest().drop_nulls()
            if cells.is_empty():
                continue
            row = int(cells["row"].cast(pl.Float64).to_numpy().max())
            letters = max(cells["letters"].unique(), key=lambda name: (len(name), name))
            column = sum(26**place * (ord(letter) - 64) for place, letter in enumerate(reversed(letters)))
            if row * column > max(_FREE_CELLS, MAX_EXPANSION * len(cells)):
                raise InputError(
                    f"Its {Path(member).stem} has {len(cells):,} filled cells, but they reach to column {letters} and "
                    f"row {row:,}. Delete the stray cells, or save the table as CSV."
                )


def _filled_sheets(data: bytes, notes: list[str]) -> dict[str, pl.DataFrame]:
    import fastexcel

    grids = {}
    try:
        book = fastexcel.read_excel(data)
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, dtypes="string")
            if sheet.visible != "visible":
                notes.append(f"left out the hidden sheet {name!r}")
                continue
            grid = pl.DataFrame([stripped(cells) for cells in sheet.to_polars()])
            if any(cells.count() for cells in grid):
                grids[name] = _with_exponents(grid, book, name)
    except fastexcel.FastExcelError as error:
        raise InputError(f"It cannot be read: {error!s:.200}. Save the workbook again.") from error
    return grids


def _with_exponents(grid: pl.DataFrame, book: "ExcelReader", name: str) -> pl.DataFrame:
    """Excel keeps 15 digits of a number. Longer ones get the exponent that it shows, so as not to pass for ids."""
    long = [cells for cells in grid if cells.str.contains(_BEYOND_EXCELS_DIGITS).any()]
    if not long:
        return grid
    flags = book.load_sheet(name, header_row=None, dtypes="boolean").to_polars()  # null where a cell holds text
    for cells in long:
        rounded = (cells.str.contains(_BEYOND_EXCELS_DIGITS) & flags[cells.name].is_not_null()).arg_true()
        shown = np.char.mod("%.14E", cells.gather(rounded).cast(pl.Float64).to_numpy())
        grid = grid.with_columns(cells.clone().scatter(rounded, pl.Series(shown, dtype=pl.String)))
    return grid
