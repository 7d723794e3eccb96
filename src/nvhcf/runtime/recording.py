"""Changing a model by way of its journal: each change is checked, then written down, and only then made."""

import stat
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.errors import InputError
from nvhcf.journal.features import read_column
from nvhcf.journal.finding import journals_for
from nvhcf.journal.location import JournalError, Location, point_to
from nvhcf.journal.records import PUT, Features
from nvhcf.journal.writer import Journal, Outcome
from nvhcf.runtime.erasure import leave_out_removed
from nvhcf.runtime.replay import Follower
from nvhcf.runtime.view import ModelView


def start_journal(model_file: Path, location: Location) -> Journal:
    """Open a model's journal, which need not exist yet. A new file is no more readable than the model's."""
    if isinstance(location, Path) and not location.exists():
        try:
            location.touch(stat.S_IMODE(model_file.stat().st_mode) & 0o666 | stat.S_IWUSR)
        except OSError as error:
            raise JournalError(f"Cannot write {location}: {error.strerror}. Choose another --journal.") from error
    journal = Journal(location, create=True)
    point_to(model_file, location)
    return journal


class Recorder(Follower):
    """Its writes reach the model with the next `catch_up`, in their place among those of other processes."""

    journal: Journal

    def __init__(self, view: ModelView, model_file: Path, journal: Journal) -> None:
        for other in journals_for(model_file, view.checksum, view.bookmark and view.bookmark.journal, journal.location):
            if other.id != journal.id:
                leave_out_removed(view, other)
        journal.skip_to(view.position_in(journal.id) or 0)
        journal.register(view.checksum)
        super().__init__(view, journal)

    def add_events(self, events: pl.DataFrame) -> list[Outcome]:
        """For a frame with the columns of `EVENT`, which the model can read."""
        received = pl.repeat(time.time(), len(events), eager=True).alias("received")
        return self.journal.add_events(events.hstack([received]), self.count_earlier)

    def put(self, side: Side, rows: Mapping[str, Features], source: str = PUT) -> None:
        """The columns must have the model's names for them."""
        for name, reader in self.view.members(side).encoder.readers.items():
            read_column(reader, name, [features[name] for features in rows.values() if name in features])
        self.journal.put(side, rows, source)

    def merge(self, user: str, account: str) -> bool:
        return self.journal.merge(user, account, self.recount_earlier)

    def remove(self, side: Side, ids: Sequence[str]) -> list[str]:
        """Unknown ids are noted too, for a later model may have them. Returns the ids, and their merged visitors."""
        check_removal(self.view, side, ids)
        return self.journal.remove(side, ids)


def check_removal(view: ModelView, side: Side, ids: Sequence[str]) -> None:
    """A journal must never hold a removal that the model refuses."""
    if side == "item" and len(set(view.known(side, ids))) == view.count(side):
        raise InputError("A model needs at least one item. Add the new ones before removing the last.")
