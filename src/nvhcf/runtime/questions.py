"""The calls of the public class that ask a trained model something, and change nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, Unpack

import polars as pl

from nvhcf.data.columns import Side
from nvhcf.data.files.frames import to_frame
from nvhcf.data.files.tables import Table
from nvhcf.data.forks import refuse_after_fork
from nvhcf.errors import InputError, NotFittedError
from nvhcf.models.scorer import Embeddings
from nvhcf.runtime import lookups
from nvhcf.runtime.audiences import top_users
from nvhcf.runtime.explaining import explain
from nvhcf.runtime.given import rerank
from nvhcf.runtime.merging import remove_empty
from nvhcf.runtime.query import Always, Conditions, ListOptions, ListQuery, Options, Query
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns, Request, predict
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.state import State


class Questions:
    _fitted: State | None
    _lock: RLock
    _merged_away: set[str]  # ids whose empty rows are still in the model

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[Options],
    ) -> Any:
        """The best k items for each user, as a frame of user_id, item_id, rank and score. It changes nothing.

        Args:
            users: One id or several, known or not. None is every known user.
            history: Events to count on top of the stored ones. For one user, a list of item ids will do.
            user_features: Feature rows to use in place of the stored values. For one user, a dict will do.
            basket: What is in the user's basket now, in the same form as `history`. The list then completes it.
            items: Choose only among these ids.
            exclude: Never these item ids, or never the pairs in this table.
            always: Standing rules, which hold as well as those of this call.
            options: The other fields of `Query`, such as where, max_per, boost, pin and offset.
        """
        query = Query.of(k=k, **options)
        with self._turn(tidy=users is None):
            asked = self._users(users, history, user_features, basket, query)
            return self._frame(Request(asked.state, asked, query, always, items, exclude).all_lists())

    def recommend_batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        share: tuple[int, int] = (0, 1),
        **options: Unpack[Options],
    ) -> Iterator[pl.DataFrame]:
        """`recommend` in bounded memory, as polars frames of whole lists.

        With `share=(n, m)`, only the nth of m equal runs of the users, counted from 0.
        """
        if not (isinstance(share, tuple) and list(map(type, share)) == [int, int] and 0 <= share[0] < share[1]):
            raise InputError(f"share takes (n, m) for the nth of m shares, counted from 0, not {share!r}.")
        query = Query.of(k=k, **options)
        with self._turn():
            asked = self._users(users, history, user_features, basket, query)
            request = Request(asked.state, asked, query, always, items, exclude)
            if asked.state is not self._state:  # a twin, which would not outlast a change
                return iter([request.batch(part) for part in request.parts(share)])

        def batch(part: slice) -> pl.DataFrame:
            with self._turn(tidy=False):
                return request.batch(part)

        return map(batch, request.parts(share))

    def rerank(
        self,
        users: Any,
        items: Any,
        k: int | None = None,
        *,
        history: Table = None,
        user_features: Table = None,
        basket: Table = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[Options],
    ) -> Any:
        """The given items in the best order for each user. The seen ones stay, and unknown ones come last."""
        with self._turn(tidy=users is None):
            query_users = QueryUsers(self._state, users, history, user_features, basket)
            return self._frame(rerank(self._state, query_users, items, k, always, exclude, dict(options)))

    def predict(self, pairs: Table) -> Any:
        """user_id, item_id and score for each pair, in order. An item that the model does not know gets a null."""
        with self._turn(tidy=False):
            return self._frame(predict(self._state, pairs))

    def similar_items(
        self,
        items: Any = None,
        k: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, similar_id, rank and score: the cosine of the two embeddings. None is every item.

        Items that no longer sell are left out, unless `among` names the items to choose from.
        """
        query = ListQuery.of(k=k, **options)
        with self._turn(tidy=False):
            return self._frame(lookups.similar_items(ItemRules(self._state, query, always, among, exclude), items))

    def bought_together(
        self,
        items: Any = None,
        k: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, similar_id, rank and score: what most often joins each item in a basket. None is every item."""
        query = ListQuery.of(k=k, **options)
        with self._turn(tidy=False):
            return self._frame(lookups.bought_together(ItemRules(self._state, query, always, among, exclude), items))

    def trending(
        self,
        k: int = 10,
        *,
        days: float | None = None,
        items: Any = None,
        exclude: Any = None,
        always: Always = None,
        **options: Unpack[ListOptions],
    ) -> Any:
        """item_id, rank and score: what most people liked lately, or with `days` the bestsellers of the last days."""
        query = ListQuery.of(k=k, **options)
        with self._turn(tidy=False):
            return self._frame(lookups.trending(ItemRules(self._state, query, always, items, exclude), days))

    def similar_users(self, users: Any = None, k: int = 10, *, where: Conditions = None) -> Any:
        """user_id, similar_id, rank and score. `where` names user columns."""
        query = ListQuery.of(k=k, where=where)
        with self._turn():
            return self._frame(lookups.similar_users(self._state, users, query))

    def recommend_users(self, items: Any, k: int = 10, *, where: Conditions = None, filter_seen: bool = True) -> Any:
        """item_id, user_id, rank and score: who is likeliest to want each item soon. `where` names user columns."""
        if not isinstance(filter_seen, bool):
            raise InputError(f"recommend_users takes True or False for filter_seen, not {filter_seen!r}.")
        query = Query.of(k=k, where=where, filter_seen=filter_seen)
        with self._turn():
            return self._frame(top_users(self._state, items, query))

    def explain(self, user: Any, item: Any, *, history: Table = None, user_features: Table = None) -> Any:
        """kind, name and effect: by how much the score would fall without each like and each feature value.

        The kinds are "history", "feature" for the user's values and "item" for the item's. The largest effect comes
        first, and what speaks against the item, with a negative effect, last.
        """
        with self._turn(tidy=False):
            query_users = QueryUsers(self._state, [None] if user is None else user, history, user_features)
            return self._frame(explain(self._state, query_users, item))

    def user_embeddings(self, ids: Any = None) -> Embeddings:
        """The posteriors' means and standard deviations, a row for each id. None is all, in the order of user_ids."""
        return self._embeddings("user", ids)

    def item_embeddings(self, ids: Any = None) -> Embeddings:
        """As `user_embeddings`."""
        return self._embeddings("item", ids)

    def events(self, users: Any = None, *, weighed: bool = False) -> pl.DataFrame:
        """The stored events, as `update` takes them: user_id, item_id, weight, timestamp and event.

        Args:
            weighed: Give each weight as the model counts it, with its type's: 1 is an ordinary like, 0 only seen, and
                a negative one a dislike or a return. Otherwise it is in the unit of the log's weight column.
        """
        with self._turn(tidy=False):
            return lookups.stored_events(self._state, users, weighed)

    @property
    def _state(self) -> State:
        if self._fitted is None:
            raise NotFittedError("This model is not trained yet. Call fit(...), or NVHCF.load(path).")
        return self._fitted

    @contextmanager
    def _turn(self, tidy: bool = True) -> Iterator[None]:
        """One call at a time, and no answer from a mapped file that was overwritten before it or during it.

        Cutting out a user copies the model's tables, which a sign-in should not wait for. So a merged user's empty
        row stays until a call that could show it, and those that cannot pass `tidy=False`.
        """
        refuse_after_fork()
        with self._lock:
            if origin := self._fitted and self._fitted.origin:
                origin.check()
            if tidy and self._merged_away:
                remove_empty(self._state, self._merged_away)
                self._merged_away = set()
            yield
            if origin:
                origin.check()

    def _users(self, users: Any, history: Table, features: Table, basket: Table, query: Query) -> QueryUsers:
        return QueryUsers(self._state, users, history, features, basket, offers_history=query.filter_seen is False)

    def _frame(self, columns: Columns) -> Any:
        return to_frame(columns, self._state.schema.frame_kind)

    def _embeddings(self, side: Side, ids: Any) -> Embeddings:
        with self._turn(tidy=side == "user"):
            rows = self._state.members(side).require(ids)
            scorer = self._state.scorer
            return Embeddings(scorer.means(side)[rows].astype("float32", copy=False), scorer.scales(side, rows))
