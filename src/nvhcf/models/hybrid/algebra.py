"""Closed-form fits, by a few sparse products each. Under a team, every rank holds some rows of the matrix."""

import torch
from torch import Tensor

from nvhcf.models.nn.sparse import Sparse
from nvhcf.team import ALONE, Team

_POWER_STEPS = 6


def ridge(inputs: Sparse, targets: Tensor, penalty: float, steps: int, team: Team = ALONE) -> Tensor:
    """Ridge regression by preconditioned conjugate gradients, for all the columns of `targets` at once."""
    transposed = inputs.transposed
    diagonal = team.add_up(transposed.sums(transposed.data.square()))[:, None] + penalty
    residual = team.add_up(transposed @ targets)
    weights, direction = torch.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(0)
    for _ in range(steps):
        image = team.add_up(transposed @ (inputs @ direction)).add_(direction, alpha=penalty)
        length = size / ((direction * image).sum(0) + 1e-20)
        weights.addcmul_(length, direction)
        residual.addcmul_(length, image, value=-1)
        eased = residual / diagonal
        size, before = (residual * eased).sum(0), size
        direction = eased.addcmul_(size / (before + 1e-20), direction)
    return weights


def leading_directions(
    matrix: Sparse, count: int, generator: torch.Generator, team: Team = ALONE
) -> tuple[Tensor, Tensor]:
    """Roughly the leading right singular vectors, as columns, and their values squared. Zeros past the rank."""
    basis = torch.randn(matrix.width, count, generator=generator)
    for _ in range(_POWER_STEPS):
        basis = team.add_up(matrix.transposed @ (matrix @ basis))
        sizes, axes = torch.linalg.eigh((basis.T @ basis).double())
        turn = (axes * torch.where(sizes > 1e-6 * sizes[-1], sizes.rsqrt(), 0)).float()
        # Another processor could give an axis the other sign.
        basis = basis @ torch.from_numpy(team.leaders({"turn": turn.numpy()})["turn"])
    return basis.flip(1), sizes.clamp(min=0).sqrt().float().flip(0)
