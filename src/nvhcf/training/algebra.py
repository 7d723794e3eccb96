"""Closed-form fits, by a few sparse products each."""

import torch
from torch import Tensor

from nvhcf.networks.sparse import Sparse

_POWER_STEPS = 6


def ridge(inputs: Sparse, targets: Tensor, penalty: float, steps: int) -> Tensor:
    """Ridge regression by preconditioned conjugate gradients, for all the columns of `targets` at once."""
    transposed = inputs.transposed
    diagonal = transposed.sums(transposed.data.square())[:, None] + penalty
    residual = transposed @ targets
    weights, direction = torch.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(0)
    for _ in range(steps):
        image = (transposed @ (inputs @ direction)).add_(direction, alpha=penalty)
        length = size / ((direction * image).sum(0) + 1e-20)
        weights.addcmul_(length, direction)
        residual.addcmul_(length, image, value=-1)
        eased = residual / diagonal
        size, before = (residual * eased).sum(0), size
        direction = eased.addcmul_(size / (before + 1e-20), direction)
    return weights


def leading_directions(matrix: Sparse, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Roughly the leading right singular vectors, as columns, and their values squared. Zeros past the rank."""
    basis = torch.randn(matrix.width, count, generator=generator, device=matrix.data.device)
    for _ in range(_POWER_STEPS):
        basis = matrix.transposed @ (matrix @ basis)
        sizes, axes = torch.linalg.eigh((basis.T @ basis).double())
        basis = basis @ (axes * torch.where(sizes > 1e-6 * sizes[-1], sizes.rsqrt(), 0)).float()
    return basis.flip(1), sizes.clamp(min=0).sqrt().float().flip(0)
