"""Weights with a row for each item or feature value. A step reads and changes only its batch's rows."""

import torch
from torch import Tensor

_MEMORY = 0.99


class Table:
    """Gradient descent in which each row's steps are divided by the root mean square of its recent gradients."""

    def __init__(self, weight: Tensor, rate: float, decay: float) -> None:
        self.weight, self._rate, self._decay = weight.detach(), rate, decay
        self._squares, self._last_step = weight.new_zeros(len(weight)), weight.new_zeros(len(weight))

    def take(self, rows: Tensor) -> Tensor:
        self._rows, self._taken = rows, self.weight.index_select(0, rows).requires_grad_()
        return self._taken

    def descend(self, step: int, rate: float) -> None:
        """On the rows last taken. Each makes up for the decay of the steps that it missed."""
        rows, values = self._rows, self._taken.detach()
        gradient = torch.zeros_like(values) if self._taken.grad is None else self._taken.grad
        missed = step - self._last_step.index_select(0, rows)
        gradient.addcmul_(values, self._decay * missed[:, None])
        latest = torch.linalg.vector_norm(gradient, dim=1).square() / gradient.shape[1]
        squares = self._squares.index_select(0, rows) * _MEMORY**missed + latest * (1 - _MEMORY)
        self._squares.index_copy_(0, rows, squares)
        self._last_step.index_fill_(0, rows, step)
        pace = rate * self._rate * (squares / (1 - _MEMORY**step) + 1e-20).rsqrt()
        self.weight.index_copy_(0, rows, values.addcmul_(gradient, pace[:, None], value=-1))

    def state(self) -> dict[str, Tensor]:
        return {"weight": self.weight, "squares": self._squares, "last_step": self._last_step}
