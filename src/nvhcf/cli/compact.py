"""`nvhcf compact`"""

from datetime import datetime
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.journals import JournalFile, journal_of, open_journal
from nvhcf.cli.options import ModelFile

_Before = Option(
    parser=datetime.fromisoformat, metavar="TIME", help="Also drop all that arrived before this ISO 8601 time (UTC)."
)


def compact(
    model_file: ModelFile, before: Annotated[datetime | None, _Before] = None, journal: JournalFile = None
) -> None:
    """Drop from a journal what the model's own tables hold."""
    with open_journal(journal_of(model_file, journal)) as opened:
        from nvhcf import NVHCF
        from nvhcf.data.files.layout import count
        from nvhcf.maintenance.compaction import compact

        events, rows = compact(NVHCF.load(model_file, journal=False), opened, before)
    note(f"Dropped {count(events, 'event')} and {count(rows, 'feature row')} from {opened}.")
