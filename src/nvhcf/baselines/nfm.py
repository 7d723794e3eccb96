"""The neural factorisation machine (He and Chua 2017), trained on pairs as in the NVHCF paper."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from nvhcf.arrays import Ints
from nvhcf.baselines.autograd import rows_of
from nvhcf.baselines.base import Side, TrainingSet
from nvhcf.baselines.neural import Linear, Neural, Optimiser, autocast, pair_batches
from nvhcf.baselines.scorers import Scorer, by_pair
from nvhcf.models.nn.layers import normal
from nvhcf.models.nn.precision import fast_products
from nvhcf.models.nn.sparse import Sparse

_HIDDEN = 64
_FEATURES = 4000
_WITHOUT_ID = 0.1  # the share of users and of items that each step treats as new
_Pooled = tuple[Tensor, Tensor, Tensor]


@dataclass(kw_only=True, eq=False)
class NFM(Neural):
    """A linear term, plus a hidden layer on the sum of the products of all pairs of id and feature embeddings."""

    dim: int = 64
    negatives: int = 4
    decay: float = 0.3
    epochs: int = 8

    cold_users = cold_items = True
    search = ({"decay": 0.3, "epochs": 8}, {"decay": 1.5, "epochs": 12})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        user, item = (_Fields(side, self.dim, generator) for side in (data.users, data.items))
        hidden = Linear(self.dim, _HIDDEN, generator, 1.4)
        out = Linear(_HIDDEN, 1, generator)
        network = nn.ModuleList([user, item, hidden, out])

        def scores(of_users: _Pooled, of_items: _Pooled, users: Ints, items: Ints) -> Tensor:
            u, within_u, linear_u = (rows_of(table, users)[:, None] for table in of_users)
            v, within_v, linear_v = (rows_of(table, items) for table in of_items)
            interactions = torch.addcmul(within_u + within_v, u, v)
            score: Tensor = out(hidden(interactions).relu_()) + linear_u + linear_v
            return score[..., 0]

        steps, batches = pair_batches(data, self.negatives, np.flatnonzero(data.items.warm), self.epochs)
        optimiser = Optimiser(network.parameters(), steps, 0.01, self.decay)
        for users, items in batches:
            with fast_products():
                both = scores(user.pooled(data.random), item.pooled(data.random), users, items)
            optimiser.step(softplus(both[:, 1:] - both[:, :1]).mean())
        network.requires_grad_(False)
        pooled = user.pooled(), item.pooled()
        return by_pair(lambda users, items: scores(*pooled, users, items[:, None])[:, 0].numpy(), data.items.size)


class _Fields(nn.Module):
    """The embeddings of one side's ids and features."""

    def __init__(self, side: Side, dim: int, generator: torch.Generator) -> None:
        super().__init__()
        x = side.commonest_features(_FEATURES)
        self.x = Sparse.of(x)
        self.x_squared = Sparse.of(x.power(2))
        self.warm = side.warm
        self.ids = normal(generator, 0.03, side.size, dim)
        self.id_weights = normal(generator, 0, side.size, 1)
        self.features = normal(generator, 0.03, x.shape[1], dim)
        self.feature_weights = normal(generator, 0, x.shape[1], 1)

    def pooled(self, random: np.random.Generator | None = None) -> _Pooled:
        """Each row's sum of embeddings, ((sum e)^2 - sum e^2) / 2, and linear term. A new id is left out."""
        has_id = torch.from_numpy(self.warm & (random.random(len(self.warm)) >= _WITHOUT_ID) if random else self.warm)
        own = self.ids * has_id[:, None]
        features = self.x @ self.features
        within = own * features + (features.square() - self.x_squared @ self.features.square()) / 2
        linear = self.id_weights * has_id[:, None] + self.x @ self.feature_weights
        return autocast(own + features), autocast(within), linear
