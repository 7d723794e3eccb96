"""The paper's decoder: p(feedback | z)"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from nvhcf.models.nn.layers import Dense


class BernoulliDecoder(nn.Module):
    """The paper's: two ReLU layers, then one Bernoulli for each member of the other side."""

    def __init__(self, dim: int, hidden: int, others: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = Dense(dim, hidden, generator, gain=2**0.5)
        self.second = Dense(hidden, hidden, generator, gain=2**0.5)
        self.to_logits = Dense(hidden, others, generator, gain=0.1)

    def forward(self, draws: Tensor, others: Tensor) -> Tensor:
        """The logits of these members of the other side."""
        hidden: Tensor = self.second(self.first(draws).relu()).relu()
        weight, bias = self.to_logits.weight.index_select(1, others), self.to_logits.bias[others]
        return linear(hidden, weight.T, bias)

    def log_likelihood(self, draws: Tensor, others: Tensor, likes: Tensor) -> Tensor:
        """Of a block, rows x `others`, that is 1 at the positions `likes` and else 0, averaged over the draws."""
        total: Tensor = _Bernoulli.apply(self(draws, others), likes)  # type: ignore[no-untyped-call]
        return total / len(draws)


class _Bernoulli(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, likes: Tensor) -> Tensor:
        rows, columns = likes
        context.error = logits.sigmoid()
        context.error[:, rows, columns] -= 1
        return logits[:, rows, columns].float().sum() - softplus(logits).sum(-1).float().sum()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        return context.error * -outer.item(), None
