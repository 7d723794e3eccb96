"""Bayesian personalised ranking (Rendle et al. 2009)."""

from dataclasses import dataclass

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.baselines.base import Baseline, TrainingSet
from nvhcf.baselines.negative_sampling import epochs_of_pairs
from nvhcf.baselines.scorers import Scorer, dot
from nvhcf.compiled import kernel


@dataclass(kw_only=True, eq=False)
class BPR(Baseline):
    """Stochastic gradient ascent on log sigmoid(u.positive - u.negative), with one uniform negative for each like."""

    dim: int = 64
    l2: float = 0.005
    rate: float = 0.1
    epochs: int = 120

    search = ({"l2": 0.005}, {"l2": 0.002}, {"l2": 0.015})

    def learn(self, data: TrainingSet) -> Scorer:
        u, v = data.initial_factors(self.dim)
        pairs = epochs_of_pairs(data, 1, np.arange(data.items.size))
        for rate in np.linspace(self.rate, 0, self.epochs, endpoint=False):
            _ascend(*next(pairs), u, v, np.float32(rate), np.float32(1 - rate * self.l2))
        return dot(u, v)


@kernel
def _ascend(users: Ints, items: Ints, u: Floats, v: Floats, rate: np.float32, decay: np.float32) -> None:
    for n in range(len(users)):
        user = u[users[n]]
        positive = v[items[n, 0]]
        negative = v[items[n, 1]]
        margin = np.float32(0)
        for d in range(len(user)):
            margin += user[d] * (positive[d] - negative[d])
        step = np.float32(rate / (1 + np.exp(margin)))
        for d in range(len(user)):
            before = user[d]
            user[d] = decay * before + step * (positive[d] - negative[d])
            positive[d] = decay * positive[d] + step * before
            negative[d] = decay * negative[d] - step * before
