"""`nvhcf export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import prepare_table_folder, tables_in, write_tables
from nvhcf.cli.journals import JournalFile, journal_of, read_journal
from nvhcf.cli.options import ModelFile


def export(
    model_file: ModelFile,
    out: Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Write interactions, users and items there.")],
    log: Annotated[
        Path | None, Option(metavar="PATH", help="The log that MODEL was trained on, to write out with the new events.")
    ] = None,
    journal: JournalFile = None,
) -> None:
    """Export a server's journal for the next training."""
    with read_journal(journal_of(model_file, journal)) as opened:
        prepare_table_folder(out)
        found = tables_in(log) if log else {}

        from nvhcf import NVHCF
        from nvhcf.data.files.layout import count
        from nvhcf.maintenance.export import export

        model = NVHCF.load(model_file, journal=False)
        tables = export(model, opened, found.get("interactions", log), found.get("users"), found.get("items"))
    write_tables(tables, out, ".parquet")  # a text file would be misread under the log's encoding or decimal_comma
    which = (
        f"those of {log}, and the journal's that it lacks" if log else f"only those that the log of {model_file} lacks"
    )
    note(f"Wrote {count(len(tables.events), 'event')} to {out}: {which}.")
