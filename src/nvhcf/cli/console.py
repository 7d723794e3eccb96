"""What a person sees: results on standard output, everything else on standard error, and their text kept as text."""

import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec

import typer

from nvhcf.errors import DataWarning, NVHCFError

if TYPE_CHECKING:
    import polars as pl

P = ParamSpec("P")


def show(text: str = "", *, err: bool = False) -> None:
    from nvhcf.data.files.output import printable

    typer.echo("\n".join(map(printable, text.split("\n"))), err=err)


def note(text: str) -> None:
    show(text, err=True)


def show_table(frame: "pl.DataFrame") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from nvhcf.data.files.output import printable

    def cell(value: object) -> Text:  # Text, because Rich reads markup in a plain string
        return Text("" if value is None else f"{value:.3f}" if isinstance(value, float) else printable(str(value)))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(cell(name), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*map(cell, row))
    Console().print(table)


def on_terminal() -> bool:
    return sys.stdout.isatty()


def reporting(command: Callable[P, None]) -> Callable[P, None]:
    """Run a command with its warnings and its user's mistakes shown as plain messages."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("default", DataWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            try:
                command(*args, **kwargs)
                sys.stdout.flush()
            except BrokenPipeError:
                # The reader has what it wanted, as with `| head`. Python flushes once more at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            except (NVHCFError, OSError, UnicodeEncodeError) as error:  # the last: an argument that is not text
                note(f"Error: {error}")
                raise typer.Exit(2) from error

    return run
