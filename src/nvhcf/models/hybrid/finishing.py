"""The rest of the default model's bound, with the trained vectors held still: user prior, scales, item inference."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nvhcf.arrays import Ints
from nvhcf.models.hybrid.algebra import ridge
from nvhcf.models.hybrid.reader import mean_audience
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.spectrum import Spectrum
from nvhcf.models.hybrid.train import MaskedTrainer, mask
from nvhcf.models.hybrid.vae import split_items
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.layers import weights_of
from nvhcf.models.nn.priors import PriorNetwork
from nvhcf.models.nn.sparse import Sparse
from nvhcf.models.training.adam import Adam, Group
from nvhcf.sparse.csr import kept
from nvhcf.workers import Workers

_RATE = 0.003
_RIDGE = 2.0
_STEPS = 6
_BATCH = 256
_RIDGE_STEPS = 12
_RIDGE_USERS = 100_000  # at most
_SPECTRAL_USERS = 128  # who set the scale of that term
_USERS_A_BLOCK = 8192
_NORMALISER_ITEMS = 8192


class _Finishing:
    def __init__(self, trainer: MaskedTrainer, interactions: Interactions) -> None:
        self.network, self.settings, self.interactions = trainer.network.cpu(), trainer.settings, interactions
        self.team, self.all_users = trainer.team, trainer.all_users
        self.users, self.items = np.flatnonzero(interactions.at_fit.users), trainer.items
        seed = self.settings.seed
        self.random, self.generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)

    def likes(self, users: Ints) -> Sparse:
        return Sparse.of(self.interactions.likes.matrix(users))


def finish(trainer: MaskedTrainer, interactions: Interactions, spectrum: Spectrum, workers: Workers) -> HybridScorer:
    work, features = _Finishing(trainer, interactions), interactions.item_features.matrix()
    network, users, items = work.network, work.users, work.items
    with torch.no_grad():
        means = network.item.prior(features).mean
        (prior, prior_bias), (anchors, bias) = split_items(means), split_items(means + trainer.offsets.weight.cpu())
        offset = torch.column_stack([anchors - prior, bias - prior_bias])
        tastes, log_scale = torch.zeros(interactions.n_users, anchors.shape[1]), trainer.shared_log_scale.cpu()
        for block in np.array_split(users, -(-len(users) // _USERS_A_BLOCK)):
            tastes[block] = network.user_posterior(work.likes(block).unit(), anchors, log_scale).mean
        network.centre[:] = work.team.add_up(tastes.sum(0)) / work.all_users
        panel_users = _choose_panel(work, tastes, anchors[items], bias[items])
        tastes -= network.centre
        tastes *= torch.from_numpy(interactions.at_fit.users)[:, None]
        levels = (anchors @ network.centre + bias).numpy()[items], np.log1p(interactions.at_fit.likes[items])
    _fit_user_prior(work, tastes, anchors)
    _fit_item_inference(work, tastes)
    # What rests on a few users at random is the leader's, whose share is as good a sample as any.
    weights = work.team.leaders(weights_of(network))
    tables = work.team.leaders({"spectral": spectrum.term(work.likes(panel_users[:_SPECTRAL_USERS]))})
    tables |= {"taste": tastes.numpy(), "anchor": anchors.numpy(), "offset": offset.numpy(), "panel_users": panel_users}
    tables["moments"] = np.array([[level.mean(), level.std() + 1e-3] for level in levels], np.float32)
    excess = torch.from_numpy(levels[1] - levels[1].mean())[:, None]
    popularity = ridge(Sparse.of(features[items]), excess, _RIDGE, _RIDGE_STEPS).numpy()[:, 0]
    tables["popularity_weights"] = popularity * work.settings.item_prior
    return HybridScorer.untouched(work.settings, interactions, weights, tables, workers)


def _choose_panel(work: _Finishing, tastes: Tensor, vectors: Tensor, bias: Tensor) -> Ints:
    network = work.network
    members = work.random.choice(work.users, len(network.panel), replace=False)
    network.panel[:] = tastes[members]
    blocks = zip(torch.split(vectors, _NORMALISER_ITEMS), torch.split(bias, _NORMALISER_ITEMS), strict=True)
    normaliser = torch.stack([torch.addmm(b, network.panel, v.T).logsumexp(1) for v, b in blocks]).logsumexp(0)
    likes = torch.from_numpy(work.interactions.likes.rows.lengths(members)) * work.all_users / len(members)
    network.panel_offset[:] = likes.log() - normaliser
    centred = network.panel - network.centre
    spread, network.axes[:] = torch.linalg.eigh((centred.T @ centred / len(members)).double())
    network.spread[:] = spread.clamp(min=0)
    return members


def _fit_user_prior(work: _Finishing, tastes: Tensor, anchors: Tensor) -> None:
    """Minimise the KL from each user's posterior to the prior, and to the posterior from a part of the history.

    The second makes a scale mean how far the vector will move when the rest of the history arrives.
    """
    network = work.network
    users = work.random.choice(work.users, min(len(work.users), _RIDGE_USERS), replace=False)
    features, prior = work.interactions.user_features.matrix(), network.user.prior
    encoder, groups = network.user.posterior, []
    with torch.no_grad():
        log_spread = (tastes[users].square().mean(0) + 1e-4).log() / 2
        encoder.log_precision[:], encoder.log_growth[...] = -2 * log_spread - 1.5, 0
        if isinstance(prior, PriorNetwork) and prior.skip is not None:
            prior.skip[:] = ridge(Sparse.of(features[users]), tastes[users], _RIDGE, _RIDGE_STEPS, work.team)
            prior.to_log_scale.bias[:] = log_spread
            groups = [Group([prior.first, prior.to_mean.weight, prior.to_log_scale.weight], _RATE)]
    network.requires_grad_(False)

    def loss() -> Tensor:
        batch = work.random.choice(users, _BATCH)
        likes, before = work.likes(batch), prior(features[batch])
        shown = likes.kept(mask(likes, work.generator))
        part = network.user_posterior(shown.unit(), anchors, before.log_scale.detach())
        with torch.no_grad():
            whole = network.user_posterior(likes.unit(), anchors, before.log_scale)
        kl: Tensor = whole.kl(part) + Gaussian(tastes[batch], whole.log_scale).kl(before)
        return kl.mean()

    _minimise(loss, [*groups, Group(encoder.scale_parameters(), 0.05)])


def _fit_item_inference(work: _Finishing, tastes: Tensor) -> None:
    """Maximise each item's own bound, a softmax over users less the KL to its prior, on a part of its likes."""
    network, interactions = work.network, work.interactions
    encoder, prior = network.item.posterior, network.item.prior
    encoder.log_precision.data[:] = (network.panel.var(0, correction=0) + 1e-4).log()
    groups = [Group(list(encoder.parameters()), _RATE)]
    if isinstance(prior, PriorNetwork):
        groups.append(Group([prior.to_log_scale.weight], _RATE))

    def loss() -> Tensor:
        batch = work.random.choice(work.items, _BATCH // 2)
        likes = interactions.audiences(batch)
        likes = kept(likes, mask(Sparse.of(likes), work.generator).numpy())
        count = torch.from_numpy(likes.indptr).diff().float()
        audience = mean_audience(likes, tastes.numpy()) + network.centre
        before, _ = network.item_prior(interactions.item_features.matrix(batch))
        posterior = network.item_posterior(audience, count, before)
        draws = posterior.draw(work.settings.training_draws, work.generator)
        log_likelihood = count * ((draws * audience).sum(-1) - network.log_reach(draws)).mean(0)
        return ((posterior.kl(before) - log_likelihood) / (1 + count)).mean()

    _minimise(loss, groups)


def _minimise(loss: Callable[[], Tensor], groups: list[Group]) -> None:
    optimiser = Adam(groups, momentum=0.7)
    for parameter in optimiser.parameters:
        parameter.requires_grad_(True)
    for step in range(_STEPS):
        optimiser.descend(loss(), 1 - step / _STEPS)
    for parameter in optimiser.parameters:
        parameter.requires_grad_(False)
