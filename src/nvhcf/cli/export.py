"""`nvhcf export`"""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nvhcf.cli.console import note
from nvhcf.cli.files import prepare_table_folder, tables_in, write_tables
from nvhcf.cli.serve import JournalFile
from nvhcf.errors import InputError


def export(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="The model file that is, or was, being served.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FOLDER", help="Write the new events, users and items there.")
    ] = None,
    log: Annotated[
        Path | None, Option(metavar="PATH", help="The log that MODEL was trained on, to write out with the new events.")
    ] = None,
    csv: Annotated[bool, Option("--csv", help="Write CSV in place of Parquet.")] = False,
    compact: Annotated[bool, Option("--compact", help="Drop from the journal what MODEL already holds.")] = False,
    before: Annotated[
        datetime | None, Option(metavar="TIME", help="With --compact: also drop all that arrived before this, in UTC.")
    ] = None,
    journal: JournalFile = None,
) -> None:
    """Export a server's journal for the next training, or compact it."""
    if not (out or compact):
        raise InputError("Say what to do: --out FOLDER to export, --compact, or both.")
    if (log or csv) and not out:
        raise InputError("--log and --csv need --out FOLDER.")
    if before and not compact:
        raise InputError("--before needs --compact.")

    from nvhcf import NVHCF
    from nvhcf.data.layout import count
    from nvhcf.server import export as exporting
    from nvhcf.server.journal import Journal, journal_beside

    if not (journal := journal or journal_beside(model_file)).is_file():
        raise InputError(f"There is no journal {journal}. `nvhcf serve` starts one, and --journal names another.")
    with closing(Journal(journal)) as opened:
        if out:
            prepare_table_folder(out)
            logged = tables_in(log).get("interactions", log) if log else None
            tables = exporting.export(NVHCF.load(model_file), opened.contents(), logged)
            write_tables(tables, out, ".csv" if csv else ".parquet")
            which = f"those of {log}, and the journal's that it lacks" if log else f"those that {model_file} lacks"
            note(f"Wrote {count(len(tables.events), 'event')} to {out}: {which}.")
        if compact:
            events, rows = exporting.compact(NVHCF.load(model_file), opened, before)
            note(f"Dropped {count(events, 'event')} and {count(rows, 'feature row')} from {journal}.")
