"""What similar users like. Each user is regressed on those most alike in their likes, and in their profiles."""

from bisect import bisect
from dataclasses import dataclass
from typing import Self

import numpy as np

from nvhcf.models.fields import ByItem, UsersByUsers
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained
from nvhcf.models.hybrid.terms import Term, Walk
from nvhcf.models.hybrid.views import Links, UserViews
from nvhcf.models.interactions import Change, UserBatch
from nvhcf.sparse.neighbours import Space, neighbour_weights
from nvhcf.sparse.rows import Rows


@dataclass
class UserNeighbours(Signal):
    name = "user_neighbours"

    by_likes: UsersByUsers
    by_profile: UsersByUsers
    item_weights: ByItem
    typical_degree: float  # the likes of the item of an average like
    crowding: int  # each step halves the number of neighbours, and quarters the search
    has_profiles: bool
    is_stored: bool

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        data, settings = context.data, context.settings
        if data.clock.is_timed or not settings.neighbours:  # beside the signals of time they add nothing
            return None
        degrees = data.support.astype(np.float64)
        signal = cls(
            Rows.empty(data.n_users),
            Rows.empty(data.n_users),
            np.zeros(data.n_items, np.float32),
            max(float(degrees @ degrees) / max(float(degrees.sum()), 1), 1),
            bisect(context.config.neighbours.crowds, data.n_users),
            settings.user_prior and data.user_features.rows.entries > 0,
            trained.is_final,
        )
        everyone, items = data.stored(np.arange(data.n_users)), np.arange(data.n_items)
        signal.update(context, Change(everyone, everyone, items, items))
        return signal

    def update(self, context: Context, change: Change) -> None:
        relative = np.maximum(context.data.support[change.items], 1) / self.typical_degree
        self.item_weights[change.items] = relative**context.config.neighbours.degree_power
        if self.is_stored and len(users := change.after):
            for stored, found in zip((self.by_likes, self.by_profile), self._find(context, users), strict=False):
                stored.assign(users.rows, *found.select())

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        batch, config, likes = users.batch, context.config, context.data.likes
        if batch.is_stored and self.is_stored:
            graphs = [graph.take(batch.rows) for graph in (self.by_likes, self.by_profile)[: 1 + self.has_profiles]]
        else:
            graphs = self._find(context, batch)
        terms: list[Term] = []
        for name, graph in zip(("users_by_likes", "users_by_profile"), graphs, strict=False):
            indptr, neighbours, weights = graph.select()
            links = Links(indptr, neighbours, weights.reshape(-1, 1))
            terms.append(
                Walk(
                    [name],
                    links,
                    likes.rows,
                    likes.width,
                    config.neighbours.user_floor,
                    config.retrieval.graph,
                    config.retrieval.untimed_sources,
                )
            )
        return terms

    def _find(self, context: Context, users: UserBatch) -> list[Rows]:
        data, config = context.data, context.config.neighbours
        k = int(context.settings.neighbours * config.users_share) // 2**self.crowding
        budget, eligible = config.likes_budget // 4**self.crowding, data.trained_users
        ridges = config.likes_ridge, config.relative_ridge
        space = Space(data.likes.rows, data.likes.columns, eligible, self.item_weights, *ridges, budget, config.sweeps)
        graphs = [neighbour_weights(users.likes, users.rows, space, k, context.workers)]
        if self.has_profiles:
            budget = min(budget, config.feature_budget)
            space = Space.of_features(data.user_features, eligible, config.user_feature_ridge, budget, config.sweeps)
            graphs.append(neighbour_weights(users.features, users.rows, space, k, context.workers))
        return graphs
