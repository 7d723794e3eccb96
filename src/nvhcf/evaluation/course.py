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
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.files.tables import blaming
from nvhcf.data.ids import IdMap
from nvhcf.data.schema import FeatureRows
from nvhcf.data.values import as_times
from nvhcf.errors import DataWarning
from nvhcf.evaluation.protocol import Recommender
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings

# Settings in which a model may differ from the exam, and still be marked against the same answers.
_OWN_READING = {"like_threshold", "event_weights", "half_life_days", "text_model"}


class Course:
    """The like threshold and the weight scales come from these events, and the encoders from their users and items."""

    def __init__(self, training: Tidy) -> None:
        self._tables, self._settings = training.tables, training.settings
        with blaming("The training part"):
            self.dataset = self._read({})
        self.seen = pairs_in(self.dataset.feedback, self.dataset.users, self.dataset.items)

    def teach(self, model: Recommender, *, features: bool = True) -> None:
        """Fit on the training part. Users and items without training events join afterwards, where that is possible."""
        with quietly():
            if isinstance(model, NVHCF):
                changes = self._own_reading(model.settings)
                model.fit(self._read(changes, features=features) if changes or not features else self.dataset)
                if features:
                    model.update(user_features=self._eventless("user"), item_features=self._eventless("item"))
            elif isinstance(model, Baseline):
                model.fit(self.widened)
            else:
                model.fit(*self._tables._replace(events=self._weighed()))

    def _own_reading(self, settings: Settings) -> dict[str, Any]:
        """Where a model asks to read the tables otherwise than the exam does."""
        changes = {}
        for name, value in settings.model_dump(exclude_defaults=True).items():
            if name in ("user_types", "item_types"):
                changes[name] = getattr(self._settings, name) | value
            elif name in _OWN_READING or (name.endswith("_column") and value == "none"):
                changes[name] = value
        return {name: value for name, value in changes.items() if value != getattr(self._settings, name)}

    def _read(self, changes: dict[str, Any], *, features: bool = True) -> Dataset:
        events, tables = self._tables.events, []
        for side in ("user", "item"):
            table = self._tables.features(side) if features else None
            own = None if table is None else table.join(events, on=f"{side}_id", how="semi")
            tables.append(None if own is None or own.is_empty() else own)
            changes = changes | ({f"{side}_types": {}} if tables[-1] is None else {})
        with quietly():
            data = read_dataset(events, tables[0], tables[1], self._settings.model_copy(update=changes))
        users, items = map(_lenient, (data.schema.user_encoder, data.schema.item_encoder))
        return replace(data, schema=replace(data.schema, user_encoder=users, item_encoder=items))

    def _eventless(self, side: Side) -> pl.DataFrame | None:
        """The feature rows that `_read` left out."""
        table = self._tables.features(side)
        rest = None if table is None else table.join(self._tables.events, on=f"{side}_id", how="anti")
        return None if rest is None or rest.is_empty() else rest

    @cached_property
    def widened(self) -> Dataset:
        """The training data and the rows without events, for a model that cannot take them in later."""
        data = self.dataset

        def widen(rows: FeatureRows, side: Side) -> FeatureRows:
            if (rest := self._eventless(side)) is None:
                return rows
            with quietly():
                more = data.schema.read_features(rest, side)
            ids, table = pl.concat([rows.ids, more.ids.cast(rows.ids.dtype)]), pl.concat([rows.table, more.table])
            return FeatureRows(ids, table, vstack([rows.matrix, more.matrix], format="csr"))

        users, items = widen(data.user_rows, "user"), widen(data.item_rows, "item")
        feedback = data.schema.feedback(data.events, len(users.ids), len(items.ids))
        ids = IdMap(users.ids), IdMap(items.ids)
        return replace(data, users=ids[0], items=ids[1], feedback=feedback, user_rows=users, item_rows=items)

    def _weighed(self) -> pl.DataFrame:
        """The training events for a model that knows nothing of ratings, event types or returns."""
        data, events = self.dataset, self.dataset.events
        log = pl.DataFrame([data.users.take(events.user), data.items.take(events.item), as_times(events.time)])
        log = log.with_columns(weight=events.weight.clip(0)).join(self.seen, on=PAIR)
        times = ["timestamp"] * (log["timestamp"].count() > 0)
        return log.select(*PAIR, *times, pl.col("weight") * pl.col("liked")).sort(*times, *PAIR, "weight")


@contextmanager
def quietly() -> Iterator[None]:
    """The whole input has had its warnings, and unknown ids are what a test is made of."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        yield


def _lenient(encoder: FeatureEncoder) -> FeatureEncoder:
    """A stray such as "on request" among prices may stand only in the rows that join later."""
    return replace(encoder, readers={name: replace(reader, lenient=True) for name, reader in encoder.readers.items()})


def pairs_in(feedback: Feedback, users: IdMap, items: IdMap) -> pl.DataFrame:
    user = np.arange(len(users)).repeat(np.diff(feedback.indptr))
    return pl.DataFrame(
        {"user_id": users.take(user), "item_id": items.take(feedback.item), "liked": feedback.strength > 0}
    )
