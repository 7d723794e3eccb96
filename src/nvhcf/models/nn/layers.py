"""Layers that draw their first weights from a given generator, so that PyTorch's global one is left alone."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Array
from nvhcf.models.nn.sparse import Sparse

Network = TypeVar("Network", bound=nn.Module)


def normal(generator: torch.Generator, scale: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape, generator=generator) * scale if scale else torch.zeros(shape))


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, generator: torch.Generator, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = normal(generator, gain / inputs**0.5, inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias


def sparse_product(matrix: csr_array | Sparse, weight: Tensor) -> Tensor:
    return Sparse.of(matrix) @ weight


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def restored(network: Network, weights: Mapping[str, Array]) -> Network:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.requires_grad_(False)
