"""The additional stacked denoising autoencoder (Dong et al. 2017)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Floats
from nvhcf.baselines.autograd import squared_error
from nvhcf.baselines.base import Side, TrainingSet
from nvhcf.baselines.least_squares import als_step
from nvhcf.baselines.neural import Linear, Neural, Optimiser, sparse_dropout
from nvhcf.baselines.scorers import Scorer, dot
from nvhcf.models.nn.layers import normal, sparse_product
from nvhcf.sparse.csr import scaled, unit_rows

_HIDDEN = 128
_FEATURES = 4000
_BATCHES = 6
_WITHOUT_FEEDBACK = 0.3  # the share of rows that each step treats as new


@dataclass(kw_only=True, eq=False)
class ASDAE(Neural):
    """The factors of the likes are tied to the middle layers of two autoencoders of feedback and features."""

    dim: int = 64
    confidence: float = 8.0
    l2: float = 30.0
    tie: float = 50.0
    rebuilding: float = 0.1  # the weight of the autoencoders' errors
    dropout: float = 0.3
    epochs: int = 15

    cold_users = cold_items = True
    search = ({"confidence": 8.0, "l2": 30.0}, {"confidence": 3.0, "l2": 10.0}, {"confidence": 30.0, "l2": 30.0})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        sides = (data.users, data.items)
        factors = data.initial_factors(self.dim)
        autoencoders = [_Autoencoder(self, side, generator) for side in sides]
        codes = [np.zeros_like(own) for own in factors]
        penalty = (self.l2 + self.tie) * np.eye(self.dim)
        for n in [0, 1] * self.epochs:
            other = factors[1 - n] * sides[1 - n].warm[:, None]
            als_step(factors[n], other, sides[n].likes, self.confidence, penalty, self.tie * codes[n])
            codes[n] = autoencoders[n].epoch(factors[n], data.random)
        return dot(*(np.where(sides[n].warm[:, None], factors[n], codes[n]) for n in (0, 1)))


class _Autoencoder(nn.Module):
    """Three hidden layers, each of which also reads the features."""

    def __init__(self, model: ASDAE, side: Side, generator: torch.Generator) -> None:
        super().__init__()
        self.model = model
        self.side = side
        self.feedback = unit_rows(side.likes)
        self.features = side.commonest_features(_FEATURES)
        others = side.likes.shape[1]
        width = self.features.shape[1]
        dim = model.dim
        self.first = normal(generator, 0.01, others, _HIDDEN)
        self.bias = normal(generator, 0, _HIDDEN)
        self.middle = Linear(_HIDDEN, dim, generator, 0.3)
        self.third = Linear(dim, _HIDDEN, generator)
        self.additional = nn.ParameterList(normal(generator, 0, width, size) for size in (_HIDDEN, dim, _HIDDEN))
        self.to_feedback, self.to_features = (normal(generator, 0.001, size, _HIDDEN) for size in (others, width))
        self.optimiser = Optimiser(self.parameters(), model.epochs * _BATCHES, 0.003)

    def encode(self, feedback: csr_array, features: csr_array) -> Tensor:
        hidden = sparse_product(feedback, self.first) + sparse_product(features, self.additional[0]) + self.bias
        middle: Tensor = self.middle(hidden.tanh()) + sparse_product(features, self.additional[1])
        return middle

    def epoch(self, factors: Floats, random: np.random.Generator) -> Floats:
        """Learn from the rows with likes, and return every row's middle layer."""
        model = self.model
        for rows in np.array_split(random.permutation(np.flatnonzero(self.side.warm)), _BATCHES):
            feedback, features = (
                sparse_dropout(own[rows], model.dropout, random) for own in (self.feedback, self.features)
            )
            middle = self.encode(scaled(feedback, random.random(len(rows)) >= _WITHOUT_FEEDBACK), features)
            last = (self.third(middle) + sparse_product(features, self.additional[2])).tanh()
            error = squared_error(self.side.likes[rows], last, self.to_feedback)
            error += squared_error(self.features[rows], last, self.to_features)
            self.optimiser.step(
                model.rebuilding * error + model.tie * (torch.from_numpy(factors[rows]) - middle).square().sum()
            )
        return self.encode(self.feedback, self.features).detach().numpy()
