"""p(z | features)"""

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.networks.gaussian import Gaussian
from nvhcf.networks.layers import Dense, normal, sparse_product


class PriorNetwork(nn.Module):
    """One hidden layer gives a mean and a scale. A linear path past it lets each rare feature value act alone."""

    def __init__(self, features: int, dim: int, hidden: int, generator: torch.Generator, *, skip: bool) -> None:
        super().__init__()
        self.skip = nn.Parameter(torch.zeros(features, dim)) if skip else None
        self.first = normal(generator, 0.1, features, hidden)
        self.to_mean = Dense(hidden, dim, generator, gain=0)
        self.to_log_scale = Dense(hidden, dim, generator, gain=0)

    def forward(self, features: csr_array) -> Gaussian:
        hidden = self._hidden(features)
        return Gaussian(self._mean(features, hidden), self.to_log_scale(hidden))

    def mean(self, features: csr_array) -> Tensor:
        return self._mean(features, self._hidden(features))

    def _hidden(self, features: csr_array) -> Tensor:
        return sparse_product(features, self.first).relu()

    def _mean(self, features: csr_array, hidden: Tensor) -> Tensor:
        mean: Tensor = self.to_mean(hidden)
        return mean if self.skip is None else mean + sparse_product(features, self.skip)


class StandardPrior(nn.Module):
    """N(0, I), whatever the features."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, features: csr_array) -> Gaussian:
        return Gaussian(self.mean(features), self.mean(features))

    def mean(self, features: csr_array) -> Tensor:
        return torch.zeros(features.shape[0], self.dim)


Prior = PriorNetwork | StandardPrior
