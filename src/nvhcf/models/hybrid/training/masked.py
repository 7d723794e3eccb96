"""Batches for a log without times: part of each history is hidden, and predicted from the rest."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.batches import Batch, Batches
from nvhcf.models.hybrid.training.softmax import softmax_log_likelihood
from nvhcf.models.nn.sparse import Sparse


@dataclass
class MaskedBatch(Batch):
    shown: Sparse
    hidden: Sparse
    inclusion: Tensor  # the log of each item's chance to be in the batch

    def pool(self, vectors: Tensor) -> Tensor:
        return self.shown.unit() @ vectors

    def log_likelihood(self, users: Tensor, vectors: Tensor, bias: Tensor) -> Tensor:
        return softmax_log_likelihood(users, vectors, bias, self.hidden, self.shown, self.inclusion)


class MaskedBatches(Batches):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        data = context.data
        self._config, self._longest = context.config.masked, context.config.vae.longest_count
        users = np.flatnonzero(data.trained_users)
        self.optimiser, self.histories = self._config.optimiser, len(users)
        self.steps_an_epoch = -(-len(users) // self._config.users)
        self._users, self._items = self._tensor(users), self._tensor(np.flatnonzero(data.trained_items))
        self._likes = Sparse.of(data.likes.matrix(users)).to(self.device)
        self._popularity = self._tensor(data.likes.columns.lengths().astype(np.float32))
        self._catalogue = self._described(self._items) if len(self._items) <= self._config.whole_catalogue else None
        weights = self._likes.sums(self._likes.data).clamp(max=self._longest).sqrt()
        self._weights = weights / weights.mean()
        self._epoch, self._order = -1, tuple[Tensor, ...]()

    def batch(self, step: int, generator: torch.Generator) -> MaskedBatch:
        epoch, place = divmod(step, self.steps_an_epoch)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = self._tensor(self._random(epoch).permutation(self.histories)).tensor_split(
                self.steps_an_epoch
            )
        users = self._order[place]
        likes = self._likes.take(users)
        if likes.lengths.max() > self._longest:  # a longer history is thinned anew in each batch
            likes = likes.kept(_by_chance(likes, self._longest / likes.lengths, generator))
        items, inclusion = self._sample_items(likes, generator)
        likes = likes.among(items)
        is_shown = self._mask(likes, generator)
        shown, hidden = likes.kept(is_shown), likes.kept(~is_shown)
        hidden = hidden.scaled(self._weights[users] / hidden.sums(hidden.data).clamp(min=1e-30))
        profiles = self._user_features.take(self._users[users])
        described = self._catalogue or self._described(items)
        return MaskedBatch(*described, profiles, shown.lengths.float(), shown, hidden, inclusion)

    def _mask(self, likes: Sparse, generator: torch.Generator) -> Tensor:
        config = self._config
        is_newcomer = torch.rand(len(likes), generator=generator, device=self.device) < config.newcomers
        share = torch.where(is_newcomer, config.newcomer_likes / likes.lengths, 1).clamp(max=config.shown)
        return _by_chance(likes, share, generator)

    def _sample_items(self, likes: Sparse, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The users' items and some at random, with the log of each one's chance to be among them."""
        everything, draws = self._items, self._config.uniform_sample
        if self._catalogue:
            return everything, self._popularity.new_zeros(len(everything))
        items = likes.columns(
            everything[torch.randint(len(everything), (draws,), generator=generator, device=self.device)]
        )
        unliked = (1 - len(likes) / self.histories) ** self._popularity[items]
        return items, (-unliked * (1 - 1 / len(everything)) ** draws).log1p()


def _by_chance(likes: Sparse, of_rows: Tensor, generator: torch.Generator) -> Tensor:
    return torch.rand(len(likes.data), generator=generator, device=of_rows.device) < likes.spread(of_rows)
