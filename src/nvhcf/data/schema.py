"""All that a fit fixes about its input, so that later tables are read by the same rules."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.data.columns import SIDES, Side, listed, named
from nvhcf.data.events.arrays import EventLog, Events
from nvhcf.data.events.feedback import Feedback, fold
from nvhcf.data.events.identities import NO_ID, placeholders_among, refuse_rounded
from nvhcf.data.events.logs import read_log
from nvhcf.data.events.ratings import refuse_off_scale
from nvhcf.data.events.roles import LOG_ROLES
from nvhcf.data.events.rules import DAY, EventRules
from nvhcf.data.faults import value_error
from nvhcf.data.features.catalogue import KeyedTable, combine, keyed_tables, locating, read_sources, warn_of_strays
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.log_columns import fold_columns
from nvhcf.data.features.types import FeatureType
from nvhcf.data.features.vectors import Vectors
from nvhcf.data.files.frames import FrameKind
from nvhcf.data.files.layout import Source, count
from nvhcf.data.files.tables import Table, blaming, id_column
from nvhcf.data.ids import IdMap, unite
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning


@dataclass(frozen=True)
class FeatureRows:
    """Row n of `table` and of `matrix` describes `ids[n]`."""

    ids: pl.Series
    table: pl.DataFrame
    matrix: csr_array
    absent: tuple[str, ...] = ()  # stored columns that the caller's table did not have
    unknown: tuple[pl.Series, ...] = ()  # its columns that the model does not have, as given


@dataclass(frozen=True)
class Schema:
    settings: DataSettings
    rules: EventRules
    keys: dict[Side, list[str]]  # what the id column was called, in each side's tables and in the log
    user_encoder: FeatureEncoder
    item_encoder: FeatureEncoder
    frame_kind: FrameKind
    log_columns: dict[Side, list[str]] = field(default_factory=lambda: {"user": [], "item": []})  # that are features
    users_are_items: bool = False  # as in a log of who follows whom

    @property
    def event_types(self) -> list[str]:
        """Every type that has a weight. `Events.kind` indexes this list."""
        return list(self.rules.event_weights)

    def read_events(self, table: Table, *, need_user: bool = True) -> EventLog:
        source = self.read_log(table)
        with blaming(source):
            return self.rules.read(source, need_user)

    def check_events(self, table: Table) -> None:
        """Refuse events that a later training would stop at or leave out."""
        source = self.read_log(table)
        with blaming(source):
            columns = self.rules.locate(source, LOG_ROLES, required=SIDES)
            for side in SIDES:
                ids = id_column(source, columns[side])
                refuse_rounded(ids)
                placeholders = self.rules.cleaning.placeholders.get(side, NO_ID) if self.rules.cleaning else NO_ID
                if (found := placeholders_among(ids, placeholders)) or ids.has_nulls():
                    bad = ids.is_in(found) | ids.is_null()
                    raise value_error(source.frame[columns[side]], bad, f"stands for no {side}", "Give a real id.")
            self.rules.read(source, need_user=True)
            if "rating" in columns and self.settings.like_threshold is None and self.rules.like_threshold:
                refuse_off_scale(source.frame[columns["rating"]], self.rules.like_threshold, self.rules.unrated)

    def read_pairs(self, table: Table) -> tuple[pl.Series, pl.Series]:
        """The user and item ids of every row, in order."""
        source = self.read_log(table)
        with blaming(source):
            columns = self.rules.locate(source, ("user", "item"), required=("user", "item"))
            users, items = id_column(source, columns["user"]), id_column(source, columns["item"])
            for ids in (users, items):
                if ids.null_count():
                    raise value_error(ids, ids.is_null(), "is not an id", "Give every pair a user and an item.")
        return users, items

    def feedback(self, events: Events, n_users: int, n_items: int) -> Feedback:
        now = -np.inf if self.rules.reference_time is None else self.rules.reference_time
        half_life = (self.settings.half_life_days or 0) * DAY
        return fold(events, n_users, n_items, self.rules.decisive, now, half_life, self.rules.returns)

    def read_features(self, table: Table, side: Side, *, keep_unknown: bool = False) -> FeatureRows:
        """One row for each id in `table`, sorted, with all the stored columns: those that it lacks are null."""
        encoder = self.user_encoder if side == "user" else self.item_encoder
        types: dict[str, FeatureType] = {name: "tags" for name, dtype in encoder.schema.items() if dtype == pl.List}
        types |= getattr(self.settings, f"{side}_types")
        sources = read_sources(table, side, self.settings, self.keys[side])
        known = {column.name for column in encoder.report}
        tables = keyed_tables(sources, side, self.settings, self.keys[side], types, known=known)
        return _encoded(tables, encoder, side, keep_unknown)

    def new_in_log(self, table: Table, side: Side, known: IdMap) -> pl.DataFrame | None:
        """A feature table of the ids that are not yet `known`, from the columns of a later log that describe them."""
        if table is None or not self.log_columns[side]:
            return None
        source = self.read_log(table)
        names = [own for name in self.log_columns[side] if (own := named(source.frame.columns, name))]
        if not names:
            return None
        with blaming(source):
            columns = self.rules.locate(source, LOG_ROLES, required=SIDES)
            source = self.rules.cleaning.apply(source, columns) if self.rules.cleaning else source
            ids = id_column(source, columns[side])
        new = ids.set(pl.Series(known.lookup(ids) >= 0), None)
        folded = fold_columns(source, new, names, np.full(len(new), np.nan), side)
        return pl.DataFrame([folded.ids.alias(self.keys[side][0]), *folded.frame]) if new.count() else None

    def load_text_model(self) -> None:
        """Load it now if there is one, so that a missing or changed one stops a server's start and not a request."""
        for _, encoding in (*self.user_encoder.encodings, *self.item_encoder.encodings):
            if isinstance(encoding, Vectors):
                encoding.load_text_model()

    def to_dict(self) -> dict[str, Any]:
        return {
            "settings": self.settings.model_dump(mode="json", include=set(DataSettings.model_fields)),
            "rules": self.rules.to_dict(),
            "keys": self.keys,
            "user_encoder": self.user_encoder.to_dict(),
            "item_encoder": self.item_encoder.to_dict(),
            "frame_kind": self.frame_kind,
            "log_columns": self.log_columns,
            "users_are_items": self.users_are_items,
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            DataSettings(**state["settings"]),
            EventRules.from_dict(state["rules"]),
            state["keys"],
            FeatureEncoder.from_dict(state["user_encoder"]),
            FeatureEncoder.from_dict(state["item_encoder"]),
            state["frame_kind"],
            **{name: state[name] for name in ("log_columns", "users_are_items") if name in state},  # not in format 1
        )

    @cached_property
    def _no_events(self) -> Source:
        return Source(pl.DataFrame(schema={"user_id": pl.Int64, "item_id": pl.Int64}), "nothing")

    def read_log(self, table: Table) -> Source:
        source = read_log(table, self.settings, self.rules.columns["item"])
        return source if source.frame.width else self._no_events


