"""Closed-form fits, by a few sparse products each."""

import torch
from scipy.sparse import csr_array

from nvhcf.arrays import Floats
from nvhcf.models.nn.sparse import Sparse


def ridge(matrix: csr_array, targets: Floats, penalty: float, steps: int) -> Floats:
    """Ridge regression by preconditioned conjugate gradients, for all the columns of `targets` at once."""
    inputs = Sparse.of(matrix)
    transposed = inputs.transposed
    diagonal = transposed.sums(transposed.data.square())[:, None] + penalty
    residual = transposed @ torch.from_numpy(targets)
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
    return weights.numpy()


def leading_directions(matrix: csr_array, count: int, steps: int, seed: int) -> tuple[Floats, Floats]:
    """Roughly the leading right singular vectors, as columns, and their values squared. Zeros past the rank."""
    rows = Sparse.of(matrix)
    basis = torch.randn(rows.width, count, generator=torch.Generator().manual_seed(seed))
    for _ in range(steps):
        basis = rows.transposed @ (rows @ basis)
        sizes, axes = torch.linalg.eigh((basis.T @ basis).double())
        basis = basis @ (axes * torch.where(sizes > 1e-6 * sizes[-1], sizes.rsqrt(), 0)).float()
    return basis.flip(1).numpy(), sizes.clamp(min=0).sqrt().float().flip(0).numpy()
