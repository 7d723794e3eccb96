"""The additional stacked denoising autoencoder (Dong et al. 2017)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.baselines.base import Side, Training
from nvhcf.baselines.learning import Descent, Linear, Neural, dropped
from nvhcf.baselines.products import squared_error
from nvhcf.baselines.scores import Scorer, dot
from nvhcf.networks.layers import normal, sparse_product
from nvhcf.ranking.rows import scaled, unit_rows

_HIDDEN = 128
_FEATURES = 2000
_WITHOUT_FEEDBACK = 0.1  # the share of users and of items that each step treats as new


@dataclass(kw_only=True, eq=False)
class ASDAE(Neural):
    """An autoencoder of feedback and features for each side. Their middle layers are the factors of the likes."""

    dim: int = 64
    confidence: float = 8.0
    rebuilding: float = 0.1  # the weight of the autoencoders' errors
    dropout: float = 0.5
    decay: float = 0.3
    epochs: int = 100

    cold_users = cold_items = True
    search = ({"confidence": 8.0}, {"confidence": 30.0})

    def train(self, data: Training, generator: torch.Generator) -> Scorer:
        user, item = (_Autoencoder(side, self.dim, generator) for side in (data.users, data.items))
        likes = data.users.likes[data.users.warm][:, data.items.warm]
        descent = Descent([*user.parameters(), *item.parameters()], self.epochs, 0.01, self.decay)
        for _ in range(self.epochs):
            (u, user_error), (v, item_error) = (side.denoise(self.dropout, data.random) for side in (user, item))
            descent.step(squared_error(likes, u, v, self.confidence) + self.rebuilding * (user_error + item_error))
        return dot(*(side.encode(side.inputs, side.features).detach().numpy() for side in (user, item)))


class _Autoencoder(nn.Module):
    """Three hidden layers, each of which also reads the features."""

    def __init__(self, side: Side, dim: int, generator: torch.Generator) -> None:
        super().__init__()
        self.inputs, self.features = unit_rows(side.likes), side.commonest_features(_FEATURES)
        self.warm = self.inputs[side.warm], side.likes[side.warm], self.features[side.warm]
        others, width = side.likes.shape[1], self.features.shape[1]
        self.first, self.bias = normal(generator, 0.03, others, _HIDDEN), normal(generator, 0, _HIDDEN)
        self.middle, self.third = Linear(_HIDDEN, dim, generator, 0.3), Linear(dim, _HIDDEN, generator)
        self.additional = nn.ParameterList(normal(generator, 0.003, width, size) for size in (_HIDDEN, dim, _HIDDEN))
        self.to_feedback, self.to_features = (normal(generator, 0.01, size, _HIDDEN) for size in (others, width))

    def encode(self, feedback: csr_array, features: csr_array) -> Tensor:
        hidden = sparse_product(feedback, self.first) + sparse_product(features, self.additional[0]) + self.bias
        factors: Tensor = self.middle(hidden.tanh()) + sparse_product(features, self.additional[1])
        return factors

    def denoise(self, dropout: float, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The factors of the rows with likes, from corrupted inputs, and the error in rebuilding both inputs."""
        inputs, likes, features = self.warm
        noisy = dropped(features, dropout, random)
        has_feedback = random.random(likes.shape[0]) >= _WITHOUT_FEEDBACK
        factors = self.encode(scaled(dropped(inputs, dropout, random), has_feedback), noisy)
        hidden = (self.third(factors) + sparse_product(noisy, self.additional[2])).tanh()
        return factors, squared_error(likes, hidden, self.to_feedback) + squared_error(
            features, hidden, self.to_features
        )
