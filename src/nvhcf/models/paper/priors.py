"""p(z | features)"""

import torch
from scipy.sparse import csr_array
from torch import nn

from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import Dense, normal
from nvhcf.models.nn.sparse import Sparse


class PriorNetwork(nn.Module):
    """One hidden layer gives a mean and a scale."""

    def __init__(self, features: int, dim: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = normal(generator, 0.1, features, hidden)
        self.to_mean = Dense(hidden, dim, generator, gain=0)
        self.to_log_scale = Dense(hidden, dim, generator, gain=0)

    def forward(self, features: csr_array) -> Gaussian:
        hidden = (Sparse.of(features) @ self.first).relu()
        return Gaussian(self.to_mean(hidden), self.to_log_scale(hidden))


class StandardPrior(nn.Module):
    """N(0, I), whatever the features."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, features: csr_array) -> Gaussian:
        return Gaussian(*torch.zeros(2, features.shape[0], self.dim))


Prior = PriorNetwork | StandardPrior
