"""What is known of users and items: events, likes and encoded features, on row numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Floats, Ints, distinct
from nvhcf.data.events.arrays import Events
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.schema import Schema
from nvhcf.models import fields
from nvhcf.models.clock import Clock
from nvhcf.models.fields import NOT_SAVED, Axes, ByItem, ByUser, UsersByItems
from nvhcf.models.histories import EVENT, Timeline, by_user, events_in, joined
from nvhcf.sparse.rows import Rows, TwoWay

_USERS_A_BLOCK = 131_072
NOBODY = np.zeros(0, np.int32)
IMPRESSIONS = ("impression", "shown")  # event types that say what the site did, and not what the user did


@dataclass(frozen=True)
class UserBatch:
    """Some users, with a row of each matrix for each. `rows` is -1 for a user whom the model does not hold."""

    rows: Ints
    events: Rows
    likes: Rows
    seen: Rows
    features: Rows
    is_stored: bool = False  # nothing differs from what the model holds of them
    backdated: Flags | None = None  # whose list is for the time of their last event, and not for now
    are_regulars: bool = False  # none counts as a newcomer, so that all scores are on one scale

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Ints) -> "UserBatch":
        if isinstance(part, slice) and part.indices(len(self)) == (0, len(self), 1):
            return self
        events, likes, seen, features = (
            rows.take(part) for rows in (self.events, self.likes, self.seen, self.features)
        )
        backdated = None if self.backdated is None else self.backdated[part]
        return UserBatch(self.rows[part], events, likes, seen, features, self.is_stored, backdated, self.are_regulars)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.events, self.likes)


class Change(NamedTuple):
    """The same users before and after their events or features changed, and the items concerned."""

    before: UserBatch
    after: UserBatch
    items: Ints
    urgent_items: Ints  # those of them whose update cannot wait for more likes


@dataclass
class Interactions:
    schema: Schema = field(metadata=NOT_SAVED)
    events: Annotated[Rows, Axes("user", "item", EVENT)]
    guest_events: Annotated[Rows, Axes(None, "item", EVENT)]  # a row for each basket without a customer
    likes: Annotated[TwoWay, Axes("user", "item")]
    seen: UsersByItems  # the pairs with any event but an impression
    user_features: Annotated[TwoWay, Axes("user")]
    item_features: Annotated[TwoWay, Axes("item")]
    support: ByItem  # likes by users who have another. Only these say what an item goes with.
    listed: ByItem  # the position at which it came
    trained_users: ByUser  # who and what the networks were trained on
    trained_items: ByItem
    has_baskets: bool
    repeat_share: float  # repeats for each like, at the fit
    clock: Clock

    @classmethod
    def of(
        cls,
        schema: Schema,
        events: Events,
        guest_events: Events,
        user_features: csr_array,
        item_features: csr_array,
        clock: Clock | None = None,
        feedback: Feedback | None = None,
    ) -> Self:
        """`feedback` is the events folded, if the caller has that."""
        n_users, n_items = user_features.shape[0], item_features.shape[0]
        clock = clock or Clock.of(events.time)
        if feedback is None or is_impression(schema)[events.kind].any():
            feedback = _fold(schema, events, n_users, n_items)
        likes, seen = _likes_and_seen(feedback)
        positions, guest_positions = clock.positions(events.time), clock.positions(guest_events.time)
        listed = np.full(n_items, np.inf, np.float32)
        np.minimum.at(listed, events.item, positions)
        np.minimum.at(listed, guest_events.item, guest_positions)
        data = cls(
            schema,
            by_user(events, n_users, positions),
            by_user(guest_events, guest_events.user.max(initial=-1) + 1, guest_positions),
            TwoWay(likes, n_items),
            seen,
            TwoWay.of(user_features),
            TwoWay.of(item_features),
            np.bincount(_supporting(likes), minlength=n_items).astype(np.float32),
            np.where(np.isinf(listed), 0, listed),  # what has never sold has been there all along
            likes.lengths() > 0,
            np.bincount(seen.index, minlength=n_items) > 0,
            bool(events.basket.any() or len(guest_events)),
            0.0,
            clock,
        )
        occasions = sum(len(users.timeline.item) for users in data.everyone())
        data.repeat_share = occasions / max(likes.entries, 1) - 1
        return data

    @property
    def n_users(self) -> int:
        return len(self.likes.rows)

    @property
    def n_items(self) -> int:
        return self.likes.width

    def stored(self, rows: Ints) -> UserBatch:
        events, likes, seen = self.events.take(rows), self.likes.rows.take(rows), self.seen.take(rows)
        return UserBatch(rows, events, likes, seen, self.user_features.rows.take(rows), is_stored=True)

    def everyone(self) -> Iterator[UserBatch]:
        """In blocks, for their memory."""
        for start in range(0, self.n_users, _USERS_A_BLOCK):
            yield self.stored(np.arange(start, min(start + _USERS_A_BLOCK, self.n_users)))

    def nobody(self) -> UserBatch:
        """One new user, of whom nothing is known."""
        return self.supposing(np.full(1, -1), Events.none(), Rows.empty(1))

    def supposing(self, rows: Ints, more: Events, features: Rows) -> UserBatch:
        """These users (-1 for a new one) with `more` events, whose users are positions in `rows`. Nothing changes."""
        positions = self.clock.positions(more.time)
        users = self._extended(rows, more, positions, features)
        # The model has all of a known user's past, so a history that ends in it asks what came next at that time.
        latest = np.full(len(rows), -1, np.float32)
        np.maximum.at(latest, more.user, positions)
        return replace(users, backdated=(rows >= 0) & (latest > 0) & (latest < np.float32(self.clock.position)))

    def batch_of(self, rows: Ints, events: Events, positions: Floats, features: Rows) -> UserBatch:
        """Users who have these events and no others."""
        likes, seen = _likes_and_seen(_fold(self.schema, events, len(rows), self.n_items))
        return UserBatch(rows, by_user(events, len(rows), positions), likes, seen, features)

    def guests(self, events: Rows) -> UserBatch:
        """Baskets without a customer, each as a user of its own."""
        indptr, items, values = events.select()
        nobody = np.full(len(events), -1, np.int32)
        return self.batch_of(
            nobody, events_in(indptr, items, values), values["position"].copy(), Rows.empty(len(nobody))
        )

    def grow(self, users: int, items: int) -> None:
        known = self.n_items
        fields.grow(self, {"user": users, "item": items})
        self.listed[known:] = self.clock.position

    def add(self, new: Events, described_users: Ints = NOBODY, described_items: Ints = NOBODY) -> Change:
        """The described ones have just got new features."""
        rows = distinct(np.concatenate([new.user, described_users]))
        new = replace(new, user=np.searchsorted(rows, new.user).astype(np.int32))
        before = self.stored(rows)
        # A crowd of passers-by must not make the regulars' past look old.
        first_events = int(np.count_nonzero(before.events.lengths(distinct(new.user)) == 0))
        positions = self.clock.advance(new.time, len(new) - first_events)
        after = self._extended(rows, new, positions, before.features)
        self._replace(before, after)
        return Change(before, after, distinct(np.concatenate([new.item, described_items])), described_items)

    def move(self, source: int, target: int) -> Change:
        """Hand one user's events to another."""
        rows = np.array(sorted([source, target]))
        before = self.stored(rows)
        indptr, items, values = before.events.select()
        events = replace(events_in(indptr, items, values), user=np.full(len(items), int(target > source), np.int32))
        after = self.batch_of(rows, events, values["position"].copy(), before.features)
        self._replace(before, after)
        return Change(before, after, distinct(items), NOBODY)

    def clear(self, rows: Ints) -> Change:
        """Take away every event of these sorted, distinct users."""
        before = self.stored(rows)
        after = self.batch_of(rows, Events.none(), np.zeros(0, np.float32), before.features)
        self._replace(before, after)
        items = distinct(before.likes.select()[1])
        return Change(before, after, items, items)

    def keep(self, users: Flags, items: Flags) -> None:
        fields.keep(self, {"user": users, "item": items})
        if not items.all():
            self.support = np.bincount(_supporting(self.likes.rows), minlength=self.n_items).astype(np.float32)

    def _extended(self, rows: Ints, more: Events, positions: Floats, features: Rows) -> UserBatch:
        known = np.flatnonzero(rows >= 0)
        if len(known):
            indptr, items, values = self.events.select(rows[known])
            stored = events_in(indptr, items, values)
            more = joined(replace(stored, user=known[stored.user].astype(np.int32)), more)
            positions = np.concatenate([values["position"], positions])
        return self.batch_of(rows, more, positions, features)

    def _replace(self, before: UserBatch, after: UserBatch) -> None:
        rows = before.rows
        np.subtract.at(self.support, _supporting(before.likes), np.float32(1))
        np.add.at(self.support, _supporting(after.likes), np.float32(1))
        self.events.assign(rows, *after.events.select())
        self.seen.assign(rows, *after.seen.select())
        self.likes.put_rows(rows, after.likes)


def is_impression(schema: Schema) -> Flags:
    """For each event type, and last for none."""
    return np.array(
        [name in IMPRESSIONS and not weight for name, weight in schema.rules.event_weights.items()] + [False]
    )


def _fold(schema: Schema, events: Events, n_users: int, n_items: int) -> Feedback:
    if not events.weight.all():
        events = events[~is_impression(schema)[events.kind]]
    return schema.feedback(events, n_users, n_items)


def _likes_and_seen(feedback: Feedback) -> tuple[Rows, Rows]:
    seen = Rows(feedback.indptr, feedback.item, np.ones(len(feedback.item), np.bool_))
    return Rows.without_zeros(feedback.indptr, feedback.item, feedback.strength), seen


def _supporting(likes: Rows) -> Ints:
    """The items of the users who like more than one."""
    return likes.select(np.flatnonzero(likes.lengths() > 1))[1]
