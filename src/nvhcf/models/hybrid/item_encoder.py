"""q(v | likes, features) for likes that came after training: a Kalman update from the mean of the users behind them.

Among the trained items, the mean of n such users is about `v @ slope + intercept`, with a noise that falls as 1 / n.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.models.hybrid.config import VaeConfig
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.functions import product

_MOST_USERS = 4096  # an item's latest users are sample enough


@dataclass
class ItemEncoder:
    slope: Floats
    intercept: Floats
    gain: Floats  # from a surprise in the users' mean to the evidence along each axis
    axes: Floats  # as columns
    information: Floats  # the precision that one like adds along each axis
    prior_precision: float

    @classmethod
    def fit(cls, vectors: Floats, user_means: Floats, data: Interactions, config: VaeConfig) -> Self:
        items = np.flatnonzero(data.support)
        items = items[:: len(items) // config.fold_in_sample + 1]
        observed, count = _users_of(items, user_means, data)
        weight = np.sqrt(count, dtype=np.float64)[:, None]
        inputs = np.column_stack([vectors[items], np.ones(len(items))]) * weight
        coefficients = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ (observed * weight))
        slope, errors = coefficients[:-1], observed * weight - inputs @ coefficients
        # With few items the errors say little, and the noise is that of unrelated users.
        unrelated = (np.square(user_means).mean() + 1e-6) * np.eye(len(slope))
        noise = (errors.T @ errors + len(slope) * unrelated) / (len(items) + len(slope))
        gain = np.linalg.solve(noise, slope.T)
        information, axes = np.linalg.eigh(slope @ gain)
        arrays = slope, coefficients[-1], gain @ axes, axes, information.clip(0)
        slope, intercept, gain, axes, information = (np.ascontiguousarray(each, np.float32) for each in arrays)
        return cls(slope, intercept, gain, axes, information, config.item_prior_precision)

    def shift(self, vectors: Floats, items: Ints, user_means: Floats, data: Interactions) -> Floats:
        """How far the items' users move these vectors."""
        observed, count = _users_of(items, user_means, data)
        surprise = observed - (vectors @ self.slope + self.intercept)
        along_axes: Array = count[:, None] * (surprise @ self.gain) / self._precision(count)
        shift: Floats = along_axes @ self.axes.T
        return shift

    def scale(self, count: Floats) -> Floats:
        """The posterior's standard deviation along each dimension, after so many likes."""
        scale: Floats = np.sqrt((1 / self._precision(count)) @ np.square(self.axes.T))
        return scale

    def spread(self, vectors: Floats) -> Floats:
        """How much users differ about each item."""
        spread: Floats = np.einsum("nd,nd->n", product(vectors, self.slope), vectors)
        return spread

    def _precision(self, count: Floats) -> Floats:
        precision: Floats = count[:, None] * self.information + np.float32(self.prior_precision)
        return precision


def _users_of(items: Ints, user_means: Floats, data: Interactions) -> tuple[Floats, Floats]:
    """The mean and the number of each item's users. One who likes nothing else says nothing about it."""
    likes = data.likes.rows
    return _mean_users(*data.likes.columns.take(items).parts, likes.start, likes.stop, user_means)


@kernel
def _mean_users(
    start: Ints, stop: Ints, user: Ints, strength: Floats, like_start: Ints, like_stop: Ints, user_means: Floats
) -> tuple[Floats, Floats]:
    means, count = np.zeros((len(start), user_means.shape[1]), np.float32), np.zeros(len(start), np.float32)
    for item in range(len(start)):
        total = np.float32(1e-30)
        for entry in range(stop[item] - 1, start[item] - 1, -1):
            if count[item] == _MOST_USERS:
                break
            if like_stop[user[entry]] - like_start[user[entry]] > 1:
                count[item] += 1
                total += strength[entry]
                for d in range(means.shape[1]):
                    means[item, d] += strength[entry] * user_means[user[entry], d]
        for d in range(means.shape[1]):
            means[item, d] /= total
    return means, count
