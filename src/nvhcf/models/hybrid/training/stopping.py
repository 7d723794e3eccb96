"""The loss by which training knows when to stop."""

import numpy as np
from scipy.sparse import csr_array

from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.signals.latent import encode_users
from nvhcf.models.hybrid.vae import Vae, squash
from nvhcf.sparse.csr import kept, row_of_each_entry


class HeldOutLoss:
    """The mean log of the rank of some held-out likes. Unlike a likelihood it ignores how sure the decoder is."""

    def __init__(self, context: Context, held_out: csr_array) -> None:
        data, config, random = context.data, context.config.validation, np.random.default_rng(context.settings.seed)
        if not data.clock.is_timed:
            held_out = held_out > data.likes.matrix().astype(np.bool_)
        users = np.flatnonzero(np.diff(held_out.indptr))
        users = np.sort(random.permutation(users)[: config.stopping_users])
        self._data, self._users, self._targets = data, context.views(data.stored(users)), held_out[users]
        chance = 2 * config.stopping_users / max(self._targets.nnz, 1)
        self._targets = kept(self._targets, random.random(self._targets.nnz) < chance)
        # The rivals are the most liked items, and a sample that stands for the rest.
        items = np.flatnonzero(data.trained_items)
        head, tail = np.split(items[np.argsort(-data.support[items], kind="stable")], [config.stopping_items // 2])
        sample = random.permutation(tail)[: config.stopping_items // 2]
        self._rivals = np.concatenate([head, sample])
        self._weights = np.ones(len(self._rivals), np.float32)
        self._weights[len(head) :] = len(tail) / max(len(sample), 1)
        # Training without times never predicts a like from itself, so a user's own are no rivals.
        own = data.likes.matrix(users if not data.clock.is_timed else users[:0])
        self._excluded = own[:, self._rivals].nonzero()

    def __call__(self, vae: Vae) -> float:
        if not self._targets.nnz:
            return 0.0
        vectors, bias = squash(vae.item_prior(self._data.item_features.rows) + vae.item_offsets)
        users = encode_users(vae, vectors, self._users) + vae.centre
        rivals = users @ vectors[self._rivals].T + bias[self._rivals]
        rivals[self._excluded] = -np.inf
        user, item = row_of_each_entry(self._targets), self._targets.indices
        logits = (users[user] * vectors[item]).sum(axis=1) + bias[item]
        ahead = [self._weights @ (rivals[row] > logit) for row, logit in zip(user, logits, strict=True)]
        return float(np.mean(np.log1p(ahead)))
