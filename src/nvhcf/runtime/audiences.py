"""The users who are likeliest to want an item soon."""

from typing import Any

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.ranking.choosing import Lists
from nvhcf.runtime.conditions import matching
from nvhcf.runtime.lookups import lists_frame
from nvhcf.runtime.query import Query
from nvhcf.runtime.request import Columns
from nvhcf.runtime.state import State
from nvhcf.sparse.heap import empty_lists, largest

_PACE_POWER = 1.5  # chosen by `benchmarks/shop_lists.py --dev`
_LEAST_PACE = 0.5  # half that of someone with one very old like
_CANDIDATES = 20_000  # the most active users, unless the list is so long that it needs more
_CANDIDATES_A_SLOT = 20
_PAIRS_A_BATCH = 2**21


def top_users(state: State, item_ids: Any, query: Query) -> Columns:
    """A user's score is the log of the odds that the item is their next one, times how soon they will have any."""
    items = state.items.find(item_ids, "items")
    readiness = _PACE_POWER * np.log(state.activity.pace() + _LEAST_PACE)
    eligible = np.flatnonzero(matching(state.users, query.where))
    by_readiness = eligible[np.argsort(-readiness[eligible], kind="stable")]
    n_candidates = min(max(_CANDIDATES, _CANDIDATES_A_SLOT * query.k), len(eligible))
    best = Lists(*empty_lists(len(items), min(query.k, len(eligible))))

    size = _PAIRS_A_BATCH // (n_candidates + 1) + 1
    for start in range(0, len(items), size):
        batch = items[start : start + size]
        candidates = [_open_to(state, item, by_readiness, query)[:n_candidates] for item in batch.tolist()]
        lengths = list(map(len, candidates))
        logits = _logits(state, np.concatenate(candidates), batch.repeat(lengths))
        for n, (users, own) in enumerate(zip(candidates, np.split(logits, np.cumsum(lengths)[:-1]), strict=True)):
            found, scores = largest((own + readiness[users])[None], min(query.k, len(users)))
            best.items[start + n, : found.size], best.scores[start + n, : found.size] = users[found[0]], scores[0]
    return lists_frame(state.items, items, "user_id", state.users, best)


def _open_to(state: State, item: int, users: Ints, query: Query) -> Ints:
    """Those of the users who may be offered the item."""
    if query.filter_seen:
        users = users[state.seen.take(users).column(item) == 0]
    if state.schema.users_are_items:
        users = users[users != state.users.ids.lookup(state.items.ids.take([item]))[0]]
    return users


def _logits(state: State, users: Ints, items: Ints) -> Floats:
    """For pairs in any order. Most of the work is for each user, so all of a user's pairs are scored together."""
    order = np.argsort(users, kind="stable")
    rows, positions = np.unique(users[order], return_inverse=True)
    scores = np.empty(len(users), np.float32)
    if len(users):
        scores[order] = state.scorer.pair_scores(state.scorer.stored(rows), positions, items[order])
    return state.scorer.to_logits(scores)
