"""What the two ways of cutting histories into batches have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nvhcf.arrays import Array
from nvhcf.models.hybrid.config import OptimiserConfig
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.nn.sparse import Sparse


@dataclass
class Batch(ABC):
    """A `vae.Batch`, with the rows of the model's tables that it uses."""

    items: Tensor
    feature_columns: Tensor
    item_features: Sparse
    user_features: Sparse
    count: Tensor

    @abstractmethod
    def pool(self, vectors: Tensor) -> Tensor: ...

    @abstractmethod
    def log_likelihood(self, users: Tensor, vectors: Tensor, bias: Tensor) -> Tensor: ...


class Batches(ABC):
    """A batch follows from the seed and the step's number, so a training can go on from any step."""

    optimiser: OptimiserConfig
    histories: int  # in an epoch
    steps_an_epoch: int

    def __init__(self, context: Context) -> None:
        data, settings = context.data, context.settings
        self.device, self._seed = torch.device(context.workers.device), settings.seed
        self._item_features = Sparse.of(data.item_features.matrix()).to(self.device)
        self._user_features = Sparse.of(data.user_features.matrix()).to(self.device)

    @abstractmethod
    def batch(self, step: int, generator: torch.Generator) -> Batch: ...

    def _random(self, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *numbers])

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _described(self, items: Tensor) -> tuple[Tensor, Tensor, Sparse]:
        """The first three fields of a batch."""
        features = self._item_features.take(items)
        columns = features.columns()
        return items, columns, features.among(columns)
