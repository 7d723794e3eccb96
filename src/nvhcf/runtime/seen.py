"""Which of the items that a user has had may be offered to them again."""

import numpy as np

from nvhcf.arrays import Flags, Ints, distinct
from nvhcf.data.columns import listed, named
from nvhcf.data.events.feedback import Feedback
from nvhcf.errors import InputError
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.arguments import warn
from nvhcf.runtime.query import Query
from nvhcf.runtime.query_users import Group, QueryUsers
from nvhcf.runtime.sources import is_barred, pairs_in
from nvhcf.runtime.state import State
from nvhcf.sparse.csr import indptr_of
from nvhcf.sparse.rows import Rows


class SeenFilter:
    def __init__(self, state: State, users: QueryUsers, query: Query) -> None:
        self._state, self._users, self._query = state, users, query
        self._kinds = None if isinstance(query.filter_seen, bool) else _kinds(state, query.filter_seen)
        # What was bought or looked at before is what most often joins a basket.
        self._likes_return = users.baskets is not None and "filter_seen" not in query.model_fields_set

    def bars(self, group: Group) -> list[Bar]:
        if not self._query.filter_seen:
            return []
        seen = Bar(group.rows, group.seen) if self._kinds is None else self._of_kinds(group, self._kinds)
        if self._likes_return:
            return [_without(seen, _liked(self._users.events(group.positions)[1]))]
        return [_without(seen, self.purchases(group))] if self._query.buy_again else [seen]

    def purchases(self, group: Group) -> Rows:
        """A purchase is a like of the strongest type, or of no type, that was not taken back."""
        events, feedback = self._users.events(group.positions)
        bought = events[(events.weight > 0) & self._state.schema.rules.decisive[events.kind]]
        kept = _holds(_liked(feedback), bought.user, bought.item)
        return _as_rows(bought.user[kept], bought.item[kept], len(group.positions))

    def _of_kinds(self, group: Group, kinds: list[int]) -> Bar:
        events = self._users.events(group.positions)[0]
        events = events[np.isin(events.kind, kinds)]
        return Bar(np.arange(len(group.positions)), _as_rows(events.user, events.item, len(group.positions)))


def _liked(feedback: Feedback) -> Rows:
    is_liked = feedback.strength > 0
    return Rows(indptr_of(is_liked)[feedback.indptr], feedback.item[is_liked], feedback.strength[is_liked])


def _without(bar: Bar, lifted: Rows) -> Bar:
    users, items = pairs_in(bar.barred, bar.rows)
    kept = ~_holds(lifted, users, items)
    return Bar(np.arange(len(lifted)), _as_rows(users[kept], items[kept], len(lifted)))


def _holds(matrix: Rows, users: Ints, items: Ints) -> Flags:
    return is_barred([Bar(np.arange(len(matrix)), matrix)], users, items)


def _as_rows(users: Ints, items: Ints, n_users: int) -> Rows:
    pairs = distinct(users.astype(np.int64) << 32 | items)
    indptr = indptr_of(np.bincount(pairs >> 32, minlength=n_users))
    return Rows(indptr, pairs & 0xFFFFFFFF, np.ones(len(pairs), np.bool_))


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
