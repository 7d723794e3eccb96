"""Functions that take NumPy's arrays and PyTorch's tensors alike, and import PyTorch only for the second."""

from typing import Any

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.compiled import kernel

Tensor = Any  # or an array
_TILE = 128  # columns, which stay in the cache


def product(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices. BLAS rounds an entry by where it lies, so that a score would depend on its batch."""
    if isinstance(left, np.ndarray):
        return _product(np.ascontiguousarray(left), np.ascontiguousarray(right))
    return left @ right


def sigmoid(values: Tensor) -> Tensor:
    return np.tanh(values / 2) / 2 + 0.5 if isinstance(values, np.ndarray) else values.sigmoid()


def silu(values: Tensor) -> Tensor:
    if isinstance(values, np.ndarray):
        return values * sigmoid(values)
    import torch

    return torch.nn.functional.silu(values)


def side_by_side(*columns: Tensor) -> Tensor:
    if isinstance(columns[0], np.ndarray):
        return np.hstack(columns)
    import torch

    return torch.hstack(columns)


@kernel
def _product(left: Floats, right: Floats) -> Floats:
    result, depth = np.zeros((len(left), right.shape[1]), np.float32), len(right)
    for start in range(0, right.shape[1], _TILE):
        stop = min(start + _TILE, right.shape[1])
        for row in range(len(left)):
            sums, factors = result[row, start:stop], left[row]
            for k in range(0, depth - 3, 4):
                a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
                first, second = right[k, start:stop], right[k + 1, start:stop]
                third, fourth = right[k + 2, start:stop], right[k + 3, start:stop]
                for n in range(len(sums)):
                    sums[n] += a * first[n] + b * second[n] + c * third[n] + d * fourth[n]
            for k in range(depth - depth % 4, depth):
                a, first = factors[k], right[k, start:stop]
                for n in range(len(sums)):
                    sums[n] += a * first[n]
    return result
