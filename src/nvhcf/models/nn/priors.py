"""p(z | features)"""

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import Dense, normal
from nvhcf.models.nn.sparse import Sparse


class PriorNetwork(nn.Module):
    """One hidden layer gives a mean and a scale. A linear path past it lets each rare feature value act alone."""

    def __init__(self, features: int, dim: int, hidden: int, generator: torch.Generator, *, skip: bool) -> None:
        super().__init__()
        self.skip = nn.Parameter(torch.zeros(features, dim)) if skip else None
        self.first = normal(generator, 0.1, features, hidden)
        self.to_mean = Dense(hidden, dim, generator, gain=0)
        self.to_log_scale = Dense(hidden, dim, generator, gain=0)

    def forward(self, features: csr_array) -> Gaussian:
        rows = Sparse.of(features)
        hidden = (rows @ self.first).relu()
        mean = self.to_mean(hidden)
        return Gaussian(mean if self.skip is None else mean + rows @ self.skip, self.to_log_scale(hidden))

    def mean_from(self, features: Sparse, first: Tensor, skip: Tensor) -> Tensor:
        """The mean, from only those rows of `first` and `skip` that the columns of `features` stand for."""
        mean: Tensor = self.to_mean((features @ first).relu()) + features @ skip
        return mean


class StandardPrior(nn.Module):
    """N(0, I), whatever the features."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, features: csr_array) -> Gaussian:
        return Gaussian(*torch.zeros(2, features.shape[0], self.dim))


Prior = PriorNetwork | StandardPrior
