"""The autoencoder's score, E[u] · E[v]. It also keeps the posteriors."""

from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.models.fields import NOT_SAVED, ByItem, ByUser
from nvhcf.models.hybrid.item_encoder import ItemEncoder
from nvhcf.models.hybrid.signals.base import Context, Signal, Trained, Values
from nvhcf.models.hybrid.terms import Dot, Eligible, OfUsers, Term
from nvhcf.models.hybrid.vae import Vae, squash
from nvhcf.models.hybrid.views import UserViews
from nvhcf.models.interactions import Change, UserBatch
from nvhcf.ranking.search import VectorSearch
from nvhcf.sparse.rows import Rows

_USERS_A_BLOCK = 2048


@dataclass
class Latent(Signal):
    """Users' vectors are measured from the mean user, whose score for an item is the last column of the item's."""

    name = "latent"

    vae: Vae
    item_encoder: ItemEncoder
    user_means: ByUser
    item_means: ByItem
    trained_likes: ByItem  # the support that the item's offset was trained on
    _search: VectorSearch | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def fit(cls, context: Context, trained: Trained) -> Self:
        data, vae = context.data, trained.vae
        item_means = with_base(vae, *squash(vae.item_prior(data.item_features.rows) + vae.item_offsets))
        user_means = infer_users(context, vae, item_means, np.arange(data.n_users))
        encoder = ItemEncoder.fit(item_means[:, :-1], user_means, data, context.config.vae)
        return cls(vae, encoder, user_means, item_means, data.support.copy())

    @property
    def search(self) -> VectorSearch:
        self._search = self._search or VectorSearch(self.item_means)
        return self._search

    def update(self, context: Context, change: Change) -> None:
        data, items, users = context.data, change.items, change.after.rows
        features = data.item_features.rows.take(items)
        if len(described := change.urgent_items):  # so that the users below pool their new vectors
            self.item_means[described] = self._posteriors(context, described, data.item_features.rows.take(described))
        self.user_means[users] = infer_users(context, self.vae, self.item_means, users)
        if len(items):
            self.item_means[items] = self._posteriors(context, items, features)
            if self._search:
                self._search.refresh(self.item_means, items)

    def terms(self, context: Context, users: UserViews) -> list[Term]:
        vectors = self.user_vectors(users)
        means = vectors[:, 0]
        columns = ("latent", "profile")[: vectors.shape[1]]
        return [
            Dot(columns, vectors, self.item_means, partial(self._best, context, means)),
            OfUsers(["latent_length"], [np.sqrt((means * means).sum(axis=1))]),
        ]

    def user_vectors(self, users: UserViews) -> Floats:
        """Users x 1 or 2 x dim: the posterior's mean and, if there are profiles, the prior's."""
        batch = users.batch
        means = self.user_means[batch.rows] if batch.is_stored else encode_users(self.vae, self.item_means, users)
        if not len(self.vae.user_linear):
            return means[:, None]
        return np.stack([means, batch.features @ self.vae.user_linear], axis=1)

    def item_values(self, context: Context, items: Ints) -> Values:
        return self._item_values(self.item_means[items], context.data.item_features.rows.take(items))

    def supposed_values(self, context: Context, user: UserViews, item: int, features: Rows) -> Values:
        means = self._posteriors(context, np.full(len(features), item), features)
        products = self.user_vectors(user)[0] @ means[:, :-1].T
        return dict(zip(("latent", "profile"), products, strict=False)) | self._item_values(means, features)

    def share_search(self, other: Self) -> None:
        """It finds the other's items only."""
        self._search = other.search

    def follow_removal(self, items: Flags) -> None:
        if self._search and not items.all():
            self._search.keep(self.item_means, items)

    def forget_user_features(self, columns: Ints) -> None:
        self.vae.user_linear[columns] = 0

    def _item_values(self, means: Floats, features: Rows) -> Values:
        vectors = means[:, :-1]
        return {
            "base": means[:, -1],
            "appeal": np.einsum("nd,d->n", vectors, self.vae.centre),
            "spread": self.item_encoder.spread(vectors),
            "prior_bias": self.vae.item_prior(features)[:, -1],
        }

    def _posteriors(self, context: Context, items: Ints, features: Rows) -> Floats:
        data = context.data
        vectors, bias = squash(self.vae.item_prior(features) + self.vae.item_offsets[items])
        # Training has used the earlier likes already, so an item moves by the share that came after it.
        later = (1 - self.trained_likes[items] / np.maximum(data.support[items], 1)).clip(0)
        vectors += later[:, None] * self.item_encoder.shift(vectors, items, self.user_means, data)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)  # the unit ball is the prior's support
        return with_base(self.vae, vectors, bias)

    def _best(self, context: Context, means: Floats, eligible: Eligible) -> Ints:
        queries = np.ones((len(means), means.shape[1] + 1), np.float32)
        queries[:, :-1] = means
        count = context.config.retrieval.latent * eligible.depth
        if eligible.shortlist is None or (self._search and self._search.index):
            return self.search.best(queries, count, eligible.log_boost, eligible.barred, context.workers.device)
        best = eligible.shortlist.best(queries, count, eligible.barred)
        if len(short := np.flatnonzero(best[:, -1] < 0)):
            best[short] = self.search.best(
                queries[short], count, eligible.log_boost, eligible.barred.take(short), "cpu"
            )
        return best


def with_base(vae: Vae, vectors: Floats, bias: Floats) -> Floats:
    return np.column_stack([vectors, vectors @ vae.centre + bias])


def infer_users(context: Context, vae: Vae, item_vectors: Floats, rows: Ints) -> Floats:
    """The posterior means of stored users, measured from the mean user."""
    means = np.empty((len(rows), len(vae.centre)), np.float32)

    def infer(part: slice) -> None:
        users: UserBatch = context.data.stored(rows[part])
        means[part] = encode_users(vae, item_vectors, context.views(users))

    context.workers.over(len(rows), _USERS_A_BLOCK, infer)
    return means


def encode_users(vae: Vae, item_vectors: Floats, users: UserViews) -> Floats:
    pooled = users.encoder_links.pool(item_vectors, len(vae.centre))
    means: Floats = vae.encode(pooled, users.count, vae.user_prior(users.batch.features)) - vae.centre
    return means
