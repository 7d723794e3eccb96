"""Deep collaborative filtering by marginalised denoising autoencoders (Li, Kawale and Fu 2015)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nvhcf.arrays import Array, Floats
from nvhcf.baselines.base import Baseline, Side, TrainingSet
from nvhcf.baselines.least_squares import als_step
from nvhcf.baselines.scorers import Scorer, dot

_FEATURES = 2000  # W is dense and square
_RIDGE = 0.1


@dataclass(kw_only=True, eq=False)
class DCF(Baseline):
    """For each side E|X - X~ W|^2 + tie |U P - X W|^2, plus the weighted error of U V' and l2 on U and V."""

    dim: int = 64
    confidence: float = 8.0
    l2: float = 40.0
    tie: float = 3.0
    dropout: float = 0.3
    epochs: int = 12

    cold_users = cold_items = True
    search = ({"confidence": 8.0, "l2": 40.0}, {"confidence": 3.0, "l2": 15.0}, {"confidence": 30.0, "l2": 40.0})

    def learn(self, data: TrainingSet) -> Scorer:
        u, v = data.initial_factors(self.dim)
        users, items = (_Tied(self, side, own) for side, own in ((data.users, u), (data.items, v)))
        for _ in range(self.epochs):
            users.update(v)
            items.update(u)
        return dot(users.with_cold(), items.with_cold())


class _Tied:
    """One side's factors U, and the closed forms of its W and P. W is never formed, as only its products are needed."""

    def __init__(self, model: DCF, side: Side, factors: Floats) -> None:
        self.model = model
        self.side = side
        self.u = factors
        self.x = side.commonest_features(_FEATURES)
        kept = 1 - model.dropout
        self.scatter = (self.x[side.warm].T @ self.x[side.warm]).toarray()
        expected = (kept**2 + model.tie) * self.scatter  # E[X~' X~] + tie X'X
        expected[np.diag_indices_from(expected)] += kept * (1 - kept) * self.scatter.diagonal() + _RIDGE
        self.inverse = linalg.inv(expected.astype(np.float64), check_finite=False).astype(np.float32)
        self.scatter *= kept  # E[X~' X]
        self.p = np.zeros((model.dim, self.x.shape[1]), np.float32)
        self.pull = np.zeros_like(factors)  # tie X W P'
        self.u[~side.warm] = 0

    def update(self, other: Floats) -> None:
        model = self.model
        u = self.u
        warm = self.side.warm[:, None]
        als_step(u, other, self.side.likes, model.confidence, self._penalty(), self.pull * warm)
        xu = self.x.T @ u
        old = self.p
        # W = inverse (scatter + tie X'U P), and then P = (U'U)^-1 U'X W.
        left = xu.T @ self.inverse
        ridge = _RIDGE * np.eye(model.dim, dtype=np.float32)
        self.p = linalg.inv(u.T @ u + ridge) @ (left @ self.scatter + model.tie * (left @ xu) @ old)
        self.pull = model.tie * (
            self.x @ (self.inverse @ (self.scatter @ self.p.T + model.tie * xu @ (old @ self.p.T)))
        )

    def with_cold(self) -> Array:
        """A row without likes gets X W P', regressed onto the scale of the other rows' factors."""
        warm = self.side.warm
        described = np.column_stack([self.pull, np.ones(len(self.u))])
        return np.where(warm[:, None], self.u, described @ linalg.lstsq(described[warm], self.u[warm], cond=1e-3)[0])

    def _penalty(self) -> Array:
        return self.model.tie * self.p @ self.p.T + self.model.l2 * np.eye(self.model.dim)
