"""`nvhcf move-journal`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.journals import JournalFile, journal_of, open_journal
from nvhcf.cli.options import ModelFile
from nvhcf.errors import InputError
from nvhcf.journal.location import parse, point_to


def move_journal(
    model_file: ModelFile,
    to: Annotated[str, Option(metavar="URL", help="A postgresql:// database that holds no journal yet.")],
    journal: JournalFile = None,
) -> None:
    """Move a journal from SQLite to PostgreSQL."""
    source, target = journal_of(model_file, journal), parse(to)
    if not isinstance(source, Path) or isinstance(target, Path):
        raise InputError("A journal moves from a SQLite file (--journal) to a postgresql:// URL (--to).")

    from nvhcf.journal.writer import Journal
    from nvhcf.server.results.offline import move_results

    with open_journal(source) as old, Journal(target, create=True) as new:
        old.move_to(new, lambda: point_to(model_file, target))
    move_results(source, target)
    note(f"Moved {old} to {new}. Start the servers again, with that as their --journal.")
