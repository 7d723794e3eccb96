"""Differentiable look-ups and products whose PyTorch forms would take most of a training's time."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from nvhcf.arrays import Floats, Ints
from nvhcf.baselines.least_squares import inner
from nvhcf.compiled import kernel
from nvhcf.models.nn.layers import sparse_product


def rows_of(table: Tensor, rows: Ints) -> Tensor:
    """`table[rows]`."""
    picked: Tensor = _Rows.apply(table, rows.ravel())  # type: ignore[no-untyped-call]
    return picked.view(*rows.shape, -1)


def pair_dots(u: Tensor, v: Tensor, users: Ints, items: Ints) -> Tensor:
    """`u[users[n]] . v[items[n, m]]`."""
    dots: Tensor = _Dots.apply(u, v, users, items)  # type: ignore[no-untyped-call]
    return dots


def squared_error(target: csr_array, u: Tensor, v: Tensor) -> Tensor:
    """|target - u v'|^2, less the constant |target|^2. The zeros cost only a Gram matrix for each side."""
    return ((u.T @ u) * (v.T @ v)).sum() - 2 * (u * sparse_product(target, v)).sum()


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, rows: Ints) -> Tensor:
        context.rows = rows
        context.size = len(table)
        return table.index_select(0, torch.from_numpy(rows))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        count = len(context.rows)
        entries = np.ones(count, np.float32), context.rows, np.arange(count + 1, dtype=np.int32)
        return sparse_product(csc_array(entries, shape=(context.size, count)).tocsr(), gradient), None


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, u: Tensor, v: Tensor, users: Ints, items: Ints) -> Tensor:
        context.given = u.detach().contiguous().numpy(), v.detach().contiguous().numpy(), users, items
        return torch.from_numpy(_dots(*context.given))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        u, v, users, items = context.given
        return *map(torch.from_numpy, _dot_gradients(u, v, users, items, gradient.contiguous().numpy())), None, None


@kernel
def _dots(u: Floats, v: Floats, users: Ints, items: Ints) -> Floats:
    dots = np.empty(items.shape, u.dtype)
    for n in range(len(users)):
        for m in range(items.shape[1]):
            dots[n, m] = inner(u[users[n]], v[items[n, m]])
    return dots


@kernel
def _dot_gradients(u: Floats, v: Floats, users: Ints, items: Ints, outer: Floats) -> tuple[Floats, Floats]:
    of_u = np.zeros_like(u)
    of_v = np.zeros_like(v)
    for n in range(len(users)):
        for m in range(items.shape[1]):
            user = users[n]
            item = items[n, m]
            weight = outer[n, m]
            for d in range(u.shape[1]):
                of_u[user, d] += weight * v[item, d]
            for d in range(u.shape[1]):
                of_v[item, d] += weight * u[user, d]
    return of_u, of_v
