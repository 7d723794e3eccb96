"""Item graphs in the manner of fsSLIM (Ning and Karypis 2011): each item is regressed on those most like it."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nvhcf.arrays import Floats, Ints
from nvhcf.models.fields import Axes, ByItem, ByUser
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained, Values
from nvhcf.models.hybrid.terms import Term, Walk
from nvhcf.models.hybrid.views import Links, UserViews
from nvhcf.models.interactions import Change
from nvhcf.sparse.neighbours import Space, neighbour_weights
from nvhcf.sparse.rows import Rows, TwoWay

ItemGraph = Annotated[TwoWay, Axes("item", "item")]  # from a liked item to those that it speaks for


@dataclass
class ItemsLikedTogether(Signal):
    name = "liked_together"

    graph: ItemGraph
    user_weights: ByUser
    typical_degree: float  # the likes of the user of an average like

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        if not context.settings.neighbours:
            return None
        data = context.data
        degrees = data.likes.rows.lengths().astype(np.float64)
        signal = cls(TwoWay.empty(data.n_items), np.zeros(data.n_users, np.float32), degrees @ degrees / degrees.sum())
        signal._refresh(context, np.arange(data.n_users), np.arange(data.n_items))
        return signal

    def update(self, context: Context, change: Change) -> None:
        self._refresh(context, change.after.rows, change.items)

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        return [_walk(self.name, context, users.graph_links, self.graph, context.config.retrieval.lasting_sources)]

    def _refresh(self, context: Context, users: Ints, items: Ints) -> None:
        data, config = context.data, context.config.neighbours
        degrees = data.likes.rows.lengths(users)
        self.user_weights[users] = (degrees > 1) * (np.maximum(degrees, 1) / self.typical_degree) ** config.degree_power
        if not len(items):
            return
        # In a crowd two items share few users, so the regression settles early.
        sweeps = config.sweeps // 2 if data.n_users >= config.crowds[0] else config.sweeps
        ridges = config.likes_ridge, config.relative_ridge
        columns, eligible = data.likes.columns, data.support > 0
        space = Space(columns, data.likes.rows, eligible, self.user_weights, *ridges, config.likes_budget, sweeps)
        weights = neighbour_weights(columns.take(items), items, space, context.settings.neighbours, context.workers)
        self.graph.put_columns(items, weights)


@dataclass
class ItemsAlike(Signal):
    """By their features."""

    name = "alike"

    graph: ItemGraph
    neighbours_likes: ByItem  # which predict how popular a new item will be

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self | None:
        data, settings = context.data, context.settings
        if not (settings.neighbours and settings.item_prior and data.item_features.rows.entries):
            return None
        signal = cls(TwoWay.empty(data.n_items), np.zeros(data.n_items, np.float32))
        signal._refresh(context, np.arange(data.n_items))
        return signal

    def update(self, context: Context, change: Change) -> None:
        if len(change.urgent_items):
            self._refresh(context, change.urgent_items)

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        return [_walk(self.name, context, users.graph_links, self.graph, context.config.retrieval.sources)]

    def item_values(self, context: Context, items: Ints) -> Values:
        return {"neighbours_likes": np.log1p(self.neighbours_likes[items])}

    def supposed_values(self, context: Context, user: UserViews, item: int, features: Rows) -> Values:
        weights, likes = self._neighbours(context, np.full(len(features), item), features)
        term = _walk(self.name, context, user.graph_links, self.graph, context.config.retrieval.sources)
        sums = weights.matrix(slice(None), context.data.n_items)[:, term.links.targets] @ term.links.weights
        values = dict(zip(term.columns, np.log1p(sums.T / term.floor), strict=True))
        return values | {"neighbours_likes": np.log1p(likes)}

    def _refresh(self, context: Context, items: Ints) -> None:
        features = context.data.item_features.rows.take(items)
        weights, self.neighbours_likes[items] = self._neighbours(context, items, features)
        self.graph.put_columns(items, weights)

    def _neighbours(self, context: Context, items: Ints, features: Rows) -> tuple[Rows, Floats]:
        data, config = context.data, context.config.neighbours
        space = Space.of_features(
            data.item_features, data.trained_items, config.item_feature_ridge, config.feature_budget, config.sweeps
        )
        weights = neighbour_weights(features, items, space, context.settings.neighbours, context.workers)
        likes = (weights @ data.support[:, None])[:, 0]
        weights.value *= (data.support[weights.index] + 2) ** config.feature_source_power
        return weights, likes


def _walk(name: str, context: Context, links: Links, graph: TwoWay, sources: int) -> Walk:
    columns, config = [f"{name}_{view}" for view in range(links.weights.shape[1])], context.config
    sources = sources if context.data.clock.is_timed else config.retrieval.untimed_sources
    return Walk(columns, links, graph.rows, graph.width, config.neighbours.item_floor, config.retrieval.graph, sources)
