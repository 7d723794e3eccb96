"""Everything that a trained model holds, and how new data changes it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nvhcf.arrays import Array, Flags, Ints
from nvhcf.compiled import kernel
from nvhcf.data.columns import Side
from nvhcf.data.dataset import Dataset
from nvhcf.data.events.arrays import EventLog, Events
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.report import DataReport
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.errors import InputError
from nvhcf.models.interactions import Likes
from nvhcf.models.scorer import Scorer
from nvhcf.models.training.record import TrainingRecord
from nvhcf.runtime.activity import Activity
from nvhcf.runtime.archive import Bookmark, Origin
from nvhcf.runtime.members import Members
from nvhcf.runtime.repeats import Purchases, RepeatRates
from nvhcf.runtime.vocabulary import without_terms
from nvhcf.settings import Settings
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows

EVENT = np.dtype([("weight", np.float32), ("time", np.float64), ("kind", np.int16)])
News = tuple[EventLog | None, FeatureRows | None, FeatureRows | None]  # events, user rows and item rows
_USERS_A_BLOCK = 2048
_NOBODY = np.zeros(0, np.int32)
NO_EVENTS = Events(
    _NOBODY, _NOBODY, np.zeros(0, np.float32), np.zeros(0), np.zeros(0, np.int16), np.zeros(0, np.uint32)
)


@dataclass
class State:
    settings: Settings
    schema: Schema
    users: Members
    items: Members
    events: Rows  # by user, with values of type EVENT
    seen: Rows
    scorer: Scorer[Any]
    clock: float  # the time of the newest event, NaN if none has one
    report: DataReport
    training: TrainingRecord
    origin: Origin | None = None
    bookmark: Bookmark | None = None
    removals: int = 0  # each one numbers the rows anew

    @classmethod
    def of(cls, settings: Settings, data: Dataset, scorer: Scorer[Any], training: TrainingRecord) -> Self:
        schema = data.schema
        return cls(
            settings,
            schema,
            Members(data.users, data.user_rows.table, schema.user_encoder),
            Members(data.items, data.item_rows.table, schema.item_encoder),
            by_user(data.events, len(data.users)),
            seen_in(data.feedback),
            scorer,
            newest(data.events.time),
            data.report,
            training,
        )

    def members(self, side: Side) -> Members:
        return self.users if side == "user" else self.items

    @cached_property
    def repeat_rates(self) -> RepeatRates:
        rates = RepeatRates(np.zeros((len(self.items.ids), 2), np.int64))
        for start in range(0, len(self.events), _USERS_A_BLOCK):
            events = events_in(*self.events.select(slice(start, start + _USERS_A_BLOCK)))
            rates.add(self.purchases(events), len(self.items.ids))
        return rates

    @cached_property
    def activity(self) -> Activity:
        return Activity(self.events)

    @cached_property
    def kinds(self) -> set[int]:
        """The event types that occur."""
        occurs = np.zeros(len(self.schema.event_types) + 1, np.bool_)
        occurs[self.events.value["kind"]] = True
        return {kind for kind in range(-1, len(occurs) - 1) if occurs[kind]}

    def purchases(self, events: Events) -> Purchases:
        return Purchases.among(events, self.schema.rules.decisive)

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
        touched = {self.users: _NOBODY, self.items: _NOBODY}
        for side, features, ids, table, matrix in described:
            rows = side.ids.add(ids)
            self._grow()
            side.put(rows, table)
            touched[side] = np.sort(rows)
            features.put_rows(touched[side], matrix[np.argsort(rows)])
        if log is not None and log.user_ids is not None and len(log):
            user, item = self.users.ids.add(log.user_ids), self.items.ids.add(log.item_ids)
            self._grow()
            self._add_events(self.timed(log).indexed(user, item))
            touched = {
                self.users: np.union1d(touched[self.users], user),
                self.items: np.union1d(touched[self.items], item),
            }
        self.scorer.refresh(touched[self.users], touched[self.items])

    def remove(self, users: Ints, items: Ints) -> None:
        """Cut these rows out of everything, and infer again whoever they had a like with."""
        if not len(users) and not len(items):
            return
        interactions = self.scorer.interactions
        stay_users, stay_items = ~_marked(users, interactions.n_users), ~_marked(items, interactions.n_items)
        if not stay_items.any():
            raise InputError("A model needs at least one item. Add the new ones before removing the last.")
        fans = np.flatnonzero(_marked(interactions.likes.columns.select(items)[1], interactions.n_users)[stay_users])
        liked = np.flatnonzero(_marked(interactions.likes.rows.select(users)[1], interactions.n_items)[stay_items])

        self.removals += 1
        self._forget_values_of(users)
        self.users = self.users if stay_users.all() else self.users.only(stay_users)
        self.items = self.items if stay_items.all() else self.items.only(stay_items)
        self.events, self.seen = self.events.only(stay_users, stay_items), self.seen.only(stay_users, stay_items)
        self.clock = newest(self.events.value["time"])
        for cached in ("repeat_rates", "activity", "kinds"):
            vars(self).pop(cached, None)
        interactions.keep(stay_users, stay_items)
        self.scorer.keep(stay_users, stay_items)
        if len(fans):  # their later likes are now the more recent ones
            interactions.put_likes(fans, Likes.of(self.with_events(fans, NO_EVENTS)[1]))
        self.scorer.refresh(fans, liked)

    def timed(self, log: EventLog) -> EventLog:
        """Events that arrive without any times, at a model that knows times, have just happened."""
        return replace(log, time=np.full(len(log), self.clock + 1)) if np.isnan(log.time).all() else log

    def with_events(self, rows: Ints, more: Events) -> tuple[Events, Feedback]:
        """The stored events of `rows` (-1 for none) and `more`. In both, and in the result, users are positions."""
        known = np.flatnonzero(rows >= 0)
        if len(known):
            stored = events_in(*self.events.select(rows[known]))
            stored = replace(stored, user=known[stored.user].astype(np.int32))
            more = joined(stored, more)
        return more, self.schema.feedback(more, len(rows), len(self.items.ids))

    def _add_events(self, new: Events) -> None:
        rows, position = np.unique(new.user, return_inverse=True)
        events, feedback = self.with_events(rows, replace(new, user=position.astype(np.int32)))
        if "repeat_rates" in vars(self):
            self.repeat_rates.add(self.purchases(events[: -len(new)]), len(self.items.ids), sign=-1)
            self.repeat_rates.add(self.purchases(events), len(self.items.ids))
        if "activity" in vars(self):
            self.activity.add(new)
        if "kinds" in vars(self):
            self.kinds.update(np.unique(new.kind).tolist())
        self.events.assign(rows, **by_user(events, len(rows)).arrays())
        self.seen.assign(rows, **seen_in(feedback).arrays())
        self.scorer.interactions.put_likes(rows, Likes.of(feedback))
        self.clock = float(np.fmax(newest(new.time), self.clock))

    def _forget_values_of(self, users: Ints) -> None:
        """A category or a word that nobody else has would tell of them."""
        features = self.scorer.interactions.user_features
        columns, holders = np.unique(features.rows.select(np.unique(users))[1], return_counts=True)
        encoder, erased = without_terms(self.users.encoder, columns[features.columns.lengths(columns) == holders])
        if len(erased):
            self.schema, self.users.encoder = replace(self.schema, user_encoder=encoder), encoder
            self.scorer.forget_user_features(erased)

    def _grow(self) -> None:
        users = len(self.users.ids)
        self.events.grow(users)
        self.seen.grow(users)
        self.scorer.interactions.grow(users, len(self.items.ids))


def newest(times: Array) -> float:
    return float(np.fmax.reduce(times, initial=np.nan))


def joined(first: Events, second: Events) -> Events:
    return Events(*map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True)))


def _marked(rows: Ints, count: int) -> Flags:
    return np.bincount(rows, minlength=count) > 0


def seen_in(feedback: Feedback) -> Rows:
    return Rows(feedback.indptr, feedback.item, np.ones(len(feedback.item), np.bool_))


def by_user(events: Events, n_users: int) -> Rows:
    indptr = indptr_of(np.bincount(events.user, minlength=n_users))
    items, values = np.empty(len(events), np.int32), np.empty(len(events), EVENT)
    _deal(indptr[:-1].copy(), events.user, events.item, events.weight, events.time, events.kind, items, values)
    return Rows(indptr, items, values)


@kernel
def _deal(
    free: Ints, user: Ints, item: Ints, weight: Array, time: Array, kind: Ints, items: Ints, values: Array
) -> None:
    for event in range(len(user)):
        at = free[user[event]]
        free[user[event]] += 1
        items[at], own = item[event], values[at]
        own["weight"], own["time"], own["kind"] = weight[event], time[event], kind[event]


def events_in(indptr: Ints, index: Array, value: Array) -> Events:
    user = np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])
    return Events(
        user, index, value["weight"].copy(), value["time"].copy(), value["kind"].copy(), np.zeros(len(user), np.uint32)
    )
