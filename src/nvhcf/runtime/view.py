"""What the server and the journal may know of a model, beyond its public calls."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nvhcf.arrays import Ints
from nvhcf.data.columns import Side
from nvhcf.data.events.arrays import Events
from nvhcf.data.schema import Schema
from nvhcf.runtime.archive import Bookmark
from nvhcf.runtime.members import Members
from nvhcf.runtime.state import State, events_in

if TYPE_CHECKING:
    from nvhcf.runtime.recommender import NVHCF


@dataclass(frozen=True)
class ModelView:
    """It takes no lock, so use it in the thread that has the model, or else inside `locked`."""

    model: "NVHCF"

    @property
    def schema(self) -> Schema:
        """The rules by which the model reads tables."""
        return self._state.schema

    @property
    def checksum(self) -> str:
        """Of the file that the model was loaded from. Empty if there is none."""
        return self._state.origin.checksum if self._state.origin else ""

    @property
    def bookmark(self) -> Bookmark | None:
        return self._state.bookmark

    def set_bookmark(self, bookmark: Bookmark | None) -> None:
        self._state.bookmark = bookmark

    def position_in(self, journal_id: str) -> int | None:
        """Up to which the model holds a journal's entries. None if only its events can tell."""
        return self.bookmark.position if self.bookmark and self.bookmark.journal == journal_id else None

    def locked(self) -> AbstractContextManager[None]:
        """Even a question may number the rows anew, by cutting out those of merged users."""
        return self.model._turn(tidy=False)

    def members(self, side: Side) -> Members:
        """The ids and stored columns of the users or the items. Read them only."""
        return self._state.members(side)

    def count(self, side: Side) -> int:
        return len(self.members(side).ids)

    def known(self, side: Side, ids: Sequence[str]) -> list[str]:
        rows = self.members(side).ids.lookup(ids)
        return [id_ for id_, row in zip(ids, rows.tolist(), strict=True) if row >= 0]

    def count_likes(self, side: Side, rows: Ints) -> Ints:
        likes = self._state.scorer.interactions.likes
        return (likes.rows if side == "user" else likes.columns).lengths(rows)

    def has_likes(self, item: str) -> bool:
        return bool(self.count_likes("item", self.members("item").ids.lookup([item])).any())

    def events(self, users: Ints | None = None) -> Events:
        """The stored events of some distinct rows, or of everyone. Their users and items are rows."""
        if users is None:
            return events_in(*self._state.events.select())
        events = events_in(*self._state.events.select(users))
        np.take(users.astype(np.int32), events.user, out=events.user)
        return events

    @property
    def _state(self) -> State:
        return self.model._state
