"""From the arguments of `recommend` and `predict` to lists and scores. Nothing here changes the model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints, distinct
from nvhcf.data.columns import listed, named
from nvhcf.data.files.frames import to_frame
from nvhcf.data.files.tables import Table
from nvhcf.data.ids import IdMap, unite
from nvhcf.errors import InputError, NVHCFError
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.arguments import is_table, warn, warn_of_unknown
from nvhcf.runtime.conditions import matching
from nvhcf.runtime.query import Query
from nvhcf.runtime.query_users import Group, QueryUsers
from nvhcf.runtime.reranking import Reranking
from nvhcf.runtime.state import State, by_user
from nvhcf.sparse.rows import Rows

Columns = dict[str, Array | pl.Series]

_ROWS_A_BATCH = 2**18
_RANKS = pl.Series(np.arange(1, 1001))
_SOURCES = pl.Series(["fallback", "features", "history", "history"])  # by 2 * has likes + has features


class Request:
    """One call of `recommend`, checked and with its ids looked up.

    `items` and `exclude` come beside the query, because in the library they may also be arrays and tables.
    """

    def __init__(self, state: State, query_users: QueryUsers, query: Query, items: Any, exclude: Any) -> None:
        self._state, self._query_users, self._query, self._removals = state, query_users, query, state.removals
        self._allowed = None if items is None else distinct(state.items.find(items, "items"))
        if query.where:
            matches = matching(state.items, query.where)
            self._allowed = np.flatnonzero(matches) if self._allowed is None else self._allowed[matches[self._allowed]]
        self._k = min(query.k, len(state.items.ids if self._allowed is None else self._allowed))
        self._denied = None if exclude is None else self._read_exclude(exclude)
        self._kinds = None if isinstance(query.filter_seen, bool) else _kinds(state, query.filter_seen)
        self._reranking = Reranking(state, query_users, query) if query.reranks else None

    def parts(self, share: tuple[int, int] = (0, 1)) -> list[slice]:
        """Of the nth of so many equal runs of the users. There is always one, so that a result has its columns."""
        (n, shares), count = share, len(self._query_users.rows)
        first, end = count * n // shares, count * (n + 1) // shares
        if end - first <= 1:
            return [slice(first, end)]
        size = min(max(_ROWS_A_BATCH // (self._k or 1), 1), 2**15)
        return [slice(start, min(start + size, end)) for start in range(first, end, size)]

    def all_lists(self) -> Columns:
        parts = [self.lists(part) for part in self.parts()]
        return parts[0] if len(parts) == 1 else dict(pl.concat(map(to_frame, parts), rechunk=True).to_dict())

    def lists(self, part: slice) -> Columns:
        if self._removals != self._state.removals:
            raise NVHCFError("Users or items were removed while these batches were being read. Ask again.")
        best, scores, *details = self._rank_part(part)
        filled: int | Array
        users: Array | pl.Series
        ranks: Array | pl.Series
        if len(best) == 1 and 0 < self._k <= len(_RANKS) and best[0, -1] >= 0:
            # One full list is the usual request, and making its frame takes as long as a quarter of its ranking.
            filled, users, ranks = 0, self._query_users.one_id(part.start, self._k), _RANKS.slice(0, self._k)
        else:
            user, slot = (filled := best >= 0).nonzero()
            users, ranks = self._query_users.id_column(user + part.start), slot + 1
        items = self._state.items.ids.column(best[filled])
        columns: Columns = {"user_id": users, "item_id": items, "rank": ranks, "score": scores[filled]}
        if details:
            spread, source = details
            columns |= {"score_std": spread[filled], "source": _SOURCES[source[filled]]}
        return columns

    def _rank_part(self, part: slice) -> Sequence[Array]:
        """`_rank` for stored and inferred users alike, in the order of the request."""
        groups = self._query_users.groups(part)
        if len(groups) == 1:
            return self._rank(groups[0])
        types = (np.int32, np.float32, np.float32, np.uint32)[: 4 if self._query.details else 2]
        tables = [np.empty((part.stop - part.start, self._k), dtype) for dtype in types]
        for group in groups:
            for table, own in zip(tables, self._rank(group), strict=True):
                table[group.positions - part.start] = own
        return tables

    def _rank(self, group: Group) -> tuple[Array, ...]:
        """Users x k of items and scores, and with details of spreads and sources."""
        scorer, seen = self._state.scorer, self._seen(group)
        denied = [] if self._denied is None else [Bar(self._denied[0][group.positions], self._denied[1])]
        if self._reranking:
            best, scores = self._reranking.lists(group, self._k, self._allowed, seen, denied)
        else:
            best, scores = scorer.top_k(group.profiles, self._k, self._allowed, [*seen, *denied])
        return (best, scores, *self._details(group, best)) if self._query.details else (best, scores)

    def _seen(self, group: Group) -> list[Bar]:
        if self._kinds is None:
            return [Bar(group.rows, group.seen)] if self._query.filter_seen else []
        events, count = self._query_users.events(group.positions)[0], len(group.rows)
        return [Bar(np.arange(count), by_user(events[np.isin(events.kind, self._kinds)], count))]

    def _details(self, group: Group, best: Ints) -> tuple[Floats, Ints]:
        scorer, spread = self._state.scorer, np.empty(best.shape, np.float32)
        user, slot = np.nonzero(best >= 0)
        spread[user, slot] = scorer.score_std(group.profiles, user, best[user, slot])
        described = (group.features.lengths(group.rows) > 0) & scorer.settings.user_prior
        source = (2 * (group.likes.lengths(group.rows) > 0) + described).astype(np.uint32)
        return spread, np.broadcast_to(source[:, None], best.shape)

    def _read_exclude(self, exclude: Any) -> tuple[Ints, Rows]:
        """Rows of denied items, and which of them is each user's."""
        if not is_table(exclude):
            rows = self._state.items.find(exclude, "exclude")
            denied = Rows(np.array([0, len(rows)]), rows, np.ones(len(rows), np.float32))
            return np.zeros(len(self._query_users), np.int32), denied
        (people, of_user), items = self._query_users.people, self._state.items.ids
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
    query_users = QueryUsers(state, unite([user_ids]))
    person, item = IdMap(query_users.ids).lookup(user_ids), state.items.ids.lookup(item_ids)
    warn_of_unknown(item_ids, item < 0, "the pairs, which get no score")
    scores = np.full(len(item), np.nan, np.float32)
    for group in query_users.groups(slice(0, len(query_users))):
        place = np.full(len(query_users), -1)
        place[group.positions] = np.arange(len(group.positions))
        own = np.flatnonzero((place[person] >= 0) & (item >= 0))
        own = own[np.argsort(person[own], kind="stable")]
        scores[own] = state.scorer.pair_scores(group.profiles, place[person[own]], item[own])
    return {"user_id": user_ids, "item_id": item_ids, "score": pl.Series(scores, nan_to_null=True)}


def _kinds(state: State, names: list[str]) -> list[int]:
    """An event without a type could be any of them."""
    types = state.schema.event_types
    held = [types[kind] for kind in sorted(state.kinds) if kind >= 0]
    kinds = [-1] if names else []
    for name in names:
        if (own := named(types, name)) is None:
            raise InputError(f"filter_seen: {name!r:.60} is no event type. The model's events have {listed(held)}.")
        if own not in held:
            warn(f"filter_seen: The model holds no event of the type {name!r:.60}. Its events have {listed(held)}.")
        kinds.append(types.index(own))
    return kinds
