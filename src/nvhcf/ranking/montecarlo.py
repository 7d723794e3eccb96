"""The paper's prediction: a pair's probability, averaged over draws from both posteriors."""

from dataclasses import dataclass, replace

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.compiled import kernel

_FLOATS_A_BLOCK = 2**18


@dataclass(frozen=True)
class Draws:
    """One side's posteriors, and its half of the head's first layer.

    Every row uses the same `noise`, so a row's draws do not depend on which rows are scored with it.
    """

    mean: Floats
    scale: Floats
    noise: Floats
    weight: Floats
    bias: Floats

    def only(self, rows: Ints | slice) -> "Draws":
        return replace(self, mean=self.mean[rows], scale=self.scale[rows])

    def realised(self) -> tuple[Floats, Floats]:
        """Rows x draws x width, of the latent vectors and of the first layer."""
        latent = self.mean[:, None] + self.scale[:, None] * self.noise
        first = latent.reshape(-1, latent.shape[2]) @ self.weight + self.bias
        return latent, first.reshape(*latent.shape[:2], len(self.bias))


@dataclass(frozen=True)
class MonteCarloScores:
    users: Draws
    items: Draws
    weight: Floats
    bias: float
    has_dot: bool

    tile_users = 128  # each tile draws the items anew

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users.mean), len(self.items.mean)

    def select(self, part: slice, tile: Floats, best: Ints, scores: Floats) -> None:
        drawn, wanted = self.users.only(part).realised(), np.flatnonzero(np.isfinite(tile).any(axis=0))
        for block in self._blocks(len(wanted)):
            items = wanted[block]
            pairs = np.repeat(np.arange(len(tile)), len(items)), np.tile(np.arange(len(items)), len(tile))
            tile[:, items] += self._moments(drawn, self.items.only(items).realised(), *pairs)[0].reshape(len(tile), -1)
        order = np.argsort(-tile, axis=1, kind="stable")[:, : best.shape[1]]
        scores[:] = np.take_along_axis(tile, order, axis=1)
        best[:] = np.where(np.isfinite(scores), order, -1)

    def at(self, users: Ints, items: Ints) -> Floats:
        return self.moments(users, items)[0]

    def moments(self, users: Ints, items: Ints) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each pair's probability."""
        result = np.empty((2, len(users)), np.float32)
        for block in self._blocks(len(users)):
            (left, of_left), (right, of_right) = (
                np.unique(rows[block], return_inverse=True) for rows in (users, items)
            )
            drawn = self.users.only(left).realised(), self.items.only(right).realised()
            result[:, block] = self._moments(*drawn, of_left, of_right)
        return result[0], result[1]

    def _blocks(self, count: int) -> list[slice]:
        size = max(_FLOATS_A_BLOCK // self.items.noise.size, 1)
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]

    def _moments(self, user: tuple[Floats, Floats], item: tuple[Floats, Floats], users: Ints, items: Ints) -> Floats:
        return _moments(user, item, users, items, self.weight, self.bias, self.has_dot)


@kernel
def _moments(
    user: tuple[Floats, Floats],
    item: tuple[Floats, Floats],
    users: Ints,
    items: Ints,
    weight: Floats,
    bias: float,
    has_dot: bool,
) -> Floats:
    result, chances = np.empty((2, len(users)), np.float32), np.empty(user[0].shape[1], np.float32)
    for pair in range(len(users)):
        u, v, from_u, from_v = user[0][users[pair]], item[0][items[pair]], user[1][users[pair]], item[1][items[pair]]
        for draw in range(len(chances)):
            logit = np.float32(bias)
            for unit in range(len(weight)):
                first = from_u[draw, unit] + from_v[draw, unit]
                logit += weight[unit] * (first if first > 0 else np.float32(0))
            for d in range(u.shape[1] if has_dot else 0):
                logit += u[draw, d] * v[draw, d]
            chances[draw] = 1 / (1 + np.exp(-logit))
        result[0, pair], result[1, pair] = chances.mean(), chances.std()
    return result
