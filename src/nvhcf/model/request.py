"""From the arguments of `recommend` and `predict` to lists and scores. Nothing here changes the model."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Ints
from nvhcf.data.columns import listed, named
from nvhcf.data.events import Events
from nvhcf.data.ids import IdMap, as_ids, unite
from nvhcf.data.layout import count
from nvhcf.data.tables import Table
from nvhcf.errors import DataWarning, InputError
from nvhcf.inference.evidence import Likes
from nvhcf.model.state import State, by_user, events_in, seen_in
from nvhcf.ranking.rows import Rows
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import pair_scores, top_k

Columns = dict[str, Array | pl.Series]

_ROWS_A_BATCH = 2**18
_SOURCES = pl.Series(["fallback", "features", "history", "history"])
_NO_EVENTS = Events(*(np.zeros(0, dtype) for dtype in (np.int32, np.int32, np.float32, np.float64, np.int16)))


class _Group(NamedTuple):
    """Users who are scored together, because all are stored as they are, or all are inferred on the spot."""

    profiles: Any
    rows: Ints  # of each user in the three below
    seen: Rows
    likes: Rows
    features: Rows


class Audience:
    """The users of a request, with what the request tells of them. People are the distinct ones among them."""

    def __init__(self, state: State, users: Any, history: Table = None, features: Table = None) -> None:
        self._state, known = state, state.users.ids
        self._given = users
        self._rows = np.arange(len(known), dtype=np.int32) if users is None else known.lookup(users)
        self._is_inferred = self._rows < 0
        self._all_known = not self._is_inferred.any()
        if not self._all_known and self.ids.null_count():
            raise InputError(f"User number {self.ids.is_null().arg_true()[0] + 1} has an empty id.")
        self._features: tuple[Ints, Rows] | None = None
        self._history = None if history is None else self._read_history(history)
        if features is not None:
            self._read_features(features)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def ids(self) -> pl.Series:
        """In the model's type and spelling if it knows them all, and otherwise as given."""
        return self._state.users.ids.take(self._rows) if self._all_known else as_ids(self._given)

    def id_column(self, positions: Ints) -> Array | pl.Series:
        if self._all_known:
            return self._state.users.ids.column(self._rows[positions])
        return self.ids[positions.astype(np.uint32)]

    @cached_property
    def people(self) -> tuple[IdMap, Ints]:
        """The distinct users, and each requested user's position among them."""
        people = IdMap(self.ids if len(self) == 1 else unite([self.ids]))
        return people, people.lookup(self.ids)

    def groups(self, part: slice) -> list[tuple[Ints, _Group]]:
        """With the positions in `part` that each holds."""
        inferred = self._is_inferred[part]
        (stored,), (told,), groups = (~inferred).nonzero(), inferred.nonzero(), []
        if len(stored):
            scorer, rows = self._state.scorer, self._rows[part][stored]
            likes, features = scorer.evidence.likes.rows, scorer.evidence.user_features.rows
            groups.append((stored, _Group(scorer.stored(rows), rows, self._state.seen, likes, features)))
        if len(told):
            groups.append((told, self._inferred(told + part.start)))
        return groups

    def _inferred(self, positions: Ints) -> _Group:
        state, rows, events = self._state, self._rows[positions], _NO_EVENTS
        evidence = state.scorer.evidence
        if self._history is not None:
            events = events_in(*self._history.select(self.people[1][positions]))
        _, feedback = state.with_events(rows, events)

        features, known = Rows.empty(len(rows)), np.flatnonzero(rows >= 0)
        if len(known):
            features.assign(known, *evidence.user_features.rows.select(rows[known]))
        if self._features is not None:
            line, given = self._features
            told = np.flatnonzero(line[positions] >= 0)
            features.assign(told, *given.select(line[positions[told]]))
        histories = evidence.supposing(
            rows, Likes.of(feedback), features.matrix(slice(None), evidence.user_features.width)
        )
        return _Group(
            state.scorer.inferred(histories),
            np.arange(len(rows)),
            seen_in(feedback),
            Rows.of(histories.likes),
            features,
        )

    def _read_history(self, history: Table) -> Rows:
        state, (people, of_user) = self._state, self.people
        if not is_table(history):
            history = {"item_id": as_ids(history)}
        log = state.timed(state.schema.read_events(history, need_user=len(people) != 1))
        person = np.zeros(len(log), np.int32) if log.user_ids is None else people.lookup(log.user_ids)
        if len(log) and len(people) and not (person >= 0).any():
            warn("No row of the history belongs to a user who was asked for. Check that the ids are spelt alike.")
        item = state.items.ids.lookup(log.item_ids)
        warn_of_unknown(log.item_ids, (item < 0) & (person >= 0), "the history")
        events = by_user(log.indexed(person, item)[(person >= 0) & (item >= 0)], len(people))
        self._is_inferred |= events.lengths(of_user) > 0
        return events

    def _read_features(self, features: Table) -> None:
        state = self._state
        if len(self) == 1 and isinstance(features, Mapping) and _is_bare_profile(features, state):
            features = [{"user_id": self.ids[0], **features}]
        given = state.schema.read_features(features, "user")
        line = IdMap(given.ids).lookup(self.ids)
        if len(line) and len(given.ids) and not (line >= 0).any():
            warn("No row of user_features belongs to a user who was asked for. Check that the ids are spelt alike.")
        self._features = line, Rows.of(state.users.merged(given)[1])
        self._is_inferred |= line >= 0


