"""Errors about single values. They keep their row, so that whoever knows the file can say where it is."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import polars as pl

from nvhcf.errors import InputError

Given = TypeVar("Given")
Result = TypeVar("Result")


class Fault(NamedTuple):
    """The first bad value of a column."""

    column: str
    row: int
    value: object
    problem: str

    def message(self, file: str = "", row: int | None = None, id_: object = None) -> str:
        """Rows count from 1, below the header."""
        place = f"Column {self.column!r}, row {(self.row if row is None else row) + 1}"
        place += "" if id_ is None else f" (id {id_!r:.60})"
        return f"{file}: " * bool(file) + f"{place}: {self.value!r:.60} {self.problem}"


class BadValues(InputError):
    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(fault.message() for fault in self.faults)


def value_error(series: pl.Series, bad: pl.Series, problem: str, fix: str = "Correct it or empty it.") -> BadValues:
    """The error for the first row that `bad` marks."""
    rows = bad.arg_true()
    value = series.slice(rows[0], 1).to_list()[0]
    others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
    return BadValues([Fault(series.name, rows[0], value, f"{problem}{others}. {fix}")])


def read_each(read: Callable[[Given], Result], columns: Iterable[Given]) -> list[Result]:
    """Read every column before raising, so that one message lists all those at fault."""
    results, faults = [], list[Fault]()
    for column in columns:
        try:
            results.append(read(column))
        except BadValues as error:
            faults += error.faults
    if faults:
        raise BadValues(faults)
    return results
