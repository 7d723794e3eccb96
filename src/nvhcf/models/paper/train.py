"""The paper's training. Its bound is a sum over the cells of the feedback matrix, so a batch is a tile of that matrix:
the cells' terms under both decoders, the tile's likes with sampled negatives, and a share of each row's KL."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Ints
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.precision import fast_products
from nvhcf.models.paper.network import PaperNetwork, SideBatch
from nvhcf.models.paper.scorer import binary
from nvhcf.models.training.adam import Adam, Group
from nvhcf.settings import Settings
from nvhcf.sparse.csr import row_of_each_entry

_RATE = 0.004
_TILE_SIDE = 1400  # users or items, at most
_VALIDATION_PAIRS = 4096
_VALIDATION_RIVALS = 30
_REDRAWS = 5


class PairTrainer:
    def __init__(
        self, settings: Settings, data: Interactions, likes: csr_array, items: Flags, later: csr_array | None = None
    ) -> None:
        """It trains on these likes and items, and validates on the `later` likes."""
        self.settings, self._later = settings, later
        self.random, self.generator = np.random.default_rng(settings.seed), torch.Generator().manual_seed(settings.seed)
        likes = binary(likes)
        self._users = likes, data.user_features.matrix()
        self._items = likes.T.tocsr(), data.item_features.matrix()
        self._trained = np.flatnonzero(np.diff(likes.indptr)), np.flatnonzero(items)
        self._cuts = [min(max(-(-len(rows) // _TILE_SIDE), 2), len(rows)) for rows in self._trained]
        self.steps_an_epoch = self._cuts[0] * self._cuts[1]
        self._tiles = self._each_tile()
        widths = data.user_features.width, data.item_features.width
        self.network = PaperNetwork(settings, data.n_users, data.n_items, *widths)
        self.network.start_from(likes.nnz / (len(self._trained[0]) * len(self._trained[1])))
        self._optimiser = Adam([Group(list(self.network.parameters()), _RATE)], momentum=0.9)

    def step(self, rate: float) -> float:
        users, items = next(self._tiles)
        tile = users.feedback[:, items.rows.numpy()]
        likes = row_of_each_entry(tile), tile.indices
        rivals = likes[0].repeat(self.settings.negatives)
        drawn, found = _negatives(tile.astype(np.bool_).toarray(), rivals, self.random)
        liked, unliked = (torch.from_numpy(np.stack(pairs)).long() for pairs in (likes, (rivals[found], drawn[found])))
        with fast_products():
            elbo = self.network.elbo(users, items, liked, unliked, self.generator)
        usual_pairs = self._users[0].nnz * (1 + self.settings.negatives) / self.steps_an_epoch
        return self._optimiser.descend(-elbo / usual_pairs, rate)

    @torch.no_grad()
    def validate(self) -> float:
        """The cross-entropy of picking each held-out like among sampled negatives, by the posterior means."""
        assert self._later is not None
        if not self._later.nnz:
            return 0.0
        random, network, trained = np.random.default_rng(0), self.network, self._trained[1]  # the same in each round
        chosen = random.permutation(self._later.nnz)[:_VALIDATION_PAIRS]
        users = np.repeat(row_of_each_entry(self._later)[chosen], _VALIDATION_RIVALS)
        items = trained[_negatives(self._users[0][:, trained], users, random)[0]]
        items[::_VALIDATION_RIVALS] = self._later.indices[chosen]
        means = network.user.infer(*self._users).mean[None], network.item.infer(*self._items).mean[None]
        logits = network.head(*means, torch.from_numpy(users).long(), torch.from_numpy(items))
        return float(-logits.view(-1, _VALIDATION_RIVALS).log_softmax(1)[:, 0].mean())

    def _each_tile(self) -> Iterator[tuple[SideBatch, SideBatch]]:
        """Each epoch deals the users and the items into groups anew, and visits every pair of groups."""
        while True:
            users, items = map(self._groups, (self._users, self._items), self._trained, self._cuts)
            for tile in self.random.permutation(self.steps_an_epoch):
                yield users[tile // len(items)], items[tile % len(items)]

    def _groups(self, side: tuple[csr_array, csr_array], trained: Ints, count: int) -> list[SideBatch]:
        groups = map(np.sort, np.array_split(self.random.permutation(trained), count))
        share = count / self.steps_an_epoch
        return [SideBatch(torch.from_numpy(rows), side[0][rows], side[1][rows], share) for rows in groups]


def _negatives(likes: Array | csr_array, users: Ints, random: np.random.Generator) -> tuple[Ints, Flags]:
    """An item for each user, and whether the user has not liked it: a few have liked nearly everything."""
    items, liked = np.empty_like(users), np.arange(len(users))
    for _ in range(_REDRAWS):
        if len(liked):
            items[liked] = random.integers(likes.shape[1], size=len(liked))
            liked = liked[likes[users[liked], items[liked]] > 0]
    found = np.ones(len(users), np.bool_)
    found[liked] = False
    return items, found
