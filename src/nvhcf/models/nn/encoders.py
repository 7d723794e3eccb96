"""Inference networks: q(z | feedback, features)"""

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import silu

from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import Dense, normal, sparse_product


class RowEncoder(nn.Module):
    """The paper's: an MLP on a row of feedback and its features, concatenated."""

    def __init__(self, others: int, features: int, dim: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.from_feedback = normal(generator, 0.02, others, hidden)
        self.from_features = normal(generator, 0.02, features, hidden)
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.to_mean = Dense(hidden, dim, generator)
        self.to_log_scale = Dense(hidden, dim, generator, gain=0)

    def forward(self, feedback: csr_array, features: csr_array) -> Gaussian:
        first = sparse_product(feedback, self.from_feedback) + sparse_product(features, self.from_features)
        hidden = (first + self.bias).relu()
        return Gaussian(self.to_mean(hidden), self.to_log_scale(hidden))


class PoolingEncoder(nn.Module):
    """Reads a weighted sum of the other side's vectors, so no layer is sized by a number of users or items.

    Feedback shifts the prior's mean and adds to its precision. Without feedback the posterior is the prior.
    """

    def __init__(self, dim: int, hidden: int, generator: torch.Generator, *, reach: float) -> None:
        super().__init__()
        self.reach = reach
        self.linear = nn.Parameter(torch.eye(dim))
        self.first = Dense(dim + 2, hidden, generator, gain=0.6)
        self.to_shift = Dense(hidden, dim + 1, generator, gain=0)
        self.to_precision = Dense(hidden, 1, generator, gain=0)
        self.log_precision = nn.Parameter(torch.zeros(dim))
        self.log_growth = nn.Parameter(torch.zeros(()))

    def forward(self, pooled: Tensor, count: Tensor, prior: Gaussian) -> Gaussian:
        count = count[:, None]
        hidden = silu(self.first(torch.cat([pooled, count.log1p() / 3, 1 / (1 + count)], dim=1)))
        gate, shift = self.to_shift(hidden).tensor_split([1], dim=1)
        shift = self.reach * (2 * gate.sigmoid() * (pooled @ self.linear) + shift) * (count > 0)
        gained = (self.log_precision + self.to_precision(hidden.detach()).tanh()).exp()
        gained = gained * count.clamp(min=1) ** self.log_growth.exp() * (count > 0)
        return Gaussian(prior.mean + shift, -((-2 * prior.log_scale).exp() + gained).log() / 2)

    def scale_parameters(self) -> list[nn.Parameter]:
        return [*self.to_precision.parameters(), self.log_precision, self.log_growth]
