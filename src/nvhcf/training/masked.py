"""The default model's main training: hide part of each history, and predict it from the rest."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.inference.evidence import Evidence
from nvhcf.networks.decoders import softmax_log_likelihood
from nvhcf.networks.gaussian import Gaussian
from nvhcf.networks.hybrid import PANEL, HybridNetwork, split_items
from nvhcf.networks.layers import normal
from nvhcf.networks.priors import PriorNetwork
from nvhcf.ranking.rows import kept, scaled, unit_rows
from nvhcf.settings import Settings
from nvhcf.training.holdout import some_rows
from nvhcf.training.loop import batches, descend

_RATE = 0.05
_BATCH = (512, 2048)  # users, at least and at most
_KL_WEIGHT = 0.003
_ACTIVITY_POWER = 0.6  # a user with n likes counts n to this power
_NEWCOMERS = 0.2
_SHOWN = 0.55
_WHOLE_CATALOGUE = 3072  # up to here the softmax runs over every item
_UNIFORM_SAMPLE = 512
_LONGEST_HISTORY = 1024  # a longer one is thinned anew in each batch
_VALIDATION_USERS = 512
_VALIDATION_ITEMS = 8192


def mask(likes: csr_array, random: np.random.Generator) -> Flags:
    """Which likes to show: about three for some users, as for a newcomer, and over half for the rest."""
    counts = np.diff(likes.indptr)
    share = np.where(random.random(len(counts)) < _NEWCOMERS, (3 / np.maximum(counts, 1)).clip(max=_SHOWN), _SHOWN)
    shown: Flags = random.random(likes.nnz) < np.repeat(share, counts)
    return shown


class MaskedTrainer:
    def __init__(self, settings: Settings, evidence: Evidence, later: csr_array | None) -> None:
        self.settings, self.evidence = settings, evidence
        self.random, self.generator = np.random.default_rng(settings.seed), torch.Generator().manual_seed(settings.seed)
        self.likes, self.features = evidence.likes.matrix(), evidence.item_features.matrix()
        self.users, self.items = np.flatnonzero(evidence.at_fit.users), np.flatnonzero(evidence.at_fit.items)
        self._trained_features = self.features[self.items]
        batch = np.clip(len(self.users) // 64, *_BATCH)
        self.steps_an_epoch = int(-(-len(self.users) // batch))
        self._batches = batches(self.users, self.steps_an_epoch, self.random)
        self._mean_weight = float(self._user_weights(self.likes)[self.users].mean())
        self._later = later
        if later is not None:
            self._judges = some_rows(later, _VALIDATION_USERS, self.random)

        widths = evidence.user_features.width, evidence.item_features.width
        self.network = HybridNetwork(settings, *widths, min(len(self.users), PANEL))
        self.offset = normal(self.generator, 0.01, evidence.n_items, settings.dim + 1)
        self.shared_log_scale = nn.Parameter(torch.full((settings.dim,), -0.5))
        self._optimiser = self._adam()

    def item_posteriors(self, items: Ints) -> tuple[Tensor, Tensor]:
        """Vectors and biases: the prior's mean plus the item's own offset."""
        offset = self.offset.index_select(0, torch.from_numpy(items))
        features = self._trained_features if items is self.items else self.features[items]
        return split_items(self.network.item.prior.mean(features) + offset)

    def step(self, rate: float) -> float:
        likes = self.likes[next(self._batches)]
        weights = self._user_weights(likes) / self._mean_weight
        if (counts := np.diff(likes.indptr)).max() > _LONGEST_HISTORY:
            likes = kept(likes, self.random.random(likes.nnz) * np.repeat(counts, counts) < _LONGEST_HISTORY)
        items, inclusion = self._sample(likes.indices, 1 / self.steps_an_epoch, _UNIFORM_SAMPLE, self.random)
        likes = _among(likes, items)
        shown = mask(likes, self.random)
        given, targets = kept(likes, shown), kept(likes, ~shown)
        targets = scaled(targets, weights / np.maximum(targets.sum(axis=1), 1e-30))

        vectors, bias = self.item_posteriors(items)
        posterior = self.network.user_posterior(unit_rows(given), vectors, self.shared_log_scale)
        prior = Gaussian(self.network.user.posterior.reach * self.network.origin, self.shared_log_scale)
        draws = posterior.draw(self.settings.training_draws, self.generator)
        elbo = softmax_log_likelihood(draws, vectors, bias, targets, given, inclusion)
        elbo = elbo - _KL_WEIGHT * posterior.kl(prior).sum()
        return descend(self._optimiser, -elbo / len(weights), rate)

    @torch.no_grad()
    def validate(self) -> float:
        assert self._later is not None
        given, targets = self.likes[self._judges], self._later[self._judges]
        random = np.random.default_rng(0)  # the same sample in each round
        chance = len(self._judges) / len(self.users)
        items, inclusion = self._sample(
            np.concatenate([given.indices, targets.indices]), chance, _VALIDATION_ITEMS, random
        )
        given, targets = _among(given, items), _among(targets, items)
        vectors, bias = self.item_posteriors(items)
        tastes = self.network.user_posterior(unit_rows(given), vectors, self.shared_log_scale).mean
        total = softmax_log_likelihood(tastes[None], vectors, bias, targets, given, inclusion)
        return -total.item() / max(float(targets.sum()), 1e-30)

    def _sample(self, present: Ints, chance: float, uniform: int, random: np.random.Generator) -> tuple[Ints, Tensor]:
        """The items that a batch has and some at random, with the log of the chance that each had to be among them."""
        if len(self.items) <= _WHOLE_CATALOGUE:
            return self.items, torch.zeros(len(self.items))
        chosen = np.zeros(self.evidence.n_items, np.bool_)
        chosen[present] = True
        others = self.items[~chosen[self.items]]
        # Rounded, because the matrix library compiles a routine for each new shape.
        extra = min(uniform + -(len(self.items) - len(others) + uniform) % 256, len(others))
        chosen[random.choice(others, extra, replace=False)] = True
        items = np.flatnonzero(chosen)
        missed = (1 - chance) ** self.evidence.at_fit.likes[items] * (1 - extra / max(len(others), 1))
        return items, torch.from_numpy(np.log1p(-missed).astype(np.float32))

    @staticmethod
    def _user_weights(likes: csr_array) -> Floats:
        weights: Floats = likes.sum(axis=1) ** _ACTIVITY_POWER
        return weights

    def _adam(self) -> torch.optim.Adam:
        """Weight decay on the offsets is the items' KL term, and on the prior's weights a prior for them."""
        network, rate, users = self.network, _RATE, len(self.users)
        dense = [network.origin, *network.user.posterior.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": [self.offset], "weight_decay": 4 / users},
            {"params": [self.shared_log_scale]},
            {"params": dense, "lr": rate * 0.03, "weight_decay": 0.3 / users},
        ]
        if isinstance(prior := network.item.prior, PriorNetwork):
            groups += [
                {"params": [prior.skip, prior.first], "weight_decay": 1 / users},
                {"params": [prior.to_mean.weight], "lr": rate * 0.1, "weight_decay": 3 / users},
            ]
        return torch.optim.Adam(groups, rate, betas=(0.7, 0.99), fused=True)


def _among(likes: csr_array, items: Ints) -> csr_array:
    """With columns numbered by position in the sorted `items`."""
    position = np.empty(likes.shape[1], likes.indices.dtype)
    position[items] = np.arange(len(items))
    return csr_array((likes.data, position[likes.indices], likes.indptr), shape=(likes.shape[0], len(items)))
