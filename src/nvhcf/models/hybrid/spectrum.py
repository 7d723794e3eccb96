"""The leading singular vectors of the likes. Training starts from them, and they make a linear term of the score."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from nvhcf.arrays import Floats
from nvhcf.models.hybrid.algebra import leading_directions
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.sparse import Sparse
from nvhcf.settings import Settings
from nvhcf.team import ALONE, Team

_EVENING = -0.25  # the power of their number by which a user's likes, and an item's, are scaled
_MOST_ITEMS = 20_000  # among more, so few directions say little, and they would slow every list
_NOISE = 0.6  # of the last eigenvalue, which is taken off all of them
_TOP = 20


@dataclass(frozen=True)
class Spectrum:
    directions: Tensor  # a row for each item
    _factors: Tensor  # the same rows, weighted for the linear term

    @classmethod
    def of(cls, interactions: Interactions, settings: Settings, team: Team = ALONE) -> Self:
        at_fit, likes = interactions.at_fit, Sparse.of(interactions.likes.matrix())
        of_item = torch.from_numpy(at_fit.likes).clamp(min=1) ** _EVENING
        evened = replace(likes, data=likes.data * of_item.index_select(0, likes.indices))
        evened = evened.scaled(likes.lengths.clamp(min=1) ** _EVENING)

        most = min(int(at_fit.items.sum()), int(team.total(at_fit.users.sum()))) // 4
        rank = min(2 * settings.dim, most) if interactions.n_items <= _MOST_ITEMS else 0
        generator = torch.Generator().manual_seed(settings.seed)
        directions, sizes = leading_directions(evened, max(rank, settings.dim), generator, team)
        sizes = sizes[:rank]
        trust = (1 - _NOISE * sizes[-1:] / sizes.clamp(min=1e-30)).sqrt()
        return cls(directions, directions[:, :rank] * trust * of_item[:, None])

    def term(self, some_likes: Sparse) -> Floats:
        """Item vectors whose products, summed over a history of unit length, are about 1 for its best items."""
        scores = some_likes.unit() @ self._factors @ self._factors.T
        top = scores.topk(min(_TOP, scores.shape[1])).values.mean()
        return (self._factors * top.clamp(min=1e-12).rsqrt()).numpy()
