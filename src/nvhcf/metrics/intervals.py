"""How far a mean over users can be trusted: 95% percentile bootstrap intervals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 2000
_MOST_BLOCKS = 2000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def bootstrap(values: ArrayLike, seed: int = 0) -> Interval:
    return bootstrap_columns(np.asarray(values)[:, None], seed)[0]


def paired_bootstrap(ours: ArrayLike, theirs: ArrayLike, seed: int = 0) -> Interval:
    """Of `ours - theirs`, which hold the same users in the same order."""
    return bootstrap(np.subtract(ours, theirs, dtype=np.float64), seed)


def bootstrap_columns(values: ArrayLike, seed: int = 0) -> list[Interval]:
    """Of each column of users x measures, on the same resamples. NaN stands for no value."""
    table = np.asarray(values, np.float64)
    random = np.random.default_rng(seed)
    # Random blocks of users are as independent as the users are, and resampling them costs the same at any size.
    blocks = min(len(table), _MOST_BLOCKS)
    table = table[random.permutation(len(table))]
    starts = np.arange(blocks) * len(table) // blocks
    sums = np.add.reduceat(np.nan_to_num(table), starts)
    sizes = np.add.reduceat(~np.isnan(table), starts, dtype=float)
    drawn = random.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES).astype(np.float64)
    means = np.ma.divide(sums.sum(axis=0), sizes.sum(axis=0)).filled(np.nan)
    low, high = np.quantile(np.ma.divide(drawn @ sums, drawn @ sizes).filled(means), [0.025, 0.975], axis=0)
    return list(map(Interval, means.tolist(), low.tolist(), high.tolist()))
