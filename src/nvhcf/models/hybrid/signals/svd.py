"""PureSVD (Cremonesi et al. 2010), with each direction shrunk by how little it stands out from the last."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.models.fields import ByItem
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.terms import Dot, Term
from nvhcf.models.hybrid.views import UserViews

_SAMPLED_USERS = 128
_TOP = 20


@dataclass
class Svd(Signal):
    """score(u, i) = (x_u V) · V_i"""

    name = "svd"

    factors: ByItem  # zeros for an item that came after training

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        """The factors are scaled so that a user's best items score about 1."""
        factors, users = trained.svd_factors, np.flatnonzero(context.data.trained_users)
        if not factors.shape[1]:
            return None
        sample = context.views(context.data.stored(users[:: len(users) // _SAMPLED_USERS + 1]))
        scores = sample.history.views((0,)).pool(factors, factors.shape[1]) @ factors.T
        top = np.sort(scores, axis=1)[:, -_TOP:].mean()
        return cls(factors / np.sqrt(max(top, np.float32(1e-12))))

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        coordinates = users.history.views((0,)).pool(self.factors, self.factors.shape[1])
        return [Dot([self.name], coordinates[:, None], self.factors)]
