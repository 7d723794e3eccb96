"""Events as arrays of equal length."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Events:
    user: NDArray[np.int32]
    item: NDArray[np.int32]
    weight: NDArray[np.float32]  # above 0 a like, 1 an ordinary one; 0 only seen; below 0 takes earlier likes back
    time: NDArray[np.float64]  # epoch seconds, NaN if unknown
    kind: NDArray[np.int16]  # index into the schema's event types, -1 for none
    basket: NDArray[np.uint32]  # a hash of the basket's id, 0 for none

    @classmethod
    def none(cls) -> "Events":
        rows = np.zeros(0, np.int32)
        return cls(rows, rows, np.zeros(0, np.float32), np.zeros(0), np.zeros(0, np.int16), np.zeros(0, np.uint32))

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Events":
        return Events(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class EventLog:
    """Events whose ids are not yet mapped to rows."""

    user_ids: pl.Series | None
    item_ids: pl.Series
    weight: NDArray[np.float32]
    time: NDArray[np.float64]
    kind: NDArray[np.int16]
    basket: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.item_ids)

    def indexed(self, user: NDArray[np.int32], item: NDArray[np.int32]) -> Events:
        return Events(
            np.asarray(user, np.int32), np.asarray(item, np.int32), self.weight, self.time, self.kind, self.basket
        )
