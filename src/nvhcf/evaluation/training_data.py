"""The training part of a split, read as if nothing else existed, in the form that each kind of recommender takes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import vstack

from nvhcf.baselines.base import Baseline
from nvhcf.data.columns import Side
from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.data.events.arrays import EventLog
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.files.tables import blaming
from nvhcf.data.ids import IdMap
from nvhcf.data.schema import FeatureRows
from nvhcf.data.values import as_times
from nvhcf.errors import DataWarning
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.models.interactions import is_impression
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings

# Settings in which a model may differ from the experiment's, and still be scored against the same truth.
_OWN_READING = {"like_threshold", "event_weights", "half_life_days", "text_model", "user_columns", "item_columns"}


class TrainingData:
    """The like threshold and the weight scales come from these events, and the encoders from their users and items."""

    def __init__(self, training: Tidy) -> None:
        self._tables = training.tables
        self._settings = training.settings
        with blaming("The training part"):
            self.dataset = self._read({})

    def fit(self, model: Recommender, *, features: bool = True) -> None:
        """A model that can be updated gets only the users and items that have training events."""
        with ignoring_data_warnings():
            if isinstance(model, NVHCF):
                changes = self._own_reading(model.settings)
                model.fit(self._read(changes, features=features) if changes or not features else self.dataset)
            elif isinstance(model, Baseline):
                model.fit(self.widened)
            else:
                model.fit(self._plain_events(), self._plain_features("user"), self._plain_features("item"))

    def add_rows_without_events(self, model: NVHCF) -> None:
        with ignoring_data_warnings():
            model.update(None, self._rows_without_events("user"), self._rows_without_events("item"))

    def weigh(self, events: pl.DataFrame) -> pl.DataFrame:
        """Of any events with a user, by the rules of training: whether each `is_like`, and whether it `is_seen`."""
        log = self._read_events(events)
        return pl.DataFrame({"is_like": log.weight > 0, "is_seen": ~is_impression(self.dataset.schema)[log.kind]})

    def label(self, events: pl.DataFrame) -> pl.DataFrame:
        """Each pair among any events, and whether these come to a like by the rules of training."""
        events = events.drop_nulls("user_id")
        users, items = (IdMap(events[key].unique().sort()) for key in PAIR)
        indexed = self._read_events(events).indexed(users.lookup(events["user_id"]), items.lookup(events["item_id"]))
        return _labelled_pairs(self.dataset.schema.feedback(indexed, len(users), len(items)), users, items)

    @cached_property
    def likes(self) -> pl.DataFrame:
        return self._pairs.filter("liked").select(PAIR)

    @cached_property
    def seen(self) -> pl.DataFrame:
        """The pairs with an event other than an impression."""
        data = self.dataset
        events = data.events[~is_impression(data.schema)[data.events.kind]]
        return pl.DataFrame([data.users.take(events.user), data.items.take(events.item)]).unique()

    @cached_property
    def widened(self) -> Dataset:
        """`dataset` with the rows without events, for a model that cannot take them in later."""
        data = self.dataset
        users = self._widened_rows(data.user_rows, "user")
        items = self._widened_rows(data.item_rows, "item")
        feedback = data.schema.feedback(data.events, len(users.ids), len(items.ids))
        return replace(
            data, users=IdMap(users.ids), items=IdMap(items.ids), feedback=feedback, user_rows=users, item_rows=items
        )

    @cached_property
    def _pairs(self) -> pl.DataFrame:
        return _labelled_pairs(self.dataset.feedback, self.dataset.users, self.dataset.items)

    def _own_reading(self, settings: Settings) -> dict[str, Any]:
        """Where a model asks to read the tables otherwise than the experiment does."""
        changes = {}
        for name, value in settings.model_dump(exclude_defaults=True).items():
            if name in ("user_types", "item_types"):
                changes[name] = getattr(self._settings, name) | value
            elif name in _OWN_READING or (name.endswith("_column") and value == "none"):
                changes[name] = value
        return {name: value for name, value in changes.items() if value != getattr(self._settings, name)}

    def _read(self, changes: dict[str, Any], *, features: bool = True) -> Dataset:
        tables = {side: self._rows_with_events(side) if features else None for side in ("user", "item")}
        settings = self._settings.model_copy(update=changes)
        for side in (side for side, table in tables.items() if table is None):
            in_log = getattr(settings, f"{side}_columns") if features else ()
            types = {name: type_ for name, type_ in getattr(settings, f"{side}_types").items() if name in in_log}
            settings = settings.model_copy(update={f"{side}_columns": in_log, f"{side}_types": types})
        with ignoring_data_warnings():
            data = read_dataset(readable(self._tables.events), tables["user"], tables["item"], settings)
        schema = replace(
            data.schema,
            user_encoder=_lenient(data.schema.user_encoder),
            item_encoder=_lenient(data.schema.item_encoder),
        )
        return replace(data, schema=schema)

    def _read_events(self, events: pl.DataFrame) -> EventLog:
        with blaming("The test part"):
            return self.dataset.schema.read_events(readable(events))

    def _rows_with_events(self, side: Side) -> pl.DataFrame | None:
        table = self._tables.features(side)
        if table is None:
            return None
        rows = table.join(self._tables.events, on=f"{side}_id", how="semi")
        return None if rows.is_empty() else rows

    def _rows_without_events(self, side: Side) -> pl.DataFrame | None:
        table = self._tables.features(side)
        if table is None:
            return None
        rows = table.join(self._tables.events, on=f"{side}_id", how="anti")
        return None if rows.is_empty() else rows

    def _widened_rows(self, rows: FeatureRows, side: Side) -> FeatureRows:
        rest = self._rows_without_events(side)
        if rest is None:
            return rows
        with ignoring_data_warnings():
            more = self.dataset.schema.read_features(rest, side)
        ids = pl.concat([rows.ids, more.ids.cast(rows.ids.dtype)])
        return FeatureRows(ids, pl.concat([rows.table, more.table]), vstack([rows.matrix, more.matrix], format="csr"))

    def _plain_features(self, side: Side) -> pl.DataFrame | None:
        """The caller's table, with the columns of the log that describe this side."""
        if not getattr(self._settings, f"{side}_columns"):
            return self._tables.features(side)
        rows = self.widened.user_rows if side == "user" else self.widened.item_rows
        return pl.DataFrame([rows.ids.alias(f"{side}_id"), *rows.table])

    def _plain_events(self) -> pl.DataFrame:
        """The training events for a model that knows nothing of ratings, event types or returns."""
        data = self.dataset
        events = data.events
        log = pl.DataFrame([data.users.take(events.user), data.items.take(events.item), as_times(events.time)])
        log = log.with_columns(weight=events.weight.clip(0)).join(self._pairs, on=PAIR)
        times = ["timestamp"] if log["timestamp"].count() else []
        return log.select(*PAIR, *times, pl.col("weight") * pl.col("liked")).sort(*times, *PAIR, "weight")


def readable(events: pl.DataFrame) -> pl.DataFrame:
    """Without the columns that splitting added, which no model may read."""
    return events.drop("is_like", "cold", "real_user_id", "real_item_id", strict=False)


@contextmanager
def ignoring_data_warnings() -> Iterator[None]:
    """The whole input has had its warnings, and unknown ids are what a test is made of."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        yield


def _lenient(encoder: FeatureEncoder) -> FeatureEncoder:
    """A stray such as "on request" among prices may stand only in the rows that join later."""
    return replace(encoder, readers={name: replace(reader, lenient=True) for name, reader in encoder.readers.items()})


def _labelled_pairs(feedback: Feedback, users: IdMap, items: IdMap) -> pl.DataFrame:
    user = np.arange(len(users)).repeat(np.diff(feedback.indptr))
    return pl.DataFrame(
        {"user_id": users.take(user), "item_id": items.take(feedback.item), "liked": feedback.strength > 0}
    )
