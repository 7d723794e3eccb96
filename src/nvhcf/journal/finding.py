"""The journals whose removals hold for a model file."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from nvhcf.errors import DataWarning
from nvhcf.journal.location import (
    VARIABLE,
    JournalError,
    Location,
    NotAJournalError,
    journals_beside,
    journals_near,
    may_exist,
    parse,
    shown,
)

if TYPE_CHECKING:
    from nvhcf.journal.reader import JournalReader


def journals_for(
    model_file: Path, checksum: str, journal_id: str | None, given: Location | None = None
) -> Iterator["JournalReader"]:
    """The file's own journals, and then those in its folder that were used with the file that it is a copy of.

    Each is open until the next is asked for. A journal that was started later than the file's own is a copy's, and
    what is removed there says nothing about the original.
    """
    named = given or (parse(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None)
    own = [named] if named else journals_beside(model_file)
    tried = set(map(_identify, own))
    started = float("inf")
    for location in own:
        if not may_exist(location):
            warnings.warn(
                f"The journal {shown(location)} is missing, so nobody is left out.", DataWarning, stacklevel=2
            )
            continue
        with _open(location) as journal:
            started = min(started, journal.created)
            yield journal
    for location in journals_near(model_file):
        if _identify(location) in tried or not may_exist(location):
            continue
        tried.add(_identify(location))
        try:
            journal = _open(location)
        except NotAJournalError:
            continue
        except JournalError as error:
            warnings.warn(f"{error} If it is this model's, removed users are not left out.", DataWarning, stacklevel=2)
            continue
        with journal:
            if journal.created < started and (journal.id == journal_id or journal.first_use(checksum) is not None):
                yield journal


def _open(location: Location) -> "JournalReader":
    from nvhcf.journal.reader import JournalReader  # SQLAlchemy is slow to import

    return JournalReader(location)


def _identify(location: Location) -> Location:
    return location.resolve() if isinstance(location, Path) else shown(location)