class Request:
    """One call of `recommend`, checked and with its ids looked up."""

    def __init__(
        self, state: State, audience: Audience, k: int, items: Any, exclude: Any, filter_seen: bool, details: bool
    ) -> None:
        if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
            raise InputError(f"k must be a whole number of at least 1, not {k!r}.")
        self._state, self._audience, self._filter_seen, self._details = state, audience, filter_seen, details
        self._k = int(min(k, len(state.items.ids)))
        self._allowed = None if items is None else self._item_rows(items, "items")
        self._denied = None if exclude is None else self._read_exclude(exclude)

    def parts(self) -> list[slice]:
        size = min(max(_ROWS_A_BATCH // self._k, 1), 2**15)
        return [slice(start, start + size) for start in range(0, max(len(self._audience), 1), size)]

    def lists(self, part: slice) -> Columns:
        scorer, n_users = self._state.scorer, min(part.stop, len(self._audience)) - part.start
        shape = n_users, self._k if self._allowed is None else min(self._k, len(self._allowed))
        best, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
        spread, source = np.empty_like(scores), np.empty(n_users, np.uint32)
        for positions, group in self._audience.groups(part):
            unranked = scorer.scores(group.profiles)
            terms = [*unranked.terms, *[Bar(group.rows, group.seen)] * self._filter_seen]
            if self._denied is not None:
                terms.append(Bar(self._denied[0][positions + part.start], self._denied[1]))
            found, scores[positions] = top_k(unranked.dense, terms, self._k, self._allowed, scorer.workers)
            best[positions] = found
            if self._details:
                user, slot = np.nonzero(found >= 0)
                spread[positions[user], slot] = scorer.score_std(group.profiles, user, found[user, slot])
                described = (group.features.lengths(group.rows) > 0) & scorer.settings.user_prior
                source[positions] = 2 * (group.likes.lengths(group.rows) > 0) + described

        filled = best >= 0
        user, slot = np.nonzero(filled)
        columns: Columns = {
            "user_id": self._audience.id_column(user + part.start),
            "item_id": self._state.items.ids.column(best[filled]),
            "rank": slot + 1,
            "score": scores[filled],
        }
        return columns | {"score_std": spread[filled], "source": _SOURCES[source[user]]} if self._details else columns

    def _item_rows(self, items: Any, argument: str) -> Ints:
        ids = as_ids(_id_column(items, argument))
        rows = self._state.items.ids.lookup(ids)
        warn_of_unknown(ids, rows < 0, argument)
        return np.unique(rows[rows >= 0])

    def _read_exclude(self, exclude: Any) -> tuple[Ints, Rows]:
        """Rows of denied items, and which of them is each user's."""
        if not is_table(exclude):
            rows = self._item_rows(exclude, "exclude")
            denied = Rows(np.array([0, len(rows)]), rows, np.ones(len(rows), np.float32))
            return np.zeros(len(self._audience), np.int32), denied
        (people, of_user), items = self._audience.people, self._state.items.ids
        user_ids, item_ids = self._state.schema.read_pairs(exclude)
        person, item = people.lookup(user_ids), items.lookup(item_ids)
        warn_of_unknown(item_ids, (item < 0) & (person >= 0), "exclude")
        both = (person >= 0) & (item >= 0)
        pairs = csr_array(
            (np.ones(both.sum(), np.float32), (person[both], item[both])), shape=(len(people), len(items))
        )
        return of_user, Rows.of(pairs)


def predict(state: State, pairs: Table) -> Columns:
    user_ids, item_ids = state.schema.read_pairs(pairs)
    audience = Audience(state, unite([user_ids]))
    person, item = IdMap(audience.ids).lookup(user_ids), state.items.ids.lookup(item_ids)
    warn_of_unknown(item_ids, item < 0, "the pairs, which get no score")
    scores = np.full(len(item), np.nan, np.float32)
    for positions, group in audience.groups(slice(0, len(audience))):
        place = np.full(len(audience), -1)
        place[positions] = np.arange(len(positions))
        own = np.flatnonzero((place[person] >= 0) & (item >= 0))
        own = own[np.argsort(person[own], kind="stable")]
        unranked = state.scorer.scores(group.profiles)
        scores[own] = pair_scores(unranked.dense, unranked.terms, place[person[own]], item[own])
    return {"user_id": user_ids, "item_id": item_ids, "score": pl.Series(scores, nan_to_null=True)}


def is_table(value: Any) -> bool:
    """As opposed to an id or a list of ids."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    return isinstance(value, Mapping | PathLike | pl.LazyFrame) or hasattr(value, "columns")


def warn_of_unknown(ids: pl.Series, unknown: Flags, where: str) -> None:
    if unknown.any():
        distinct = ids.filter(unknown).unique(maintain_order=True)
        warn(
            f"The model does not know {count(len(distinct), 'item')} in {where}: {listed(distinct.head(50).to_list(), 5)}."
        )


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=6)


def _id_column(items: Any, argument: str) -> Any:
    if is_table(items):
        raise InputError(f"{argument} takes item ids, such as a list or one column of a frame, not a table.")
    return items


def _is_bare_profile(features: Mapping[Any, Any], state: State) -> bool:
    return not any(named(list(map(str, features)), key) for key in ["user_id", *state.schema.keys["user"]])
