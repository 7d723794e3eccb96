"""The data for `nvhcf retrain`: the user's tables and the journal. A model file never contributes to it."""

import warnings
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import polars as pl
from xxhash import xxh3_64

from nvhcf.data.columns import Role, Side
from nvhcf.data.dataset import Dataset
from nvhcf.data.files.layout import count
from nvhcf.data.files.tables import Tables
from nvhcf.errors import DataWarning
from nvhcf.evaluation.tidy import Tidy
from nvhcf.journal.combining import CombinedEvents, combine_events, combine_features, count_lost
from nvhcf.journal.logs import as_keys, as_log
from nvhcf.journal.reader import JournalReader
from nvhcf.journal.records import EVENT, LOGGED, SIDES, Value
from nvhcf.journal.writer import Journal
from nvhcf.maintenance.export import typed_like, with_ignored
from nvhcf.runtime.archive import Bookmark
from nvhcf.runtime.replay import Follower, select_overriding
from nvhcf.runtime.view import ModelView


@dataclass(frozen=True)
class Retraining:
    """All that one `retrain` learns from."""

    data: Tidy  # with the journal's entries, and without whoever was removed
    bookmark: Bookmark
    events: CombinedEvents
    logged_values: list[Value]
    unreadable: int

    @classmethod
    def combine(cls, own: Tidy, journal: JournalReader, present: ModelView) -> Self:
        """The tables, `own`, were read before the journal is, so they hold no copy of an entry after the bookmark."""
        changes = journal.changes()
        events = combine_events(own.schema, _as_events(own.tables.events), changes, journal.claims())
        typed = _read_typed(own)
        overriding = [value for value in select_overriding(present, journal, changes.values) if value.source != LOGGED]
        identities = {value[:3] for value in overriding}
        logged = [value for value in changes.values if value[:3] not in identities]
        unreadable = len(events.unreadable)

        tables: dict[Side, pl.DataFrame | None] = {}
        for side in SIDES:
            rows, encoder = getattr(typed, f"{side}_rows"), getattr(typed.schema, f"{side}_encoder")
            table = pl.DataFrame([rows.ids.alias(f"{side}_id"), *rows.table.drop(f"{side}_id", strict=False)])
            features = combine_features(side, table, encoder, changes, overriding)
            table = features.table.with_columns(typed_like(present, side, features.table.to_series()))
            tables[side] = with_ignored(own.schema, side, table) if table.width > 1 or features.has_new else None
            logged += features.logged
            unreadable += len(features.unreadable)

        log = events.events.with_columns(typed_like(present, side, events.events[side]) for side in SIDES)
        data = _as_tidy(own, log, tables)
        return cls(data, Bookmark(journal.id, changes.position, _hash(data, own)), events, logged, unreadable)

    def find_losses(self, present: ModelView, journal: JournalReader) -> list[str]:
        """What the present model has that neither the tables nor the journal do. This changes that model."""
        Follower(present, journal)
        losses = []
        if lost := count_lost(present.events().time, self.events.events):
            losses.append(f"The present model holds {count(lost, 'event')} more than the log and the journal do.")
        for side, table in zip(SIDES, self.data.tables[1:], strict=True):
            if present.members(side).encoder.width and (table is None or table.width == 1):
                losses.append(f"The present model has {side} columns, and these tables have none. Add --{side}s.")
        return losses

    def dataset(self, present: ModelView) -> Dataset:
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # reading the tables gave them already
            dataset = self.data.dataset(self.data.tables)
        return dataset.with_id_types_of(present.members("user").ids, present.members("item").ids)

    def compact(self, journal: Journal, previous_position: int) -> int:
        """Note what the tables hold, and drop as much of it as the previous model holds too, so that a rollback to
        that model misses nothing. Returns the number of events dropped."""
        logged = self.events.logged
        journal.note_logged(logged.positions, [value for value in self.logged_values if value.source != LOGGED])
        events, claims = logged.select_droppable(range(previous_position + 1))
        journal.drop(events, [value for value in self.logged_values if value.position <= previous_position], claims)
        return len(events)


def _read_typed(own: Tidy) -> Dataset:
    """For its feature tables, which include the columns that came with the log."""
    quick = replace(own, settings=own.settings.model_copy(update={"text_model": None}))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return quick.dataset(own.tables)


def _names(has_quantity: bool) -> dict[Role, str]:
    """Those of a `Tidy`'s columns."""
    weight = "quantity" if has_quantity else "weight"
    ids: dict[Role, str] = {"user": "user_id", "item": "item_id", "basket": "basket_id"}
    return ids | {"rating": "rating", "weight": weight, "event": "event", "timestamp": "timestamp"}


def _as_events(tidy: pl.DataFrame) -> pl.DataFrame:
    names = {str(role): name for role, name in _names("quantity" in tidy.columns).items()}
    columns = []
    for role, dtype in EVENT.items():
        column = tidy.get_column(names.get(role, role), default=pl.Series(dtype=dtype).clear(len(tidy))).alias(role)
        columns.append(as_keys(column) if dtype == pl.String and role != "event" else column.cast(dtype))
    return pl.DataFrame(columns)


def _as_tidy(own: Tidy, events: pl.DataFrame, tables: dict[Side, pl.DataFrame | None]) -> Tidy:
    """The tables alone decide what a type weighs and which rating is a like, so no entry can change or block that."""
    rules = own.schema.rules
    names = _names(rules.has_quantity)
    log = as_log(own.schema, events, names)
    settings: dict[str, Any] = {
        f"{role}_column": name if name in log.columns else "none" for role, name in names.items()
    }
    if "event" in log.columns:
        settings["event_weights"] = rules.event_weights
    if "rating" in log.columns:
        settings["like_threshold"] = rules.like_threshold
    for side, table in tables.items():
        settings[f"{side}_key"] = None if table is None else f"{side}_id"
        settings[f"{side}_columns"] = ()
        settings[f"{side}_types"] = {} if table is None else getattr(own.schema.settings, f"{side}_types")
    return replace(own, tables=Tables(log, *tables.values()), settings=own.settings.model_copy(update=settings))


def _hash(data: Tidy, own: Tidy) -> str:
    digest = xxh3_64(f"{version('nvhcf')} {own.schema.settings.model_dump_json()}".encode())
    for table in data.tables:
        if table is not None:
            digest.update(repr(table.schema).encode())
            digest.update(np.sort(table.hash_rows().to_numpy()).tobytes())
    return digest.hexdigest()
