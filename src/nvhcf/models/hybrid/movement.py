"""Calibrate `score_std`: watch how far the scout's scores move when its held-out users get more likes."""

import numpy as np
from scipy.optimize import lsq_linear

from nvhcf.arrays import Floats, Ints
from nvhcf.models.hybrid.scorer import MOVEMENT_BOUNDS, NEXT_LIKES, HybridProfiles, HybridScorer
from nvhcf.models.interactions import Likes
from nvhcf.models.training.holdout import Holdout, of_users, positions, some_rows
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import pair_scores, top_k
from nvhcf.sparse.rows import Rows

_USERS = 500
_LIST = 10
_PENALTY = 30.0
_CONSTANT = 1  # its place among the signs
_FLOOR = 0.05  # keeps the log of a movement near zero from ruling the fit


def fit_movement(scorer: HybridScorer, holdout: Holdout, random: np.random.Generator) -> Floats:
    """Weights for `movement_signs`, by ridge regression towards the posterior's own figure."""
    interactions, initial = scorer.interactions, scorer.tables["movement"]
    rows = some_rows(holdout.of_new_users.matrix, _USERS, random)
    likes, features = of_users(holdout.of_new_users, rows), interactions.user_features.matrix(rows)
    place, counts = positions(likes, random), np.diff(likes.matrix.indptr)
    room = np.maximum(counts - NEXT_LIKES, np.minimum(counts - 1, 3))
    shown = np.expm1(random.uniform(0, np.log1p(room + 1))).astype(np.int64)

    def given(count: Ints) -> tuple[Likes, HybridProfiles]:
        history = likes.only(place < np.repeat(count, counts))
        return history, scorer.inferred(interactions.supposing(rows, history, features))

    (history, before), (_, after) = given(shown), given(shown + NEXT_LIKES)
    early, late = scorer.scores(before), scorer.scores(after)
    seen = Bar(np.arange(len(rows)), Rows.of(history.matrix))
    lists, scores = top_k(
        early.dense, [*early.terms, seen], _LIST, np.flatnonzero(interactions.at_fit.items), scorer.workers
    )
    users, items = np.nonzero(lists >= 0)[0], lists[lists >= 0]
    if not len(users):
        return initial
    moved = np.abs(pair_scores(late.dense, late.terms, users, items) - scores[lists >= 0]) + _FLOOR

    signs = scorer.movement_signs(before, users, items).astype(np.float64)
    pull = _PENALTY**0.5 * np.eye(len(initial))
    weights = lsq_linear(np.vstack([signs, pull]), np.concatenate([np.log(moved), pull @ initial]), MOVEMENT_BOUNDS).x
    weights[_CONSTANT] += np.log(np.mean((moved / np.exp(signs @ weights)) ** 2)) / 2  # to a root mean square
    fitted: Floats = weights.astype(np.float32)
    return fitted
