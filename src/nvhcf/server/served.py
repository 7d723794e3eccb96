"""One model file in a server's memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nvhcf.data.columns import Side, listed, named
from nvhcf.errors import InputError
from nvhcf.model.recommender import NVHCF
from nvhcf.model.state import State
from nvhcf.server.journal import Features

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Served:
    model: NVHCF
    version: str

    @classmethod
    def load(cls, path: Path, threads: int, index: bool = False) -> Self:
        model = NVHCF.load(path, threads=threads, mapped=False)  # people do `cp` a new file over the served one
        model.frame_kind = "polars"
        if index:
            log.info(f"The index keeps {model.build_index():.1%} of the exact top 10, for a sample of the users.")
        # PyTorch, compiled code and the indexes of ids load at first use, which should not be a customer's.
        model.recommend(model.user_ids.head(1), details=True)
        model.recommend("\0", history=model.item_ids.head(1), details=True)
        assert model._state.origin
        return cls(model, model._state.origin.checksum[:12])

    @property
    def state(self) -> State:
        return self.model._state

    def known(self, side: Side, ids: Sequence[str]) -> list[str]:
        return [id_ for id_, row in zip(ids, self.state.members(side).ids.lookup(ids), strict=True) if row >= 0]

    def spelt(self, side: Side, features: Features) -> Features:
        """The features under the model's names for them. A value for no column would be lost, so it is refused."""
        columns = [column.name for column in self.state.members(side).encoder.report]
        names = {name: name if name in columns else named(columns, name) for name in features}
        if unknown := [name for name, own in names.items() if own is None]:
            raise InputError(f"The model has no {side} column {listed(unknown)}. It has {listed(columns)}.")
        return {str(names[name]): value for name, value in features.items()}
