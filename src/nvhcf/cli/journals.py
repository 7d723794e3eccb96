"""The commands' dealings with a model's journal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nvhcf.cli.console import note
from nvhcf.cli.files import save_model
from nvhcf.journal.finding import journals_for
from nvhcf.journal.location import VARIABLE, Location, journal_of, may_exist, parse

if TYPE_CHECKING:
    from nvhcf import NVHCF
    from nvhcf.data.dataset import Dataset
    from nvhcf.journal.reader import JournalReader
    from nvhcf.journal.writer import Journal
    from nvhcf.runtime.recording import Recorder

__all__ = ["JournalFile", "journal_of"]

JournalFile = Annotated[
    str | None,
    Option(
        metavar="FILE|URL",
        help=f"Where writes are kept: a SQLite file, or a postgresql:// URL. Also {VARIABLE}.",
        show_default="MODEL.journal",
    ),
]


def read_journal(location: Location) -> "JournalReader":
    from nvhcf.journal.reader import JournalReader

    return JournalReader(location)


def open_journal(location: Location) -> "Journal":
    """An existing one."""
    from nvhcf.journal.writer import Journal

    return Journal(location)


def start_journal(model_file: Path, location: Location) -> "Journal":
    from nvhcf.runtime import recording

    if not may_exist(location):
        note(f"Starting {location}. Keep it: later models get from it what their tables lack.")
    return recording.start_journal(model_file, location)


@contextmanager
def recording(model: "NVHCF", model_file: Path, location: Location) -> Iterator["Recorder"]:
    """For changes that go through the journal. Afterwards the model holds all of it, and has a bookmark to say so."""
    from nvhcf.runtime.archive import Bookmark
    from nvhcf.runtime.recording import Recorder
    from nvhcf.runtime.view import ModelView

    with start_journal(model_file, location) as journal:
        recorder = Recorder(ModelView(model), model_file, journal)
        journal.note_logged(recorder.held.positions, [])  # which the bookmark would no longer tell from the others
        yield recorder
        recorder.catch_up()
        recorder.view.set_bookmark(Bookmark(journal.id, recorder.position))


def without_removed_users(data: "Dataset", model_file: Path) -> "Dataset":
    """So that the shared weights learn nothing of them. `leave_out_removed` takes their ids and profiles afterwards."""
    import polars as pl

    for journal in journals_for(model_file, "", None):
        data = data.without_events_of(pl.Series(list(journal.removals().among("user", data.users.series))))
    return data


def leave_out_removed(model: "NVHCF", model_file: Path, given: Location | None = None) -> bool:
    """Take out the users and items that a file's journals have as removed. True if there were any."""
    from nvhcf.data.files.layout import count
    from nvhcf.runtime import erasure
    from nvhcf.runtime.view import ModelView

    view = ModelView(model)
    has_changed = False
    location = parse(given) if given else None
    for journal in journals_for(model_file, view.checksum, view.bookmark and view.bookmark.journal, location):
        if removed := erasure.leave_out_removed(view, journal):
            users, items = count(len(removed.users), "user"), count(len(removed.items), "item")
            note(f"Left out {users} and {items}, which {journal} has as removed.")
            has_changed = True
    return has_changed


def clean_file(model_file: Path, location: Location) -> bool:
    """Save a model file again without whoever was removed. False if it held nobody of them."""
    from nvhcf import NVHCF
    from nvhcf.runtime.archive import delete_drafts, read_checksum
    from nvhcf.runtime.view import ModelView

    delete_drafts(model_file.resolve().parent)
    model = NVHCF.load(model_file, journal=False)
    if not leave_out_removed(model, model_file, location if may_exist(location) else None):
        return False
    before = model_file.stat()
    save_model(model, model_file)
    os.utime(model_file, (before.st_atime, before.st_mtime))  # by which a server tells how old the model is
    if may_exist(location):
        with open_journal(location) as journal:  # the new file is as old as the one that it was made from
            journal.register(read_checksum(model_file), journal.first_use(ModelView(model).checksum))
    return True
