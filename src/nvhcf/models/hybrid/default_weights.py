"""Linear rankers from which training starts, and which serve a log that is too small to train any."""

import json
from importlib.resources import files

import numpy as np

from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.scorer import RANKERS, HybridScorer
from nvhcf.models.hybrid.terms import Pairs

FILE = files(__package__) / "default_weights.json"  # benchmarks/default_weights.py writes it
_SAMPLED_ITEMS = 2048


def default_rankers(scorer: HybridScorer) -> dict[str, Ranker]:
    data = scorer.interactions
    weights = json.loads(FILE.read_bytes())["timed" if data.clock.is_timed else "untimed"]
    items = np.arange(0, data.n_items, data.n_items // _SAMPLED_ITEMS + 1)
    terms = scorer.terms(scorer.context.views(data.nobody()))
    usual = np.median(scorer.values(terms, Pairs.of([len(items)], items)), axis=1)
    return {
        name: Ranker.of_weights(list(scorer.columns), weights.get(name, weights["known"]), usual) for name in RANKERS
    }
