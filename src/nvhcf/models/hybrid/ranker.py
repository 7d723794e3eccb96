"""The ranking head: the paper's interaction MLP, given a pair's signal values in place of its two vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.models.nn.functions import Tensor, product


@dataclass
class Ranker:
    """score = linear · x + output · relu(hidden x + bias), where x is kept within the range seen in training."""

    columns: list[str]
    linear: Tensor
    hidden: Tensor  # units x columns
    bias: Tensor  # units x 1
    output: Tensor
    intercept: float  # makes a score about the log of a probability
    low: Floats  # columns x 1
    high: Floats
    usual: Floats  # each value's median among all items, from which `explain` measures what it adds

    @classmethod
    def of_weights(cls, columns: list[str], weights: dict[str, float], usual: Floats | None = None) -> Self:
        """A linear one."""
        linear = np.array([weights.get(name, 0) for name in columns], np.float32)
        no_units, bound = np.zeros((0, len(columns)), np.float32), np.full((len(columns), 1), np.inf, np.float32)
        usual = np.zeros_like(linear) if usual is None else usual
        return cls(columns, linear, no_units, no_units[:, :1], no_units[:, 0], 0.0, -bound, bound, usual)

    def reading(self, other: Self) -> Self:
        """The same ranker on the columns of another. It ignores new ones, and takes missing ones as usual."""
        places = np.array([self.columns.index(name) if name in self.columns else -1 for name in other.columns])
        is_missing = np.array([name not in other.columns for name in self.columns])
        linear, hidden = self.linear[places] * (places >= 0), self.hidden[:, places] * (places >= 0)
        bias = self.bias + self.hidden @ (self.usual * is_missing)[:, None]
        return type(self)(
            other.columns,
            linear,
            hidden,
            bias,
            self.output,
            self.intercept,
            self.low[places],
            self.high[places],
            other.usual,
        )

    def score(self, values: Floats) -> Floats:
        """`values` is columns x pairs."""
        scores: Floats = self.forward(np.minimum(np.maximum(values, self.low), self.high))
        scores += self.intercept
        return scores

    def forward(self, values: Tensor) -> Tensor:
        units = (product(self.hidden, values) + self.bias).clip(0)
        return (product(self.linear[None], values) + product(self.output[None], units))[0]
