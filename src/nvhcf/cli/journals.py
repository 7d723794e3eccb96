"""The journal beside a model file, whose removals every command keeps to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.errors import InputError

if TYPE_CHECKING:
    from nvhcf import NVHCF
    from nvhcf.data.dataset import Dataset
    from nvhcf.server.journal import Journal

JournalFile = Annotated[
    Path | None, Option(metavar="FILE", help="Where the server keeps its writes.", show_default="MODEL.journal")
]


def journal_of(model_file: Path, given: Path | None = None) -> Path:
    return given or model_file.with_name(f"{model_file.name}.journal")


def open_journal(path: Path) -> "Journal":
    """An existing one."""
    if not path.is_file():
        raise InputError(f"There is no journal {path}. `nvhcf serve` starts one, and --journal names another.")
    from nvhcf.server.journal import Journal

    return Journal(path)


def without_removed_users(data: "Dataset", path: Path) -> "Dataset":
    """So that the shared weights learn nothing of them. `leave_out_removed` takes their ids and profiles afterwards."""
    if not path.is_file():
        return data
    with open_journal(path) as journal:
        return data.without_events_of(journal.removals().among("user", data.users.series))


def leave_out_removed(model: "NVHCF", path: Path) -> bool:
    """Take out the users and items that the journal at `path`, if there is one, has removed. True if there were any."""
    if not path.is_file():
        return False
    from nvhcf.data.files.layout import count
    from nvhcf.server.replay import keep_to_removals

    with open_journal(path) as journal:
        users, items = keep_to_removals(model, journal)
    if users or items:
        note(f"Left out {count(users, 'user')} and {count(items, 'item')}, which {path} has as removed.")
    return bool(users or items)
