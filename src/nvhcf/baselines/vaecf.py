"""The variational autoencoder for collaborative filtering (Liang et al. 2018)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.baselines.base import TrainingSet
from nvhcf.baselines.neural import Linear, Neural, Optimiser, batches, sparse_dropout
from nvhcf.baselines.scorers import Scorer, by_row
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import normal, sparse_product
from nvhcf.models.nn.precision import fast_products
from nvhcf.sparse.csr import row_of_each_entry, unit_rows

_USERS_A_BATCH = 500
_FEWEST_BATCHES = 4


@dataclass(kw_only=True, eq=False)
class VAECF(Neural):
    """A user's normalised likes, with dropout, are encoded as a Gaussian and decoded as a multinomial over items."""

    dim: int = 200
    hidden: int = 600
    beta: float = 0.1
    dropout: float = 0.5
    epochs: int = 25

    search = ({"epochs": 25}, {"epochs": 12})

    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        likes = data.users.likes
        warm = np.flatnonzero(data.users.warm)
        inputs = unit_rows(likes)
        count = max(len(warm) // _USERS_A_BATCH, _FEWEST_BATCHES)
        network = VAE(data.items.size, self.hidden, self.dim, likes, generator)
        optimiser = Optimiser(network.parameters(), self.epochs * count, 0.003)
        chosen = batches(warm, count, data.random)
        for _ in range(self.epochs * count):
            users = next(chosen)
            posterior = network.encode(sparse_dropout(inputs[users], self.dropout, data.random))
            optimiser.step(network.loss(posterior, likes[users], self.beta))
        network.requires_grad_(False)
        return by_row(lambda users: network.decode(network.encode(inputs[users]).mean).numpy(), data.items.size)


class VAE(nn.Module):
    """Sparse rows in, a multinomial over the columns of `targets` out, and a tanh layer on each side of the latent."""

    def __init__(self, inputs: int, hidden: int, dim: int, targets: csr_array, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator
        self.first = normal(generator, 0.03, inputs, hidden)
        self.bias = normal(generator, 0, hidden)
        self.posterior = Linear(hidden, 2 * dim, generator)
        self.third = Linear(dim, hidden, generator)
        self.last = Linear(hidden, targets.shape[1], generator, 0.3)
        self.last.bias.data = torch.from_numpy(targets.sum(0) + 0.5).log()  # saves the steps that popularity would take

    def encode(self, rows: csr_array) -> Gaussian:
        return Gaussian(*self.posterior((sparse_product(rows, self.first) + self.bias).tanh()).chunk(2, dim=1))

    def decode(self, latent: Tensor) -> Tensor:
        logits: Tensor = self.last(self.third(latent).tanh())
        return logits

    def loss(self, posterior: Gaussian, targets: csr_array, beta: float) -> Tensor:
        with fast_products():
            logits = self.decode(posterior.draw(1, self.generator)[0])
        entries = torch.from_numpy(row_of_each_entry(targets)), torch.from_numpy(targets.indices)
        log_likelihood = torch.from_numpy(targets.data) @ logits.log_softmax(1, torch.float32)[entries]
        return beta * posterior.kl(Gaussian(torch.zeros(1), torch.zeros(1))).sum() - log_likelihood
