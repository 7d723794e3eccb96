"""Layers that draw their first weights from a given generator, so that PyTorch's global one is left alone."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from nvhcf.arrays import Array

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


def sparse_product(matrix: csr_array, weight: Tensor) -> Tensor:
    """`matrix @ weight`, at a cost that follows the entries of `matrix`."""
    if not matrix.nnz:
        return weight.new_zeros(matrix.shape[0], weight.shape[1])
    product: Tensor = _SparseProduct.apply(matrix, weight)  # type: ignore[no-untyped-call]
    return product


class _SparseProduct(torch.autograd.Function):
    """The gradient is the same product with the transpose, which beats `embedding_bag`'s own backward pass."""

    @staticmethod
    def forward(context: Any, matrix: csr_array, weight: Tensor) -> Tensor:
        context.matrix = matrix
        return embedding_bag(
            torch.from_numpy(matrix.indices),
            weight.detach().contiguous(),
            torch.from_numpy(np.asarray(matrix.indptr, matrix.indices.dtype)),
            mode="sum",
            per_sample_weights=torch.from_numpy(matrix.data).to(weight.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        memo = vars(context.matrix)  # the same matrix meets several layers, and often every step
        if "transposed" not in memo:
            memo["transposed"] = context.matrix.T.tocsr()
        return None, sparse_product(memo["transposed"], gradient)


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def restored(network: Network, weights: Mapping[str, Array]) -> Network:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.requires_grad_(False)
