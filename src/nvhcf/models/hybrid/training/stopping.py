"""The loss by which training knows when to stop."""

import numpy as np
import torch
from scipy.sparse import csr_array

from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.signals.latent import encode_users
from nvhcf.models.hybrid.vae import Vae, squash
from nvhcf.sparse.csr import row_of_each_entry


class HeldOutLoss:
    """The decoder's cross-entropy for the held-out likes of some users."""

    def __init__(self, context: Context, held_out: csr_array) -> None:
        data, config, random = context.data, context.config.validation, np.random.default_rng(context.settings.seed)
        users = np.flatnonzero(np.diff(held_out.indptr))
        users = np.sort(random.permutation(users)[: config.stopping_users])
        self._data, self._users, self._targets = data, context.views(data.stored(users)), held_out[users]
        # The normaliser runs over the most liked items, and over a sample that stands for the rest.
        items = np.flatnonzero(data.trained_items)
        head, tail = np.split(items[np.argsort(-data.support[items], kind="stable")], [config.stopping_items // 2])
        sample = random.permutation(tail)[: config.stopping_items // 2]
        self._rivals = np.concatenate([head, sample])
        self._log_weights = np.zeros(len(self._rivals), np.float32)
        self._log_weights[len(head) :] = np.log(max(len(tail), 1) / max(len(sample), 1))

    def __call__(self, vae: Vae) -> float:
        if not self._targets.nnz:
            return 0.0
        vectors, bias = squash(vae.item_prior(self._data.item_features.rows) + vae.item_offsets)
        users = encode_users(vae, vectors, self._users) + vae.centre
        rivals = users @ vectors[self._rivals].T + (bias[self._rivals] + self._log_weights)
        user, item = row_of_each_entry(self._targets), self._targets.indices
        logits = (users[user] * vectors[item]).sum(axis=1) + bias[item]
        return float(np.mean(torch.from_numpy(rivals).logsumexp(1).numpy()[user] - logits))
