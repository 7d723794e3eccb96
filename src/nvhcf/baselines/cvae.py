"""The collaborative variational autoencoder (Li and She 2017)."""

from dataclasses import dataclass

import numpy as np
import torch

from nvhcf.baselines.base import TrainingSet
from nvhcf.baselines.least_squares import als_step
from nvhcf.baselines.neural import Neural, Optimiser, batches, sparse_dropout
from nvhcf.baselines.scorers import Scorer, dot
from nvhcf.baselines.vaecf import VAE

_HIDDEN = 200
_RECONSTRUCTED = 1000  # features: the encoder reads all, and the decoder reconstructs the commonest
_BATCHES = 8
_BETA = 0.01


@dataclass(kw_only=True, eq=False)
class CVAE(Neural):
    """An item's factor is the latent z of its content plus an offset. A network epoch alternates with weighted ALS."""

    dim: int = 64
    confidence: float = 8.0
    user_l2: float = 20.0
    offset_l2: float = 200.0
    dropout: float = 0.3
    epochs: int = 20

    cold_items = True
    search = ({"confidence": 8.0}, {"confidence": 3.0}, {"confidence": 30.0})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        content = data.items.features
        targets = data.items.commonest_features(_RECONSTRUCTED)
        warm = data.items.warm
        network = VAE(content.shape[1], _HIDDEN, self.dim, targets, generator)
        optimiser = Optimiser(network.parameters(), self.epochs * _BATCHES, 0.003)
        chosen = batches(np.flatnonzero(warm), _BATCHES, data.random)
        u, v = data.initial_factors(self.dim)
        identity = np.eye(self.dim)
        z = np.zeros_like(v)
        for _ in range(self.epochs):
            v[~warm] = 0
            als_step(u, v, data.users.likes, self.confidence, self.user_l2 * identity)
            als_step(v, u, data.items.likes, self.confidence, self.offset_l2 * identity, self.offset_l2 * z)
            for _ in range(_BATCHES):
                items = next(chosen)
                posterior = network.encode(sparse_dropout(content[items], self.dropout, data.random))
                offset = (torch.from_numpy(v[items]) - posterior.mean).square().sum()
                optimiser.step(network.loss(posterior, targets[items], _BETA) + self.offset_l2 / 2 * offset)
            z = network.encode(content).mean.detach().numpy()
        return dot(u, np.where(warm[:, None], v, z))
