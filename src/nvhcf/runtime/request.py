"""From the arguments of `recommend` and `predict` to lists and scores. Nothing here changes the model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.data.files.frames import to_frame
from nvhcf.data.files.tables import Table
from nvhcf.data.ids import IdMap, unite
from nvhcf.errors import NVHCFError
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.arguments import is_table, warn_of_unknown
from nvhcf.runtime.query import Always, Query
from nvhcf.runtime.query_users import Group, QueryUsers
from nvhcf.runtime.reranking import n_candidates, ranked
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.seen import SeenFilter
from nvhcf.runtime.sources import OwnCandidates, UserScores
from nvhcf.runtime.state import State
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows

Columns = dict[str, Array | pl.Series]

_CANDIDATES_A_BATCH = 2**18
_USERS_A_BATCH = 2**15
_RANKS = pl.Series(np.arange(1, 1001))
_SOURCES = pl.Series(["fallback", "features", "history", "history"])  # by 2 * has likes + has features


class Request:
    """One call of `recommend`, checked and with its ids looked up."""

    def __init__(self, state: State, users: QueryUsers, query: Query, always: Always, items: Any, exclude: Any) -> None:
        self._state, self._users, self._query = state, users, query
        self._removals = state.removals
        excludes_pairs = exclude is not None and is_table(exclude)
        self.rules = ItemRules(state, query, always, items, None if excludes_pairs else exclude)
        self._seen = SeenFilter(state, users, query)
        self._denied = [self._read_pairs(exclude)] if excludes_pairs else []  # each with a row for each person
        if users.baskets is not None:
            self._denied.append(users.baskets)
        if state.schema.users_are_items:
            self._denied.append(self._themselves())

    def parts(self, share: tuple[int, int] = (0, 1)) -> list[slice]:
        """Of the nth of so many equal runs of the users. There is always one, so that a result has its columns."""
        n, shares = share
        first = len(self._users) * n // shares
        end = len(self._users) * (n + 1) // shares
        if end - first <= 1:
            return [slice(first, end)]
        size = min(_CANDIDATES_A_BATCH // (n_candidates(self.rules) or 1) or 1, _USERS_A_BATCH)
        return [slice(start, min(start + size, end)) for start in range(first, end, size)]

    def all_lists(self) -> Columns:
        parts = [self.lists(part) for part in self.parts()]
        if len(parts) == 1:
            return parts[0]
        return dict(pl.concat(map(to_frame, parts), how="vertical_relaxed", rechunk=True).to_dict())

    def batch(self, part: slice) -> pl.DataFrame:
        """Its ids have the type that those of every other batch have, also where text ids have joined integers."""
        frame: pl.DataFrame = to_frame(self.lists(part))
        if part.stop - part.start == len(self._users):
            return frame
        return frame.cast({"user_id": self._user_type, "item_id": self._state.items.ids.series.dtype})

    @cached_property
    def _user_type(self) -> pl.DataType:
        return pl.Series(self._users.id_column(np.arange(len(self._users)))).dtype

    def lists(self, part: slice) -> Columns:
        if self._removals != self._state.removals:
            raise NVHCFError("Users or items were removed while these batches were being read. Ask again.")
        return self.frame_of(part, *self.ranked(part))

    def frame_of(self, part: slice, best: Ints, scores: Floats, *details: Array) -> Columns:
        k, offset = self.rules.k, self._query.offset
        filled: int | Array
        users: Array | pl.Series
        ranks: Array | pl.Series
        if len(best) == 1 and 0 < k <= len(_RANKS) - offset and best[0, -1] >= 0:
            # One full list is the usual request, and making its frame takes as long as a quarter of its ranking.
            filled = 0
            users = self._users.one_id(part.start, k)
            ranks = _RANKS.slice(offset, k)
        else:
            filled = best >= 0
            user, slot = np.nonzero(filled)
            users = self._users.id_column(user + part.start)
            ranks = slot + offset + 1
        items = self._state.items.ids.column(best[filled])
        columns: Columns = {"user_id": users, "item_id": items, "rank": ranks, "score": scores[filled]}
        if details:
            source, *spread = details
            columns |= {"score_std": spread[0][filled]} if spread else {}
            columns["source"] = _SOURCES[source[filled]]
        return columns | self.rules.columns(best[filled])

    def ranked(self, part: slice) -> Sequence[Array]:
        """Users x k of items and scores, and with details of sources and spreads, in the order of the request."""
        groups = self._users.groups(part)
        if len(groups) == 1:
            return self._rank(groups[0])
        if not groups:
            dtypes = np.int32, np.float32, np.uint32, np.float32
            count = {False: 2, "source": 3, True: 4}[self._query.details]
            return [np.empty((0, self.rules.k), dtype) for dtype in dtypes[:count]]
        order = np.argsort(np.concatenate([group.positions for group in groups]))
        return [np.concatenate(tables)[order] for tables in zip(*map(self._rank, groups), strict=True)]

    def _rank(self, group: Group) -> tuple[Array, ...]:
        denied = [Bar(self._users.people[1][group.positions], rows) for rows in self._denied]
        if self._query.buy_again == "only":
            purchases = OwnCandidates(self._state, self._users, group, self._seen.purchases(group))
            best, scores = ranked(purchases, self.rules, [], denied)
        else:
            best, scores = ranked(
                UserScores(self._state, self._users, group), self.rules, self._seen.bars(group), denied
            )
        if not self._query.details:
            return best, scores
        source = np.broadcast_to(self._sources(group)[:, None], best.shape)
        if self._query.details == "source":
            return best, scores, source
        return best, scores, source, self._spreads(group, best)

    def _sources(self, group: Group) -> Ints:
        is_described = (group.features.lengths(group.rows) > 0) & self._state.settings.user_prior
        sources: Ints = 2 * (group.likes.lengths(group.rows) > 0) + is_described
        return sources.astype(np.uint32)

    def _spreads(self, group: Group, best: Ints) -> Floats:
        user, slot = np.nonzero(best >= 0)
        spreads = np.empty(best.shape, np.float32)
        spreads[user, slot] = self._state.scorer.score_std(group.profiles, user, best[user, slot])
        return spreads

    def _themselves(self) -> Rows:
        own = self._state.items.ids.lookup(self._users.people[0].series)
        return Rows(indptr_of(own >= 0), own[own >= 0], np.ones(np.count_nonzero(own >= 0), np.bool_))

    def _read_pairs(self, exclude: Table) -> Rows:
        people, items = self._users.people[0], self._state.items.ids
        user_ids, item_ids = self._state.schema.read_pairs(exclude)
        person, item = people.lookup(user_ids), items.lookup(item_ids)
        warn_of_unknown(item_ids, (item < 0) & (person >= 0), "exclude")
        both = (person >= 0) & (item >= 0)
        ones = np.ones(both.sum(), np.float32)
        return Rows.of(csr_array((ones, (person[both], item[both])), shape=(len(people), len(items))))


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
