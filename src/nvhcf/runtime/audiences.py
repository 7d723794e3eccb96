"""The users who are likeliest to want an item soon."""

from typing import Any

import numpy as np

from nvhcf.ranking.choosing import Lists
from nvhcf.runtime.conditions import matching
from nvhcf.runtime.lookups import lists_frame
from nvhcf.runtime.query import Query
from nvhcf.runtime.request import Columns
from nvhcf.runtime.state import State
from nvhcf.sparse.heap import empty_lists, largest


def top_users(state: State, item_ids: Any, query: Query) -> Columns:
    items = state.items.find(item_ids, "items")
    users = np.flatnonzero(matching(state.users, query.where))
    profiles = state.scorer.stored(users)
    best = Lists(*empty_lists(len(items), min(query.k, len(users))))
    for n, item in enumerate(items.tolist()):
        scores = state.scorer.pair_scores(profiles, np.arange(len(users)), np.full(len(users), item))
        if query.filter_seen:
            scores[state.seen.column(item)[users] > 0] = -np.inf
        positions, best.scores[n] = largest(scores[None], best.items.shape[1])
        best.items[n] = np.where(positions >= 0, users[positions], -1)
    return lists_frame(state.items, items, "user_id", state.users, best)
