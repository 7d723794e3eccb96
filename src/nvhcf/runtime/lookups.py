"""Lists that are not made for a user: what is like an item, what goes with it, and what is selling now."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nvhcf.arrays import Floats, Ints
from nvhcf.data.values import as_times
from nvhcf.errors import InputError
from nvhcf.ranking.choosing import Lists
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.companions import Companions, have_companions
from nvhcf.runtime.conditions import matching
from nvhcf.runtime.members import Members
from nvhcf.runtime.query import ListQuery
from nvhcf.runtime.query_users import QueryUsers
from nvhcf.runtime.request import Columns
from nvhcf.runtime.reranking import n_candidates, ranked
from nvhcf.runtime.rules import ItemRules
from nvhcf.runtime.sources import Cosines, Counts, Source, UserScores
from nvhcf.runtime.state import State, events_in
from nvhcf.sparse.heap import empty_lists
from nvhcf.sparse.rows import Rows

_CANDIDATES_A_BATCH = 2**18
_NO_ROWS = np.zeros(0, np.int32)


def similar_items(rules: ItemRules, ids: Any) -> Columns:
    state = rules.state
    retired = _NO_ROWS if rules.names_items else state.activity.retired()
    rows = state.items.find(ids, "items")
    return _frame(rules, rows, _lists(rules, rows, lambda own: Cosines(state, "item", own, retired)))


def bought_together(rules: ItemRules, ids: Any) -> Columns:
    """By shared baskets. An item that has none gets what the model would add to a stranger's basket with only it."""
    state = rules.state

    def baskets(rows: Ints) -> Source:
        strangers = "\0basket " + state.items.ids.take(rows).cast(pl.String)  # no shop's id begins like this
        users = QueryUsers(state, strangers, basket={"user_id": strangers, "item_id": state.items.ids.take(rows)})
        return UserScores(state, users, users.group(np.arange(len(rows))))

    rows = state.items.find(ids, "items")
    is_counted = have_companions(state, rows)
    lists = Lists(*empty_lists(len(rows), rules.k))
    counted = partial(Companions.of, state, trend=_trend(rules))
    for own, source_for in ((is_counted, counted), (~is_counted, baskets)):
        lists.items[own], lists.scores[own] = _lists(rules, rows[own], source_for)
    return _frame(rules, rows, lists)


def trending(rules: ItemRules, days: float | None) -> Columns:
    state = rules.state
    if days is None:
        counts = _trend(rules)
    elif isinstance(days, bool) or not isinstance(days, Real) or not 0 < days < np.inf:
        raise InputError(f"days must be a number above 0, not {days!r:.60}.")
    elif not state.activity.has_times:
        raise InputError("days needs events with times, and this model has none. Leave it out, or fit with timestamps.")
    else:
        counts = state.activity.sales(days, state.schema.rules.decisive, rules.n_items)
    items, scores = ranked(Counts(state, "item", counts), rules)
    filled = items >= 0
    ranks = np.nonzero(filled)[1] + rules.query.offset + 1
    columns: Columns = {"item_id": state.items.ids.column(items[filled]), "rank": ranks, "score": scores[filled]}
    return columns | rules.columns(items[filled])


def similar_users(state: State, ids: Any, query: ListQuery) -> Columns:
    rows = state.users.find(ids, "users")
    allowed = np.flatnonzero(matching(state.users, query.where))
    lists = Cosines(state, "user", rows, _NO_ROWS).top_k(min(query.k, len(allowed)), allowed, [_against_own(rows)])
    return lists_frame(state.users, rows, "similar_id", state.users, lists)


def stored_events(state: State, users: Any, weighed: bool) -> pl.DataFrame:
    rows = state.users.find(users, "users")
    events = events_in(*state.events.select(rows))
    types = pl.Series([None, *state.schema.event_types], dtype=pl.String)
    return pl.DataFrame(
        {
            "user_id": state.users.ids.column(rows[events.user]),
            "item_id": state.items.ids.column(events.item),
            "weight": events.weight
            if weighed
            else state.schema.rules.amounts(events.weight, events.kind).astype(np.float32),
            "timestamp": as_times(events.time),
            "event": types.gather(events.kind + 1),
        }
    )


def lists_frame(asked: Members, rows: Ints, name: str, offered: Members, lists: Lists, offset: int = 0) -> Columns:
    """The list for each of `rows`, with what is offered in the column `name`."""
    filled = lists.items >= 0
    position, slot = np.nonzero(filled)
    return {
        f"{asked.noun}_id": asked.ids.column(rows[position]),
        name: offered.ids.column(lists.items[filled]),
        "rank": slot + offset + 1,
        "score": lists.scores[filled],
    }


def _trend(rules: ItemRules) -> Floats:
    likes = rules.likes + 1  # worth one recent like in all, which puts the items without any in order
    trend: Floats = rules.state.activity.trend(rules.n_items) + (likes / likes.sum()).astype(np.float32)
    return trend


def _lists(rules: ItemRules, rows: Ints, source_for: Callable[[Ints], Source]) -> Lists:
    """One for each of these items, which is never in its own."""
    lists = Lists(*empty_lists(len(rows), rules.k))
    size = _CANDIDATES_A_BATCH // (n_candidates(rules) + 1) + 1
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        lists.items[part], lists.scores[part] = ranked(source_for(rows[part]), rules, denied=[_against_own(rows[part])])
    return lists


def _frame(rules: ItemRules, rows: Ints, lists: Lists) -> Columns:
    items = rules.state.items
    columns = lists_frame(items, rows, "similar_id", items, lists, rules.query.offset)
    return columns | rules.columns(lists.items[lists.items >= 0])


def _against_own(rows: Ints) -> Bar:
    return Bar(np.arange(len(rows)), Rows(np.arange(len(rows) + 1), rows, np.ones(len(rows), np.bool_)))
