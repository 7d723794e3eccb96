"""The users whom a request is about: stored, or inferred on the spot from what the request tells of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Ints
from nvhcf.data.columns import named
from nvhcf.data.events.arrays import Events
from nvhcf.data.events.feedback import Feedback
from nvhcf.data.files.tables import Table
from nvhcf.data.ids import IdMap, as_ids, integers_if_all, unite
from nvhcf.errors import InputError
from nvhcf.models.histories import by_user, events_in, joined
from nvhcf.models.interactions import UserBatch
from nvhcf.runtime.arguments import ids_in, is_table, warn, warn_of_unknown
from nvhcf.runtime.state import State
from nvhcf.sparse.rows import Rows


class Group(NamedTuple):
    """Users who are scored together, because all are stored as they are, or all are inferred on the spot."""

    positions: Ints  # among the query's users
    profiles: Any
    rows: Ints  # of each user in the three below
    seen: Rows
    likes: Rows
    features: Rows


class _Profiles(NamedTuple):
    """The feature rows that came with a request."""

    line: Ints  # of each user in the two below, or -1
    table: pl.DataFrame
    matrix: csr_array


class QueryUsers:
    """People are the distinct ones among the users asked for."""

    def __init__(
        self,
        state: State,
        users: Any,
        history: Table = None,
        features: Table = None,
        basket: Table = None,
        *,
        offers_history: bool = False,
    ) -> None:
        """If the history may be offered again, its unknown items count too, and `state` is a twin that knows them."""
        if not isinstance(users, list) and users is not None:
            users = [users] if isinstance(users, int | str) else ids_in(users, "users")
        self.state, self._given = state, users
        self.rows = state.users.everyone() if users is None else state.users.ids.lookup(users)
        self._is_inferred = self.rows < 0
        self._all_known = not np.count_nonzero(self._is_inferred)
        if not self._all_known and self.ids.null_count():
            raise InputError(f"User number {self.ids.is_null().arg_true()[0] + 1} has an empty id.")
        self._history = None if history is None else self._read_history(history, keep_unknown=offers_history)
        self.baskets = None if basket is None else self._read_history(basket, "basket")  # a row for each person
        self._profiles = None if features is None else self._read_features(features)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def ids(self) -> pl.Series:
        """In the model's type and spelling if it knows them all, and otherwise as given."""
        return self.state.users.ids.take(self.rows) if self._all_known else as_ids(self._given)

    def id_column(self, positions: Ints) -> Array | pl.Series:
        if self._all_known:
            return self.state.users.ids.column(self.rows[positions])
        return self.ids[positions.astype(np.uint32)]

    def one_id(self, position: int, times: int) -> pl.Series:
        if self._all_known:
            ids = self.state.users.ids
            column = ids.series.new_from_index(int(self.rows[position]), times)
            return integers_if_all(column) if ids.integers else column
        return self.ids.new_from_index(position, times)

    @cached_property
    def people(self) -> tuple[IdMap, Ints]:
        """The distinct users, and each requested user's position among them."""
        people = IdMap(self.ids if len(self) == 1 else unite([self.ids]))
        return people, np.zeros(1, np.int32) if len(self) == 1 else people.lookup(self.ids)

    def groups(self, part: slice) -> list[Group]:
        positions, inferred = np.arange(part.start, part.stop), self._is_inferred[part]
        if not np.count_nonzero(inferred):
            return [self._stored(positions)] if len(positions) else []
        stored = [] if inferred.all() else [self._stored(positions[~inferred])]
        return [*stored, self._inferred(positions[inferred])]

    def group(self, positions: Ints) -> Group:
        """Some of the users of one of the `groups`."""
        return self._inferred(positions) if self._is_inferred[positions[0]] else self._stored(positions)

    def batch(self, positions: Ints) -> UserBatch:
        """With the request's events on top of the stored ones."""
        told = Events.none()
        if self._history is not None:
            told = events_in(*self._history.select(self.people[1][positions]))
        if self.baskets is not None:  # each is one moment, after all else
            basket = events_in(*self.baskets.select(self.people[1][positions]))
            latest = np.full(len(positions), self.state.clock)
            np.fmax.at(latest, told.user, told.time)
            told = joined(told, replace(basket, time=latest[basket.user] + 1))
        return self.state.scorer.interactions.supposing(self.rows[positions], told, self._features(positions))

    def events(self, positions: Ints) -> tuple[Events, Feedback]:
        """The stored ones and the request's, with the users numbered from 0."""
        events = events_in(*self.batch(positions).events.select())
        return events, self.state.schema.feedback(events, len(positions), len(self.state.items.ids))

    def profile(self, position: int) -> pl.DataFrame:
        """The feature row that counts for one user."""
        if self._profiles is not None and (line := self._profiles.line[position]) >= 0:
            return self._profiles.table[int(line)]
        return self.state.users.rows(self.rows[position : position + 1])

    def _features(self, positions: Ints) -> Rows:
        """The encoded rows that count."""
        stored, rows, given = self.state.scorer.interactions.user_features, self.rows[positions], self._profiles
        if given is not None and (given.line[positions] >= 0).all():
            return Rows.of(given.matrix).take(given.line[positions])
        features, known = Rows.empty(len(rows)), np.flatnonzero(rows >= 0)
        if len(known):
            features.assign(known, *stored.rows.select(rows[known]))
        if given is not None:
            told = np.flatnonzero(given.line[positions] >= 0)
            features.assign(told, *Rows.of(given.matrix).select(given.line[positions[told]]))
        return features

    def _stored(self, positions: Ints) -> Group:
        return self._group(positions, self.state.scorer.interactions.stored(self.rows[positions]))

    def _inferred(self, positions: Ints) -> Group:
        return self._group(positions, self.batch(positions))

    def _group(self, positions: Ints, users: UserBatch) -> Group:
        profiles = self.state.scorer.profiles(users)
        return Group(positions, profiles, np.arange(len(positions)), users.seen, users.likes, users.features)

    def _read_history(self, history: Table, argument: str = "history", keep_unknown: bool = False) -> Rows:
        state, (people, of_user) = self.state, self.people
        if not is_table(history):
            history = {"item_id": ids_in(history, argument)}
        log = state.timed(state.schema.read_events(history, need_user=len(people) != 1))
        person = np.zeros(len(log), np.int32) if log.user_ids is None else people.lookup(log.user_ids)
        is_asked_for = person >= 0
        if len(log) and len(people) and not is_asked_for.any():
            warn(f"No row of the {argument} belongs to a user who was asked for. Check that the ids are spelt alike.")
        item = state.items.ids.lookup(log.item_ids)
        if keep_unknown and state.scorer.ranks_repeats and (is_unknown := (item < 0) & is_asked_for).any():
            self.state = state.with_blank_items(unite([log.item_ids.filter(is_unknown)]))
            item = self.state.items.ids.lookup(log.item_ids)
        warn_of_unknown(log.item_ids, (item < 0) & is_asked_for, f"the {argument}")
        events = by_user(log.indexed(person, item)[is_asked_for & (item >= 0)], len(people))
        self._is_inferred |= events.lengths(of_user) > 0
        return events

    def _read_features(self, features: Table) -> _Profiles:
        state = self.state
        if len(self) == 1 and isinstance(features, Mapping) and _is_bare_profile(features, state):
            features = [{"user_id": self.ids[0], **features}]
        given = state.schema.read_features(features, "user")
        is_own = len(self) == 1 and given.ids.to_list() == self.ids.to_list()
        line = np.zeros(1, np.int32) if is_own else IdMap(given.ids).lookup(self.ids)
        if len(line) and len(given.ids) and not (line >= 0).any():
            warn("No row of user_features belongs to a user who was asked for. Check that the ids are spelt alike.")
        self._is_inferred |= line >= 0
        return _Profiles(line, *state.users.merged(given))


def _is_bare_profile(features: Mapping[Any, Any], state: State) -> bool:
    return not any(named(list(map(str, features)), key) for key in ["user_id", *state.schema.keys["user"]])
