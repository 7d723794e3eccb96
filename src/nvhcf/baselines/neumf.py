"""Neural matrix factorisation (He et al. 2017)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from nvhcf.arrays import Ints
from nvhcf.baselines.autograd import pair_dots, rows_of
from nvhcf.baselines.base import TrainingSet
from nvhcf.baselines.least_squares import als_step
from nvhcf.baselines.neural import Linear, Neural, Optimiser, pair_batches
from nvhcf.baselines.scorers import Scorer, by_pair
from nvhcf.models.nn.layers import normal
from nvhcf.models.nn.precision import fast_products

_TOWER = 64, 32, 16
_SWEEPS = 10
_CONFIDENCE = 8
_L2 = 40


@dataclass(kw_only=True, eq=False)
class NeuMF(Neural):
    """An element-wise product and a tower of layers, on separate embeddings, under one logistic output."""

    dim: int = 64
    negatives: int = 4
    decay: float = 0.3
    epochs: int = 5

    search = ({"decay": 0.3, "epochs": 5}, {"decay": 1.0, "epochs": 10})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        network = _Network(generator, *_pretrained(data, self.dim))
        steps, batches = pair_batches(data, self.negatives, np.arange(data.items.size), self.epochs)
        optimiser = Optimiser(network.parameters(), steps, 0.003, self.decay)
        liked = torch.eye(1, 1 + self.negatives)
        for users, items in batches:
            with fast_products():
                logits = network.logits(network.tables(), users, items)
            optimiser.step(binary_cross_entropy_with_logits(logits, liked.expand_as(logits)))
        tables = network.requires_grad_(False).tables()
        return by_pair(
            lambda users, items: network.logits(tables, users, items[:, None])[:, 0].numpy(), data.items.size
        )


def _pretrained(data: TrainingSet, dim: int) -> list[Tensor]:
    """Factors for the product branch, by weighted ALS, stretched from a range of 0 to 1 to that of logits."""
    u, v = data.initial_factors(dim)
    penalty = _L2 * np.eye(dim)
    for _ in range(_SWEEPS):
        als_step(u, v, data.users.likes, _CONFIDENCE, penalty)
        als_step(v, u, data.items.likes, _CONFIDENCE, penalty)
    return [torch.from_numpy(2 * factors) for factors in (u, v)]


class _Network(nn.Module):
    def __init__(self, generator: torch.Generator, u: Tensor, v: Tensor) -> None:
        super().__init__()
        dim = u.shape[1]
        self.gmf_user = nn.Parameter(u)
        self.gmf_item = nn.Parameter(v)
        self.mlp_user = normal(generator, 0.01, *u.shape)
        self.mlp_item = normal(generator, 0.01, *v.shape)
        self.from_user, self.from_item = (Linear(dim, _TOWER[0], generator) for _ in range(2))
        self.second = Linear(*_TOWER[:2], generator, 1.4)
        self.third = Linear(*_TOWER[1:], generator, 1.4)
        self.gmf_out = nn.Parameter(torch.ones(dim))
        self.mlp_out = Linear(_TOWER[2], 1, generator)
        self.mlp_out.bias.data -= 2.5  # most pairs are negatives

    def tables(self) -> list[Tensor]:
        """All that depends on a user or an item alone, which includes both halves of the tower's first layer."""
        return [
            self.gmf_user * self.gmf_out,
            self.gmf_item,
            self.from_user(self.mlp_user),
            self.from_item(self.mlp_item),
        ]

    def logits(self, tables: list[Tensor], users: Ints, items: Ints) -> Tensor:
        p, q, of_user, of_item = tables
        first = (rows_of(of_user, users)[:, None] + rows_of(of_item, items)).relu_()
        tower: Tensor = self.mlp_out(self.third(self.second(first).relu_()).relu_())
        return pair_dots(p, q, users, items) + tower[..., 0]
