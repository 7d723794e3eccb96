"""What the baselines that PyTorch trains have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Ints
from nvhcf.baselines.base import Baseline, TrainingSet
from nvhcf.baselines.negative_sampling import epochs_of_pairs
from nvhcf.baselines.scorers import Scorer
from nvhcf.data.files.tables import Table
from nvhcf.models.nn.layers import Dense
from nvhcf.models.training.adam import Adam, Group
from nvhcf.models.training.loop import serial_torch
from nvhcf.sparse.csr import kept, with_values

_LIKES_A_BATCH = 8192
_FEWEST_BATCHES = 16  # in an epoch

_Batches = Iterator[tuple[Ints, Ints]]


@dataclass(kw_only=True, eq=False)
class Neural(Baseline):
    """Holds PyTorch to one thread of its own."""

    def learn(self, data: TrainingSet) -> Scorer:
        with serial_torch():
            return self.train(data, torch.Generator().manual_seed(self.seed))

    def recommend(self, users: Any = None, k: int = 10, *, items: Any = None, filter_seen: bool = True) -> Any:
        with serial_torch():
            return super().recommend(users, k, items=items, filter_seen=filter_seen)

    def predict(self, pairs: Table) -> Any:
        with serial_torch():
            return super().predict(pairs)

    @abstractmethod
    def train(self, data: TrainingSet, generator: torch.Generator) -> Scorer:
        """As `learn`."""


class Optimiser:
    """AdamW, at a rate that falls to nothing over the second half of `steps`. `decay` spares the biases."""

    def __init__(self, parameters: Iterable[nn.Parameter], steps: int, rate: float, decay: float = 0) -> None:
        used = [each for each in parameters if each.numel()]
        groups = [Group([each for each in used if each.ndim == n], rate, decay * (n > 1)) for n in (1, 2)]
        self._optimiser = Adam(groups, momentum=0.9, decoupled=True)
        self._rates = iter(np.minimum(np.linspace(2, 0, steps, endpoint=False), 1).tolist())

    def step(self, loss: Tensor) -> None:
        self._optimiser.descend(loss, next(self._rates))


def batches(rows: Ints, count: int, random: np.random.Generator) -> Iterator[Ints]:
    """Epoch after epoch, each shuffled and cut into `count` batches."""
    while True:
        yield from np.array_split(random.permutation(rows), count)


def pair_batches(data: TrainingSet, negatives: int, candidates: Ints, epochs: int) -> tuple[int, _Batches]:
    """How many batches there are, and each one's part of `epochs_of_pairs`."""
    likes = data.users.likes.nnz
    count = min(max(likes // _LIKES_A_BATCH, _FEWEST_BATCHES), likes)

    def cut() -> _Batches:
        for _, (users, items) in zip(range(epochs), epochs_of_pairs(data, negatives, candidates), strict=False):
            yield from zip(np.array_split(users, count), np.array_split(items, count), strict=True)

    return count * epochs, cut()


def autocast(table: Tensor) -> Tensor:
    """In the type that products use here."""
    return table.bfloat16() if torch.is_autocast_enabled("cpu") else table


def sparse_dropout(matrix: csr_array, share: float, random: np.random.Generator) -> csr_array:
    """Dropout on the entries of a sparse matrix."""
    rest = kept(matrix, random.random(matrix.nnz, np.float32) >= share)
    return with_values(rest, rest.data / (1 - share))


class Linear(Dense):
    """`Dense` in one operation, whose result stays in bfloat16 inside `fast_products`."""

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(inputs, self.weight.T, self.bias)
