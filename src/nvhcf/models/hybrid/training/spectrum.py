"""The leading singular vectors of the likes. Training starts from them, and they make the SVD signal."""

from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Floats
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.algebra import leading_directions
from nvhcf.sparse.csr import row_lengths, scaled, with_values


class Spectrum(NamedTuple):
    directions: Floats  # a row for each item
    factors: Floats  # the same rows, weighted for the signal

    @classmethod
    def of(cls, context: Context) -> Self:
        data, config, dim = context.data, context.config.svd, context.settings.dim
        likes = data.likes.matrix()
        of_item = np.maximum(data.likes.columns.lengths(), 1, dtype=np.float32) ** config.degree_power
        of_user = np.maximum(row_lengths(likes), 1, dtype=np.float32) ** config.degree_power
        evened = scaled(with_values(likes, likes.data * of_item[likes.indices]), of_user)

        most = min(int(data.trained_items.sum()), int(data.trained_users.sum())) // 4
        rank = min(2 * dim, most) if data.n_items <= config.most_items and not data.clock.is_timed else 0
        directions, sizes = leading_directions(evened, max(rank, dim), config.power_steps, context.settings.seed)
        sizes = sizes[:rank]
        trust = np.sqrt(1 - config.noise * sizes[-1:] / np.maximum(sizes, 1e-30))
        return cls(directions, directions[:, :rank] * trust * of_item[:, None])
