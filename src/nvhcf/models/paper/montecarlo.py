"""The paper's prediction: a pair's probability, averaged over draws from both posteriors."""

from dataclasses import dataclass, replace

import numpy as np

from nvhcf.arrays import Array, Floats, Ints, pair_products
from nvhcf.compiled import kernel
from nvhcf.models.paper.pair_layer import pair_logits
from nvhcf.sparse.heap import largest

_FLOATS_A_BLOCK = 2**18
_ITEMS_A_BLOCK = 1024
_LOWEST_LOGIT = -88  # a lower one overflows float32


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

    def realised(self, draws: slice) -> tuple[Floats, Floats]:
        """Draws x rows x width, of the latent vectors and of the first layer."""
        latent = self.mean + self.scale * self.noise[draws, None]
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
        best[:], scores[:] = largest(self._added_to(tile, part), best.shape[1])

    def at(self, users: Ints, items: Ints) -> Floats:
        return self.moments(users, items)[0]

    def moments(self, users: Ints, items: Ints) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each pair's probability.

        It takes all pairs through a few draws at a time, so that each user and item is drawn only once.
        """
        (left, users), (right, items) = (np.unique(rows, return_inverse=True) for rows in (users, items))
        sides, (count, dim) = (self.users.only(left), self.items.only(right)), self.users.noise.shape
        size = max(_FLOATS_A_BLOCK // (1 + len(users) + (len(left) + len(right)) * dim), 1)
        total, squares = np.zeros((2, len(users)))
        for start in range(0, count, size):
            (u, from_user), (v, from_item) = (side.realised(slice(start, start + size)) for side in sides)
            logits = pair_logits(from_user, from_item, self.weight, users, items) + np.float32(self.bias)
            if self.has_dot:
                logits += [pair_products(one, users, other, items) for one, other in zip(u, v, strict=True)]
            _accumulate(np.exp(-logits.clip(min=_LOWEST_LOGIT)), total, squares)
        mean = total / count
        return mean.astype(np.float32), np.sqrt((squares / count - mean**2).clip(min=0)).astype(np.float32)

    def _added_to(self, tile: Floats, part: slice) -> Floats:
        """Pairs that are ruled out already are not scored."""
        for start in range(0, tile.shape[1], _ITEMS_A_BLOCK):
            block = tile[:, start : start + _ITEMS_A_BLOCK]
            users, items = np.nonzero(np.isfinite(block))
            block[users, items] += self.at(users + part.start, items + start)
        return tile


@kernel
def _accumulate(odds_against: Floats, total: Array, squares: Array) -> None:
    for draw in range(len(odds_against)):
        for pair in range(len(total)):
            chance = 1 / (1 + np.float64(odds_against[draw, pair]))
            total[pair] += chance
            squares[pair] += chance * chance
