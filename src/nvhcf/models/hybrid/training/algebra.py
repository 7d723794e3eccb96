"""Closed-form fits, by a few sparse products each."""

import numpy as np
import torch
from scipy.sparse import csr_array

from nvhcf.arrays import Floats
from nvhcf.models.nn.sparse import Sparse
from nvhcf.sparse.solvers import conjugate_gradients


def ridge(matrix: csr_array, targets: Floats, penalty: float, steps: int) -> Floats:
    """Ridge regression by preconditioned conjugate gradients, for all the columns of `targets` at once."""
    inputs = Sparse.of(matrix)

    def normal_product(rows: Floats) -> Floats:
        columns = torch.from_numpy(rows).T.contiguous()
        return (inputs.transposed @ (inputs @ columns)).add_(columns, alpha=penalty).numpy().T

    diagonal = (matrix.power(2).sum(axis=0) + penalty).astype(np.float32)
    residual = (inputs.transposed @ torch.from_numpy(np.asarray(targets))).numpy().T
    weights = np.zeros_like(residual)
    conjugate_gradients(normal_product, weights, residual, steps, diagonal)
    return weights.T


def leading_directions(matrix: csr_array, count: int, steps: int, seed: int) -> tuple[Floats, Floats]:
    """Roughly the leading right singular vectors, as columns, and their values squared. Zeros past the rank."""
    rows = Sparse.of(matrix)
    basis = torch.randn(rows.width, count, generator=torch.Generator().manual_seed(seed))
    for _ in range(steps):
        basis = rows.transposed @ (rows @ basis)
        sizes, axes = torch.linalg.eigh((basis.T @ basis).double())
        basis = basis @ (axes * torch.where(sizes > 1e-6 * sizes[-1], sizes.rsqrt(), 0)).float()
    return basis.flip(1).numpy(), sizes.clamp(min=0).sqrt().float().flip(0).numpy()
