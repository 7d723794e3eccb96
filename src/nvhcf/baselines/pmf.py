"""Probabilistic matrix factorisation (Mnih and Salakhutdinov 2008)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from nvhcf.baselines.autograd import pair_dots
from nvhcf.baselines.base import TrainingSet
from nvhcf.baselines.neural import Neural, Optimiser, pair_batches
from nvhcf.baselines.scorers import Scorer, dot


@dataclass(kw_only=True, eq=False)
class PMF(Neural):
    """Squared error of u.v on the likes and on sampled zeros, with Gaussian priors of precision `l2` on u and v."""

    dim: int = 64
    negatives: int = 4
    l2: float = 4.0
    epochs: int = 20

    search = ({"l2": 4.0}, {"l2": 1.5}, {"l2": 8.0})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        u, v = (nn.Parameter(torch.from_numpy(factors)) for factors in data.initial_factors(self.dim))
        steps, batches = pair_batches(data, self.negatives, np.arange(data.items.size), self.epochs)
        optimiser = Optimiser([u, v], steps, 0.01)
        target = torch.eye(1, 1 + self.negatives)
        for users, items in batches:
            prior = self.l2 / data.users.likes.nnz * (u.square().sum() + v.square().sum())
            optimiser.step((pair_dots(u, v, users, items) - target).square().sum(1).mean() + prior)
        return dot(u.detach().numpy(), v.detach().numpy())
