"""The default model's main training: hide part of each history, and predict it from the rest."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Arrays, under
from nvhcf.models.hybrid.softmax import softmax_log_likelihood
from nvhcf.models.hybrid.tables import Table
from nvhcf.models.hybrid.vae import PANEL, HybridNetwork, split_items
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.priors import PriorNetwork
from nvhcf.models.nn.sparse import Sparse
from nvhcf.models.training.adam import Adam, Group
from nvhcf.models.training.holdout import some_rows
from nvhcf.settings import Settings
from nvhcf.team import Team

_ROW_RATE, _DENSE_RATE = 0.023, 0.002
# Against the loss summed over users. The first is the items' KL term, and the second a prior for the prior's weights.
_OFFSET_DECAY, _FEATURE_DECAY = 1.6, 0.5
_KL_WEIGHT = 0.0015
_NEWCOMERS, _SHOWN = 0.2, 0.6
_BATCH = 512  # users
_SMALLEST_SHARE = 128  # of a batch, for one rank
_WHOLE_CATALOGUE = 3072  # up to here the softmax runs over every item
_UNIFORM_SAMPLE = 512
_LONGEST_HISTORY = 1024  # a longer one is thinned anew in each batch
_VALIDATION_USERS = 512
_VALIDATION_ITEMS = 8192
_STEP, _EPOCH, _VALIDATION = range(3)  # each has random numbers of its own


def _by_chance(likes: Sparse, of_rows: Tensor, generator: torch.Generator) -> Tensor:
    return torch.rand(len(likes.data), generator=generator, device=of_rows.device) < likes.spread(of_rows)


def mask(likes: Sparse, generator: torch.Generator) -> Tensor:
    """Which likes to show: about three for some users, as for a newcomer, and over half for the rest."""
    newcomer = torch.rand(len(likes), generator=generator, device=likes.data.device) < _NEWCOMERS
    share = torch.where(newcomer, 3 / likes.lengths, 1).clamp(max=_SHOWN)
    return _by_chance(likes, share, generator)


class MaskedTrainer:
    """What a step does follows from the seed and its number, so `state` is all that it takes to go on."""

    def __init__(self, settings: Settings, interactions: Interactions, team: Team) -> None:
        at_fit, device = interactions.at_fit, team.device
        self.settings, self.team, self.items, self._steps = settings, team, np.flatnonzero(at_fit.items), 0
        self._likes = Sparse.of(interactions.likes.matrix(np.flatnonzero(at_fit.users))).to(device)
        self._features = Sparse.of(interactions.item_features.matrix()).to(device)
        self._items, self._popularity = (torch.from_numpy(array).to(device) for array in (self.items, at_fit.likes))
        self._catalogue = self._described(self._items) if len(self.items) <= _WHOLE_CATALOGUE else None
        shares = team.each(len(self._likes))
        self.all_users = users = int(shares.sum())
        self.steps_an_epoch = -(-users // max(_BATCH, _SMALLEST_SHARE * team.size))
        weights = self._likes.sums(self._likes.data).clamp(max=_LONGEST_HISTORY).sqrt()
        self._weights, self._epoch = weights / weights.mean(), (-1, tuple[Tensor, ...]())
        self._judges: tuple[Sparse, Sparse]

        widths = interactions.user_features.width, interactions.item_features.width
        self.network = network = HybridNetwork(settings, *widths, min(int(shares.min()), PANEL)).to(device)
        self.shared_log_scale = nn.Parameter(torch.full((settings.dim,), -1.2, device=device))
        offsets = torch.zeros(interactions.n_items, settings.dim + 1, device=device)
        self.offsets = Table(offsets, _ROW_RATE, _OFFSET_DECAY / users)
        self._tables = [self.offsets]
        encoder = [network.origin, *network.user.posterior.parameters()]
        groups = [Group([self.shared_log_scale], 0.05), Group(encoder, _DENSE_RATE, decay=0.1 / users)]
        if isinstance(prior := network.item.prior, PriorNetwork) and prior.skip is not None:
            self._tables += [Table(weight, _ROW_RATE, _FEATURE_DECAY / users) for weight in (prior.first, prior.skip)]
            groups.append(Group([prior.to_mean.weight], 0.005, decay=3 / users))
        self._optimiser = Adam(groups, momentum=0.7)

    def validate_on(self, interactions: Interactions, later: csr_array) -> None:
        users = some_rows(later, -(-_VALIDATION_USERS // self.team.size), np.random.default_rng(self.settings.seed))
        given, targets = Sparse.of(interactions.likes.matrix(users)), Sparse.of(later[users])
        self._judges = given.to(self.team.device), targets.to(self.team.device)

    def step(self, rate: float) -> float:
        users, generator = self._batch(), self._generator(_STEP, self._steps)
        likes = self._likes.take(users)
        if likes.lengths.max() > _LONGEST_HISTORY:
            likes = likes.kept(_by_chance(likes, _LONGEST_HISTORY / likes.lengths, generator))
        items, inclusion = self._sample([likes], _UNIFORM_SAMPLE, generator)
        likes = likes.among(items)
        shown = mask(likes, generator)
        given, targets = likes.kept(shown), likes.kept(~shown)
        targets = targets.scaled(self._weights[users] / targets.sums(targets.data).clamp(min=1e-30))

        vectors, bias = self._posteriors(items)
        posterior = self.network.user_posterior(given.unit(), vectors, self.shared_log_scale)
        prior = Gaussian(self.network.user.posterior.reach * self.network.origin, self.shared_log_scale)
        draws = posterior.draw(self.settings.training_draws, generator)
        elbo = softmax_log_likelihood(draws, vectors, bias, targets, given, inclusion)
        elbo = elbo - _KL_WEIGHT * posterior.kl(prior).sum()
        loss = self._optimiser.descend(-elbo / len(users), rate, self.team)
        self._steps += 1
        for table in self._tables:
            table.descend(self._steps, rate, self.team)
        return float(self.team.mean(loss))

    @torch.no_grad()
    def validate(self) -> float:
        items, inclusion = self._sample(self._judges, _VALIDATION_ITEMS, self._generator(_VALIDATION, 0))
        given, targets = (part.among(items) for part in self._judges)
        vectors, bias = self._posteriors(items)
        tastes = self.network.user_posterior(given.unit(), vectors, self.shared_log_scale).mean
        total = softmax_log_likelihood(tastes[None], vectors, bias, targets, given, inclusion)
        log_likelihood, outcomes = self.team.total([total.item(), float(targets.data.sum())]).tolist()
        return float(-log_likelihood / max(outcomes, 1e-30))

    def state(self) -> Arrays:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self._changing().items()}
        return arrays | {"steps": np.array(self._steps)}

    @torch.no_grad()
    def restore(self, state: Arrays) -> None:
        self._steps = int(state["steps"])
        for name, tensor in self._changing().items():
            tensor.copy_(torch.from_numpy(state[name]))

    def _changing(self) -> dict[str, Tensor]:
        tensors = under("dense", self._optimiser.state())
        for number, table in enumerate(self._tables):
            tensors |= under(f"table.{number}", table.state())
        return tensors

    def _generator(self, purpose: int, number: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.settings.seed, self.team.rank, purpose, number]).generate_state(1)
        return torch.Generator(self.team.device).manual_seed(int(seed[0]))

    def _batch(self) -> Tensor:
        epoch, place = divmod(self._steps, self.steps_an_epoch)
        if epoch != self._epoch[0]:
            order = torch.randperm(
                len(self._weights), generator=self._generator(_EPOCH, epoch), device=self.team.device
            )
            self._epoch = epoch, order.tensor_split(self.steps_an_epoch)
        return self._epoch[1][place]

    def _posteriors(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Vectors and biases: the prior's mean plus the item's own offset."""
        latent = self.offsets.take(items)
        if isinstance(prior := self.network.item.prior, PriorNetwork):
            columns, features = self._catalogue or self._described(items)
            latent = latent + prior.mean_from(features, *(table.take(columns) for table in self._tables[1:]))
        return split_items(latent)

    def _described(self, items: Tensor) -> tuple[Tensor, Sparse]:
        features = self._features.take(items)
        columns = features.columns()
        return columns, features.among(columns)

    def _sample(self, parts: Sequence[Sparse], uniform: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The items of all ranks' users and some at random, with the log of each one's chance to be among them."""
        everything, team = self._items, self.team
        if self._catalogue:
            return everything, self._popularity.new_zeros(len(everything))
        draws = -(-uniform // team.size)
        drawn = everything[torch.randint(len(everything), (draws,), generator=generator, device=everything.device)]
        items = team.union(parts[0].columns(drawn, *(part.indices.long() for part in parts[1:])), parts[0].width)
        unliked = (1 - int(team.total(len(parts[0]))) / self.all_users) ** self._popularity[items]
        return items, (-unliked * (1 - 1 / len(everything)) ** (draws * team.size)).log1p()
