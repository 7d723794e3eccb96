"""Ranking metrics, one value for each user."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Ints

TITLES = {"ndcg": "NDCG", "hr": "HR", "recall": "recall", "precision": "precision", "map": "MAP", "mrr": "MRR"}


def hits(lists: Ints, truth: csr_array) -> Flags:
    """Whether each item of `lists` (users x k, -1 for an empty slot) has an entry in its user's row of `truth`."""
    row_keys = np.arange(len(lists)) * np.int64(truth.shape[1])
    wanted = np.sort(row_keys.repeat(np.diff(truth.indptr)) + truth.indices)
    listed = row_keys[:, None] + lists
    found: Flags = (np.append(wanted, -2)[np.searchsorted(wanted, listed)] == listed) & (lists >= 0)
    return found


def ideal_gain(relevant: Ints, k: int) -> NDArray[np.float64]:
    """The DCG of a perfect list of k, for users with so many relevant items. Without any it is 1, to divide by."""
    gains: NDArray[np.float64] = _discounts(k).cumsum()[np.clip(relevant, 1, k) - 1]
    return gains


def ndcg(found: Flags, relevant: Ints) -> NDArray[np.float64]:
    k = found.shape[1]
    return found @ _discounts(k) / ideal_gain(relevant, k)


def accuracy(found: Flags, relevant: Ints) -> dict[str, NDArray[np.float64]]:
    """The metrics as trec_eval defines them, from users x k hits and each user's number of relevant items."""
    k = found.shape[1]
    by_rank = found / np.arange(1, k + 1)
    wanted = np.maximum(relevant, 1)
    return {
        "ndcg": ndcg(found, relevant),
        "hr": found.any(axis=1).astype(np.float64),
        "recall": found.sum(axis=1) / wanted,
        "precision": found.sum(axis=1) / k,
        "map": (found.cumsum(axis=1) * by_rank).sum(axis=1) / wanted,
        "mrr": by_rank.max(axis=1),
    }


def _discounts(k: int) -> NDArray[np.float64]:
    return np.reciprocal(np.log2(np.arange(2, k + 2, dtype=np.float64)))
