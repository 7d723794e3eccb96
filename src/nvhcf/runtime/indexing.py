"""Giving a model an index: build it, tune it on some of the users, and measure it on others."""

import numpy as np

from nvhcf.arrays import Ints
from nvhcf.errors import InputError
from nvhcf.ranking.dot import DotScores
from nvhcf.ranking.shortlist import TUNED_LENGTH, Shortlisting, recall
from nvhcf.ranking.terms import Bar, Term
from nvhcf.ranking.topk import top_k
from nvhcf.runtime.state import State

_USERS = 500  # for tuning, and as many for measuring
_TYPICAL_USERS = 20_000


def build_index(state: State) -> float:
    if state.settings.architecture == "paper":
        raise InputError("An index is for the default architecture. Leave it out, and the search is exact.")
    if not len(state.users.ids):
        raise InputError("An index is tuned on the model's users, and it has none. Add some with update.")
    from nvhcf.ranking.index import ItemIndex

    scorer, workers, random = state.scorer, state.scorer.workers, np.random.default_rng(0)

    def asking(count: int) -> tuple[DotScores, list[Term | Bar]]:
        rows: Ints = random.choice(len(state.users.ids), min(count, len(state.users.ids)), replace=False)
        dense, terms = scorer.scores(scorer.stored(rows))
        assert isinstance(dense, DotScores)
        return dense, [*terms, Bar(rows, state.seen)]

    typical, items = asking(_TYPICAL_USERS)[0]
    items.index = ItemIndex(items.vectors, typical, workers.threads)
    scorer.shortlisting = shortlisting = Shortlisting(items.index)
    shortlisting.tune(*asking(_USERS), workers)
    trial = *asking(_USERS), TUNED_LENGTH, None, workers
    return recall(shortlisting.top_k(*trial)[0], top_k(*trial)[0])
