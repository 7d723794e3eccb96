"""Keeping a model to the removals of a journal."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nvhcf.journal.finding import journals_for
from nvhcf.journal.location import Location
from nvhcf.journal.records import Removals
from nvhcf.runtime.view import ModelView

if TYPE_CHECKING:
    from nvhcf.journal.reader import JournalReader


class Removed(NamedTuple):
    users: list[str]
    items: list[str]

    def __bool__(self) -> bool:
        return bool(self.users or self.items)


def find_removed(view: ModelView, removals: Removals, *, may_be_later: bool = False) -> Removed:
    """The model's users and items that have to go. One that `may_be_later` was perhaps trained since the removals."""
    users = removals.among("user", view.members("user").ids.series)
    items = removals.among("item", view.members("item").ids.series)
    relisted = {item: removal.received for item, removal in items.items() if removal.relisted}
    if relisted and may_be_later:
        events = view.events()
        first = np.full(view.count("item"), np.inf)
        np.minimum.at(first, events.item, np.nan_to_num(events.time, nan=-np.inf))
        for (item, removed), row in zip(relisted.items(), view.members("item").ids.lookup(list(relisted)), strict=True):
            if removed < first[row] < np.inf:  # the model has learned only of its new life
                del items[item]
    return Removed(list(users), list(items))


def leave_out_removed(view: ModelView, journal: "JournalReader") -> Removed:
    """Take out all that the model has of the ids that were removed after it last read the journal.

    A model without a bookmark may have been trained on what they have done since coming back, and so gets that again.
    """
    position = view.position_in(journal.id)
    removed = find_removed(view, journal.removals(position or 0), may_be_later=position is None)
    if removed:
        view.model.remove(*removed)
    if removed and position is None:
        from nvhcf.runtime.replay import apply

        apply(view, journal.entries_of(*removed))
    return removed


def keep_to_journals(view: ModelView, model_file: Path, given: Location | None = None) -> None:
    """For a model that was just loaded."""
    for journal in journals_for(model_file, view.checksum, view.bookmark and view.bookmark.journal, given):
        leave_out_removed(view, journal)
