"""Inference networks: q(z | feedback, features)"""

import torch
from scipy.sparse import csr_array
from torch import nn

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
