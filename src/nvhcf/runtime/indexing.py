"""Giving a model an index: build it, tune it on some of the users, and measure it on others."""

import numpy as np

from nvhcf.arrays import Ints
from nvhcf.errors import InputError
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.state import State

_USERS = 500  # for tuning, and as many for measuring
_TYPICAL_USERS = 20_000
_LENGTH = 10
_WANTED_RECALL = 0.98


def build_index(state: State) -> float:
    scorer = state.scorer
    if not isinstance(scorer, HybridScorer):
        raise InputError("An index is for the default architecture. Leave it out, and the search is exact.")
    if not len(state.users.ids):
        raise InputError("An index is tuned on the model's users, and it has none. Add some with update.")
    from nvhcf.ranking.index import ItemIndex

    search, random = scorer.latent.search, np.random.default_rng(0)

    def some_users(count: int) -> Ints:
        return random.choice(len(state.users.ids), min(count, len(state.users.ids)), replace=False)

    def lists(rows: Ints) -> Ints:
        return scorer.top_k(scorer.stored(rows), _LENGTH, None, [Bar(rows, state.seen)])[0]

    typical = scorer.means("user")[some_users(_TYPICAL_USERS)]
    queries = np.column_stack([typical, np.ones(len(typical), np.float32)])
    search.index = index = ItemIndex(scorer.latent.item_means, queries, scorer.workers.threads)
    tuning, measuring = some_users(_USERS), some_users(_USERS)
    index.probes = index.cells
    exact = lists(tuning), lists(measuring)
    index.probes = 2
    while index.probes < index.cells and _recall(lists(tuning), exact[0]) < _WANTED_RECALL:
        index.probes += index.probes // 2
    return _recall(lists(measuring), exact[1])


def _recall(found: Ints, exact: Ints) -> float:
    is_found = (exact[:, :, None] == found[:, None, :]).any(axis=2)
    return float(is_found[exact >= 0].mean()) if (exact >= 0).any() else 1.0
