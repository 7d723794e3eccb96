"""The paper's training: batches of positive pairs, each with sampled negatives."""

import numpy as np
import torch
from scipy.sparse import csr_array

from nvhcf.arrays import Flags, Ints
from nvhcf.inference.evidence import Evidence
from nvhcf.inference.paper import binary
from nvhcf.networks.paper import PaperNetwork, SideBatch
from nvhcf.ranking.rows import row_of_each_entry
from nvhcf.settings import Settings
from nvhcf.training.loop import batches, descend

_RATE = 0.004
_POSITIVES = 4096  # in a batch, or more so that an epoch has at most 32
_VALIDATION_PAIRS = 4096
_VALIDATION_RIVALS = 30
_REDRAWS = 5


class PairTrainer:
    def __init__(self, settings: Settings, evidence: Evidence, later: csr_array | None) -> None:
        self.settings, self.evidence = settings, evidence
        self.random, self.generator = np.random.default_rng(settings.seed), torch.Generator().manual_seed(settings.seed)
        likes = binary(evidence.likes.matrix())
        self._users = likes, evidence.user_features.matrix()
        self._items = likes.T.tocsr(), evidence.item_features.matrix()
        self._pairs, self._later = (row_of_each_entry(likes), likes.indices), later
        self._keys = self._key(*self._pairs)
        self._candidates = np.flatnonzero(evidence.at_fit.items)
        self.steps_an_epoch = min(-(-likes.nnz // _POSITIVES), 32)
        self._batches = batches(np.arange(likes.nnz), self.steps_an_epoch, self.random)
        widths = evidence.user_features.width, evidence.item_features.width
        self.network = PaperNetwork(settings, evidence.n_users, evidence.n_items, *widths)
        self.network.start_from(likes.nnz / (likes.shape[0] * likes.shape[1]))
        self._optimiser = torch.optim.Adam(self.network.parameters(), _RATE, betas=(0.9, 0.99), fused=True)

    def step(self, rate: float) -> float:
        positives = next(self._batches)
        users, items = (rows[positives] for rows in self._pairs)
        rivals = np.repeat(users, self.settings.negatives)
        negatives, found = self._negatives(rivals, self.random)
        users, items = np.concatenate([users, rivals[found]]), np.concatenate([items, negatives[found]])
        liked = torch.arange(len(users)) < len(positives)
        elbo = self.network.elbo(
            self._batch(self._users, users), self._batch(self._items, items), liked, self.generator
        )
        return descend(self._optimiser, -elbo / len(users), rate)

    @torch.no_grad()
    def validate(self) -> float:
        """The cross-entropy of picking each held-out like among sampled negatives, by the posterior means."""
        assert self._later is not None
        if not self._later.nnz:
            return 0.0
        random = np.random.default_rng(0)  # the same sample in each round
        chosen = random.permutation(self._later.nnz)[:_VALIDATION_PAIRS]
        users = np.repeat(row_of_each_entry(self._later)[chosen], _VALIDATION_RIVALS)
        items = self._negatives(users, random)[0]
        items[::_VALIDATION_RIVALS] = self._later.indices[chosen]
        network, user, item = self.network, self._batch(self._users, users), self._batch(self._items, items)
        means = (
            network.user.infer(user.feedback, user.features).mean,
            network.item.infer(item.feedback, item.features).mean,
        )
        logits = network.head(means[0][None], means[1][None], user.of_pair, item.of_pair)
        return float(-logits.view(-1, _VALIDATION_RIVALS).log_softmax(1)[:, 0].mean())

    def _negatives(self, users: Ints, random: np.random.Generator) -> tuple[Ints, Flags]:
        """An item for each user, and whether the user has not liked it: a few have liked nearly everything."""
        items, liked = np.empty_like(users), np.ones(len(users), np.bool_)
        for _ in range(_REDRAWS):
            items[liked] = random.choice(self._candidates, liked.sum())
            keys = self._key(users[liked], items[liked])
            liked[liked] = self._keys[np.searchsorted(self._keys[:-1], keys)] == keys
        return items, ~liked

    def _key(self, users: Ints, items: Ints) -> Ints:
        return users * np.int64(self.evidence.n_items) + items

    def _batch(self, side: tuple[csr_array, csr_array], rows: Ints) -> SideBatch:
        """Nearly every row recurs in each of an epoch's few batches, and its own terms are shared among them."""
        distinct, of_pair = np.unique(rows, return_inverse=True)
        share = torch.full((len(distinct),), 1 / self.steps_an_epoch)
        return SideBatch(side[0][distinct], side[1][distinct], share, torch.from_numpy(of_pair))
