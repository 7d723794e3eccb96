"""Functions that take NumPy's arrays and PyTorch's tensors alike, and import PyTorch only for the second."""

from typing import Any

import numpy as np

Tensor = Any  # or an array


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
