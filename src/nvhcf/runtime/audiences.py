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

_PACE_POWER = 0.75  # below 1, as the busiest users slow down and the quiet ones come back
_LEAST_PACE = 0.5  # half that of someone with one very old like
_CANDIDATES = 20_000  # the most active users, unless the list is so long that it needs more
_CANDIDATES_A_SLOT = 20


def top_users(state: State, item_ids: Any, query: Query) -> Columns:
    """A user's score is the log of the odds that the item is their next one, times how soon they will have any."""
    scorer, items = state.scorer, state.items.find(item_ids, "items")
    eligible = matching(state.users, query.where)
    readiness = _PACE_POWER * np.log(state.activity.pace() + _LEAST_PACE)
    n_candidates = max(_CANDIDATES, _CANDIDATES_A_SLOT * query.k)
    best = Lists(*empty_lists(len(items), min(query.k, int(eligible.sum()))))
    for n, item in enumerate(items.tolist()):
        users = np.flatnonzero(eligible & (state.seen.column(item) == 0) if query.filter_seen else eligible)
        if state.schema.users_are_items:
            users = users[users != state.users.ids.lookup(state.items.ids.take([item]))[0]]
        if len(users) > n_candidates:
            users = np.sort(users[np.argpartition(-readiness[users], n_candidates)[:n_candidates]])
        if len(users):
            scores = scorer.pair_scores(scorer.stored(users), np.arange(len(users)), np.full(len(users), item))
            positions, best.scores[n] = largest(
                (scorer.to_logits(scores) + readiness[users])[None], best.items.shape[1]
            )
            best.items[n] = np.where(positions >= 0, users[positions], -1)
    return lists_frame(state.items, items, "user_id", state.users, best)
