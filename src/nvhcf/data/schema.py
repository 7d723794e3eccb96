"""All that a fit fixes about its input, so that later tables are read by the same rules."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.data.columns import Side, listed, named
from nvhcf.data.events.arrays import EventLog, Events
from nvhcf.data.events.feedback import Feedback, fold
from nvhcf.data.events.logs import read_log
from nvhcf.data.events.rules import EventRules
from nvhcf.data.features.catalogue import combine, read_keyed
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.frames import FrameKind
from nvhcf.data.files.layout import Source, count
from nvhcf.data.files.tables import Table, blaming, id_column
from nvhcf.data.ids import IdMap, unite
from nvhcf.data.settings import DataSettings
from nvhcf.data.values import value_error
from nvhcf.errors import DataWarning

_DAY = 86_400.0


@dataclass(frozen=True)
class FeatureRows:
    """Row n of `table` and of `matrix` describes `ids[n]`."""

    ids: pl.Series
    table: pl.DataFrame
    matrix: csr_array
    absent: tuple[str, ...] = ()  # stored columns that the caller's table did not have


@dataclass(frozen=True)
class Schema:
    settings: DataSettings
    rules: EventRules
    keys: dict[Side, list[str]]  # what the id column was called, in each side's tables and in the log
    user_encoder: FeatureEncoder
    item_encoder: FeatureEncoder
    frame_kind: FrameKind

    @property
    def event_types(self) -> list[str]:
        """Every type that has a weight. `Events.kind` indexes this list."""
        return list(self.rules.event_weights)

    def read_events(self, table: Table, *, need_user: bool = True) -> EventLog:
        source = self._read_log(table)
        with blaming(source.name):
            return self.rules.read(source, need_user)

    def read_pairs(self, table: Table) -> tuple[pl.Series, pl.Series]:
        """The user and item ids of every row, in order."""
        source = self._read_log(table)
        with blaming(source.name):
            columns = self.rules.locate(source, ("user", "item"), required=("user", "item"))
            users, items = id_column(source, columns["user"]), id_column(source, columns["item"])
            for ids in (users, items):
                if ids.null_count():
                    raise value_error(ids, ids.is_null(), "is not an id", "Give every pair a user and an item.")
        return users, items

    def feedback(self, events: Events, n_users: int, n_items: int) -> Feedback:
        now = -np.inf if self.rules.reference_time is None else self.rules.reference_time
        return fold(events, n_users, n_items, self.rules.decisive, now, (self.settings.half_life_days or 0) * _DAY)

    def read_features(self, table: Table, side: Side) -> FeatureRows:
        """One row for each id in `table`, sorted, with all the stored columns: those that it lacks are null."""
        encoder = self.user_encoder if side == "user" else self.item_encoder
        lists: dict[str, FeatureType] = {name: "tags" for name, dtype in encoder.schema.items() if dtype == pl.List}
        tables = read_keyed(
            table, side, self.settings, self.keys[side], lists | getattr(self.settings, f"{side}_types")
        )
        ids = tables[0].ids if len(tables) == 1 else unite([table.ids for table in tables])
        frame = tables[0].frame if len(tables) == 1 else combine(tables, IdMap(ids))[0]

        known = [column.name for column in encoder.report]
        names = {name: name if name in known else named(known, name) for name in frame.columns}
        if unknown := [name for name, at_fit in names.items() if at_fit is None]:
            _warn(f"Left out {listed(unknown)}: the model's {side} columns are {listed(known)}. Fit again to add more.")
        if without_id := sum(table.without_id for table in tables):
            _warn(f"Left out {count(without_id, f'{side} row')} without an id.")
        if any(name != at_fit for name, at_fit in names.items()):
            frame = pl.DataFrame(list({new: frame[old].alias(new) for old, new in names.items() if new}.values()))
        with blaming(tables[0].source.name):
            typed = encoder.typed(frame if frame.width else pl.DataFrame({"": ids}))
            absent = tuple(name for name in typed.columns if name not in frame.columns)
            return FeatureRows(ids, typed, encoder.transform(typed, len(ids)), absent)

    def to_dict(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(mode="json", include=set(DataSettings.model_fields)),
            "rules": asdict(self.rules) | {"event_weights": [*map(list, self.rules.event_weights.items())]},
            "keys": self.keys,
            "user_encoder": self.user_encoder.to_dict(),
            "item_encoder": self.item_encoder.to_dict(),
            "frame_kind": self.frame_kind,
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            DataSettings(**state["settings"]),
            EventRules(**state["rules"] | {"event_weights": dict(state["rules"]["event_weights"])}),
            state["keys"],
            FeatureEncoder.from_dict(state["user_encoder"]),
            FeatureEncoder.from_dict(state["item_encoder"]),
            state["frame_kind"],
        )

    @cached_property
    def _no_events(self) -> Source:
        return Source(pl.DataFrame(schema={"user_id": pl.Int64, "item_id": pl.Int64}), "nothing")

    def _read_log(self, table: Table) -> Source:
        source = read_log(table, self.settings)
        return source if source.frame.width else self._no_events


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
