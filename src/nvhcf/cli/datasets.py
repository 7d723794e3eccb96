"""`nvhcf datasets`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nvhcf.cli.console import note, show, show_table
from nvhcf.cli.files import TABLES, prepare_table_folder, write_tables
from nvhcf.errors import InputError


def datasets(
    name: Annotated[str | None, Argument(help="The data set to fetch. Without it, list them all.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write interactions, users and items there, for `nvhcf train`.")
    ] = None,
    folder: Annotated[
        Path | None, Option("--from", metavar="FOLDER", help="Read the publisher's files there; download nothing.")
    ] = None,
    cache: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where downloads are kept.", show_default="~/.cache/nvhcf")
    ] = None,
) -> None:
    """Fetch a public research data set as tidy tables."""
    import polars as pl

    from nvhcf.data.datasets import SOURCES, find_source, load_dataset

    if name is None:
        if out or folder:
            raise InputError(f"Name the data set: one of {', '.join(SOURCES)}.")
        show_table(pl.DataFrame({"name": list(SOURCES), "holds": [source.description for source in SOURCES.values()]}))
        return

    source = find_source(name)
    if out:
        prepare_table_folder(out)
    note(f"{name} is published at {source.url}\nTerms (in full in its README): {source.terms}")
    tables = load_dataset(name, folder, cache=cache)
    for role, table in zip(TABLES, tables, strict=True):
        if table is not None:
            show(f"{role}: {len(table):,} rows of {', '.join(table.columns)}")
    if out:
        write_tables(tables, out, ".parquet")
    else:
        note("Add --out FOLDER to write these tables.")
