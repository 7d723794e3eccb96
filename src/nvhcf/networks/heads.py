"""The interaction head: p(R_ij | u_i, v_j)"""

import torch
from torch import Tensor, nn

from nvhcf.networks.layers import Dense, normal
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
        first = self.from_user(user_draws).index_select(1, users) + self.from_item(item_draws).index_select(1, items)
        logits: Tensor = first.relu_() @ self.weight + self.bias
        if self.has_dot:
            logits = logits + (user_draws.index_select(1, users) * item_draws.index_select(1, items)).sum(-1)
        return logits
