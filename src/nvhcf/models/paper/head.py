"""The interaction head: p(R_ij | u_i, v_j)"""

from typing import Any

import torch
from torch import Tensor, nn

from nvhcf.models.nn.layers import Dense, normal
from nvhcf.models.paper.pair_layer import pair_gradients, pair_logits
from nvhcf.settings import Head


class InteractionHead(nn.Module):
    """The logit of a pair: an MLP on [u; v], the dot product, or their sum.

    The MLP's first layer is split into a user part and an item part, so each is computed once for any number of pairs.
    """

    def __init__(self, kind: Head, dim: int, hidden: int, generator: torch.Generator) -> None:
        super().__init__()
        self.has_dot = kind != "mlp"
        hidden = 0 if kind == "dot" else hidden
        self.from_user = Dense(dim, hidden, generator)
        self.from_item = Dense(dim, hidden, generator)
        self.weight = normal(generator, max(hidden, 1) ** -0.5, hidden)
        self.bias = nn.Parameter(torch.zeros(()))

    def forward(self, user_draws: Tensor, item_draws: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """Draws x pairs, where pair n is row `users[n]` of `user_draws` and row `items[n]` of `item_draws`."""
        halves = self.from_user(user_draws).float(), self.from_item(item_draws).float()
        logits: Tensor = _PairLayer.apply(*halves, self.weight, users, items) + self.bias  # type: ignore[no-untyped-call]
        if self.has_dot:
            logits = logits + (user_draws.index_select(1, users) * item_draws.index_select(1, items)).sum(-1)
        return logits


class _PairLayer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        context.arrays = [tensor.detach().numpy() for tensor in inputs]
        return torch.from_numpy(pair_logits(*context.arrays))

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, pair_gradients(outer.contiguous().numpy(), *context.arrays)), None, None
