"""Everything that a trained model holds, and how new data changes it."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nvhcf.arrays import Array, Ints
from nvhcf.data.dataset import Dataset
from nvhcf.data.events import EventLog, Events
from nvhcf.data.feedback import Feedback
from nvhcf.data.report import DataReport
from nvhcf.data.schema import FeatureRows, Schema
from nvhcf.inference.evidence import AtFit, Evidence, Likes
from nvhcf.inference.scorer import Scorer
from nvhcf.model.members import Members, balanced
from nvhcf.ranking.rows import Rows
from nvhcf.settings import Settings
from nvhcf.training.record import TrainingRecord

EVENT = np.dtype([("weight", np.float32), ("time", np.float64), ("kind", np.int16)])
_NOBODY = np.zeros(0, np.int32)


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
            float(np.fmax.reduce(data.events.time)),
            data.report,
            training,
        )

    def update(self, log: EventLog | None, users: FeatureRows | None, items: FeatureRows | None) -> None:
        evidence = self.scorer.evidence
        described = [
            (side, features, given.ids, *side.merged(given))
            for side, features, given in (
                (self.users, evidence.user_features, users),
                (self.items, evidence.item_features, items),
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
            log = self.timed(log)
            user, item = self.users.ids.add(log.user_ids), self.items.ids.add(log.item_ids)
            self._grow()
            rows, position = np.unique(user, return_inverse=True)
            events, feedback = self.with_events(rows, log.indexed(position, item))
            self.events.assign(rows, **by_user(events, len(rows)).arrays())
            self.seen.assign(rows, **seen_in(feedback).arrays())
            evidence.put_likes(rows, Likes.of(feedback))
            self.clock = float(np.fmax.reduce(log.time, initial=self.clock))
            touched = {
                self.users: np.union1d(touched[self.users], rows),
                self.items: np.union1d(touched[self.items], item),
            }
        self.scorer.refresh(touched[self.users], touched[self.items])

    def timed(self, log: EventLog) -> EventLog:
        """Events that arrive without any times, at a model that knows times, have just happened."""
        return replace(log, time=np.full(len(log), self.clock + 1)) if np.isnan(log.time).all() else log

    def with_events(self, rows: Ints, more: Events) -> tuple[Events, Feedback]:
        """The stored events of `rows` (-1 for none) and `more`. In both, and in the result, users are positions."""
        known = np.flatnonzero(rows >= 0)
        if len(known):
            stored = events_in(*self.events.select(rows[known]))
            stored = replace(stored, user=known[stored.user].astype(np.int32))
            more = Events(*map(np.concatenate, zip(vars(stored).values(), vars(more).values(), strict=True)))
        return more, self.schema.feedback(more, len(rows), len(self.items.ids))

    def _grow(self) -> None:
        users = len(self.users.ids)
        self.events.grow(users)
        self.seen.grow(users)
        self.scorer.evidence.grow(users, len(self.items.ids))


def evidence_in(data: Dataset, likes: Likes) -> Evidence:
    users = balanced(data.user_rows.matrix, data.schema.user_encoder)
    items = balanced(data.item_rows.matrix, data.schema.item_encoder)
    return Evidence(likes, users, items, AtFit.of(likes, data.feedback.item))


def seen_in(feedback: Feedback) -> Rows:
    return Rows(feedback.indptr, feedback.item, np.ones(len(feedback.item), np.float32))


def by_user(events: Events, n_users: int) -> Rows:
    order = np.argsort(events.user, kind="stable")
    values = np.empty(len(events), EVENT)
    for name in EVENT.names or ():
        values[name] = getattr(events, name)[order]
    indptr = np.concatenate([[0], np.bincount(events.user, minlength=n_users).cumsum()])
    return Rows(indptr, events.item[order], values)


def events_in(indptr: Ints, index: Ints, value: Array) -> Events:
    user = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    return Events(user, index, *(np.ascontiguousarray(value[name]) for name in EVENT.names or ()))