def _encoded(tables: list[KeyedTable], encoder: FeatureEncoder, side: Side, keep_unknown: bool) -> FeatureRows:
    ids = tables[0].ids if len(tables) == 1 else unite([table.ids for table in tables])
    frame = tables[0].frame if len(tables) == 1 else combine(tables, IdMap(ids))[0]
    known = [column.name for column in encoder.report]
    names = {name: name if name in known else named(known, name) for name in frame.columns}
    unknown = tuple(frame[name] for name, at_fit in names.items() if at_fit is None)
    if unknown and not keep_unknown:
        left_out = listed([column.name for column in unknown])
        _warn(f"Left out {left_out}: the model's {side} columns are {listed(known)}. Add more with update.")
    if without_id := sum(table.without_id for table in tables):
        _warn(f"Left out {count(without_id, f'{side} row')} without an id.")
    if any(name != at_fit for name, at_fit in names.items()):
        frame = pl.DataFrame(list({new: frame[old].alias(new) for old, new in names.items() if new}.values()))
    renamed = [{name: names.get(name) or name for name in table.frame.columns} for table in tables]
    with locating(tables, renamed, ids, f"{side}_features"):
        typed = encoder.typed(frame if frame.width else pl.DataFrame({"": ids}))
        matrix = encoder.transform(typed, len(ids))
    warn_of_strays(encoder.strays(frame, typed), tables, renamed, ids)
    absent = tuple(name for name in typed.columns if name not in frame.columns)
    return FeatureRows(ids, typed, matrix, absent, unknown)


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
