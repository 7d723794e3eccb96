"""Everything that a trained model holds, and how new data changes it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from nvhcf.arrays import Flags, Ints, distinct
from nvhcf.data.columns import Side
from nvhcf.data.dataset import Dataset
from nvhcf.data.events.arrays import EventLog, Events
from nvhcf.data.report import DataReport
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.errors import InputError
from nvhcf.models.histories import events_in as events_in
from nvhcf.models.interactions import NOBODY
from nvhcf.models.scorer import Scorer
from nvhcf.models.training.record import TrainingRecord
from nvhcf.runtime.activity import Activity
from nvhcf.runtime.archive import Bookmark, Origin
from nvhcf.runtime.members import Members
from nvhcf.runtime.vocabulary import without_terms
from nvhcf.settings import Settings
from nvhcf.sparse.rows import Rows

News = tuple[EventLog | None, FeatureRows | None, FeatureRows | None]  # events, user rows and item rows


@dataclass
class State:
    schema: Schema
    users: Members
    items: Members
    scorer: Scorer[Any]
    report: DataReport
    training: TrainingRecord
    origin: Origin | None = None
    bookmark: Bookmark | None = None
    removals: int = 0  # each one numbers the rows anew

    @classmethod
    def of(cls, data: Dataset, scorer: Scorer[Any], training: TrainingRecord) -> Self:
        users = Members(data.users, data.user_rows.table, data.schema.user_encoder)
        items = Members(data.items, data.item_rows.table, data.schema.item_encoder)
        return cls(data.schema, users, items, scorer, data.report, training)

    @property
    def settings(self) -> Settings:
        return self.scorer.settings

    @property
    def events(self) -> Rows:
        """By user, oldest first."""
        return self.scorer.interactions.events

    @property
    def seen(self) -> Rows:
        return self.scorer.interactions.seen

    @property
    def clock(self) -> float:
        """The time of the newest event, NaN if none has one."""
        return self.scorer.interactions.clock.time

    def members(self, side: Side) -> Members:
        return self.users if side == "user" else self.items

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.events)

    @cached_property
    def kinds(self) -> set[int]:
        """The event types that occur."""
        occurs = np.zeros(len(self.schema.event_types) + 1, np.bool_)
        occurs[self.events.value["kind"]] = True
        return {kind for kind in range(-1, len(occurs) - 1) if occurs[kind]}

    def update(self, log: EventLog | None, users: FeatureRows | None, items: FeatureRows | None) -> None:
        interactions = self.scorer.interactions
        described = [
            (side, features, given.ids, *side.merged(given))
            for side, features, given in (
                (self.users, interactions.user_features, users),
                (self.items, interactions.item_features, items),
            )
            if given is not None and len(given.ids)
        ]
        touched = {self.users: NOBODY, self.items: NOBODY}
        for side, features, ids, table, matrix in described:
            rows = side.ids.add(ids)
            self._grow()
            side.put(rows, table)
            touched[side] = np.sort(rows)
            features.put_rows(touched[side], Rows.of(matrix).take(np.argsort(rows)))
        events = Events.none()
        if log is not None and log.user_ids is not None and len(log):
            events = self.timed(log).indexed(self.users.ids.add(log.user_ids), self.items.ids.add(log.item_ids))
            self._grow()
        self.scorer.update(interactions.add(events, touched[self.users], touched[self.items]))
        if "activity" in vars(self):
            self.activity.add(events)
        if "kinds" in vars(self):
            self.kinds.update(np.unique(events.kind).tolist())

    def with_blank_items(self, ids: pl.Series) -> Self:
        """A twin for one query, which also knows these new ids. It shares the arrays, so it lasts until a change."""
        items = Members(self.items.ids.copy(), self.items.features(), self.items.encoder)
        items.ids.add(ids)
        return replace(self, items=items, scorer=self.scorer.with_blank_items(len(items.ids)))

    def move_events(self, source: int, target: int) -> None:
        """Hand all the events of one user to another, at a cost that follows those two."""
        self.scorer.update(self.scorer.interactions.move(source, target))

    def remove(self, users: Ints, items: Ints) -> None:
        """Take these users' events out of every count, then cut these rows out of everything."""
        if not len(users) and not len(items):
            return
        interactions, users = self.scorer.interactions, distinct(users)
        stay_users, stay_items = ~_marked(users, interactions.n_users), ~_marked(items, interactions.n_items)
        if not stay_items.any():
            raise InputError("A model needs at least one item. Add the new ones before removing the last.")
        fans = np.flatnonzero(_marked(interactions.likes.columns.select(items)[1], interactions.n_users)[stay_users])

        self.removals += 1
        self._forget_values_of(users)
        self.scorer.update(interactions.clear(users))
        self.users = self.users if stay_users.all() else self.users.only(stay_users)
        self.items = self.items if stay_items.all() else self.items.only(stay_items)
        for cached in ("activity", "kinds"):
            vars(self).pop(cached, None)
        interactions.keep(stay_users, stay_items)
        self.scorer.keep(stay_users, stay_items)
        self.scorer.update(interactions.add(Events.none(), described_users=fans))

    def timed(self, log: EventLog) -> EventLog:
        """Events that arrive without any times, at a model that knows times, have just happened."""
        return replace(log, time=np.full(len(log), self.clock + 1)) if np.isnan(log.time).all() else log

    def _forget_values_of(self, users: Ints) -> None:
        """A category or a word that nobody else has would tell of them."""
        features = self.scorer.interactions.user_features
        columns, holders = np.unique(features.rows.select(users)[1], return_counts=True)
        encoder, erased = without_terms(self.users.encoder, columns[features.columns.lengths(columns) == holders])
        if len(erased):
            self.schema, self.users.encoder = replace(self.schema, user_encoder=encoder), encoder
            self.scorer.interactions.schema = self.schema
            self.scorer.forget_user_features(erased)

    def _grow(self) -> None:
        self.scorer.interactions.grow(len(self.users.ids), len(self.items.ids))


def _marked(rows: Ints, count: int) -> Flags:
    return np.bincount(rows, minlength=count) > 0
