"""How many like an item, and how many its features lead one to expect."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse.linalg import lsqr

from nvhcf.arrays import Floats, Ints
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained, Values
from nvhcf.models.hybrid.views import UserViews
from nvhcf.sparse.rows import Rows


@dataclass
class Popularity(Signal):
    name = "popularity"
    reason = "popularity"

    weights: Floats  # features x 1: a ridge regression on the log of the likes

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self:
        data, config = context.data, context.config.vae
        weights, items = np.zeros((data.item_features.width, 1), np.float32), np.flatnonzero(data.trained_items)
        if context.settings.item_prior and len(weights):
            likes = np.log1p(data.support[items])
            features, damping = data.item_features.matrix(items), config.user_prior_ridge**0.5
            weights[:, 0] = lsqr(features, likes - likes.mean(), damping, iter_lim=2 * config.ridge_steps)[0]
        return cls(weights)

    def item_values(self, context: Context, items: Ints) -> Values:
        data = context.data
        values = {"likes": np.log1p(data.support[items]), "is_new": (~data.trained_items[items]).astype(np.float32)}
        if not data.clock.is_timed:  # with times, the trend counts newcomers
            values["newcomer_likes"] = np.log1p(data.likes.columns.lengths(items), dtype=np.float32)
        return values | self._predicted(data.item_features.rows.take(items))

    def rankings(self, context: Context) -> list[Floats]:
        data = context.data
        return [] if data.clock.is_timed else [data.likes.columns.lengths().astype(np.float32)]

    def supposed_values(self, context: Context, user: UserViews, item: int, features: Rows) -> Values:
        return self._predicted(features)

    def _predicted(self, features: Rows) -> Values:
        return {"predicted_likes": (features @ self.weights)[:, 0]}
