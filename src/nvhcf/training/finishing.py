"""The rest of the default model's bound, with the trained vectors held still: user prior, scales, item inference."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.arrays import Ints
from nvhcf.inference.hybrid import HybridScorer
from nvhcf.inference.reader import mean_audience
from nvhcf.networks.gaussian import Gaussian
from nvhcf.networks.layers import sparse_product, weights_of
from nvhcf.networks.priors import PriorNetwork
from nvhcf.ranking.rows import kept, unit_rows
from nvhcf.training.loop import descend
from nvhcf.training.masked import MaskedTrainer, mask
from nvhcf.workers import Workers

_RATE = 0.003
_RIDGE = 2.0
_STEPS = 12
_BATCH = 256
_RIDGE_STEPS = 12
_NORMALISER_ITEMS = 8192


def finish(trainer: MaskedTrainer, workers: Workers) -> HybridScorer:
    network, evidence, users, items = trainer.network, trainer.evidence, trainer.users, trainer.items
    with torch.no_grad():
        prior, prior_bias = network.item_prior(trainer.features)
        anchors, bias = prior.mean.clone(), prior_bias.clone()
        anchors[items], bias[items] = trainer.item_posteriors(items)
        offset = torch.column_stack([anchors - prior.mean, bias - prior_bias])
        tastes = network.user_posterior(unit_rows(trainer.likes), anchors, trainer.shared_log_scale).mean
        network.centre[:] = tastes[users].mean(0)
        panel_users = _choose_panel(trainer, tastes, anchors[items], bias[items])
        tastes -= network.centre
        tastes *= torch.from_numpy(evidence.at_fit.users)[:, None]
        levels = (anchors @ network.centre + bias).numpy()[items], np.log1p(evidence.at_fit.likes[items])
    _fit_user_prior(trainer, tastes, anchors)
    _fit_item_inference(trainer, tastes)
    tables = {"taste": tastes.numpy(), "anchor": anchors.numpy(), "offset": offset.numpy(), "panel_users": panel_users}
    tables["moments"] = np.array([[level.mean(), level.std() + 1e-3] for level in levels], np.float32)
    excess = torch.from_numpy(levels[1] - levels[1].mean())[:, None]
    tables["popularity_weights"] = (
        _ridge(trainer.features[items], excess, _RIDGE).numpy()[:, 0] * trainer.settings.item_prior
    )
    return HybridScorer.untouched(trainer.settings, evidence, weights_of(network), tables, workers)


def _choose_panel(trainer: MaskedTrainer, tastes: Tensor, vectors: Tensor, bias: Tensor) -> Ints:
    network = trainer.network
    members = trainer.random.choice(trainer.users, len(network.panel), replace=False)
    network.panel[:] = tastes[members]
    blocks = zip(torch.split(vectors, _NORMALISER_ITEMS), torch.split(bias, _NORMALISER_ITEMS), strict=True)
    normaliser = torch.stack([torch.addmm(b, network.panel, v.T).logsumexp(1) for v, b in blocks]).logsumexp(0)
    likes = torch.from_numpy(trainer.evidence.likes.rows.lengths(members)) * len(trainer.users) / len(members)
    network.panel_offset[:] = likes.log() - normaliser
    centred = network.panel - network.centre
    spread, network.axes[:] = torch.linalg.eigh((centred.T @ centred / len(members)).double())
    network.spread[:] = spread.clamp(min=0)
    return members


def _fit_user_prior(trainer: MaskedTrainer, tastes: Tensor, anchors: Tensor) -> None:
    """Minimise the KL from each user's posterior to the prior, and to the posterior from a part of the history.

    The second makes a scale mean how far the vector will move when the rest of the history arrives.
    """
    network, users = trainer.network, trainer.users
    features, prior = trainer.evidence.user_features.matrix(), network.user.prior
    encoder, groups = network.user.posterior, []
    with torch.no_grad():
        log_spread = (tastes[users].square().mean(0) + 1e-4).log() / 2
        encoder.log_precision[:], encoder.log_growth[...] = -2 * log_spread - 1.5, 0
        if isinstance(prior, PriorNetwork) and prior.skip is not None:
            prior.skip[:] = _ridge(features[users], tastes[users], _RIDGE)
            prior.to_log_scale.bias[:] = log_spread
            groups = [{"params": [prior.first, prior.to_mean.weight, prior.to_log_scale.weight], "lr": _RATE}]
    network.requires_grad_(False)

    def loss() -> Tensor:
        batch = trainer.random.choice(users, _BATCH)
        likes, before = trainer.likes[batch], prior(features[batch])
        part = network.user_posterior(
            unit_rows(kept(likes, mask(likes, trainer.random))), anchors, before.log_scale.detach()
        )
        with torch.no_grad():
            whole = network.user_posterior(unit_rows(likes), anchors, before.log_scale)
        kl: Tensor = whole.kl(part) + Gaussian(tastes[batch], whole.log_scale).kl(before)
        return kl.mean()

    _minimise(loss, [*groups, {"params": encoder.scale_parameters(), "lr": 0.05}])


def _fit_item_inference(trainer: MaskedTrainer, tastes: Tensor) -> None:
    """Maximise each item's own bound, a softmax over users less the KL to its prior, on a part of its likes."""
    network, evidence = trainer.network, trainer.evidence
    encoder, prior = network.item.posterior, network.item.prior
    encoder.log_precision.data[:] = (network.panel.var(0, correction=0) + 1e-4).log()
    groups = [{"params": list(encoder.parameters()), "lr": _RATE}]
    if isinstance(prior, PriorNetwork):
        groups.append({"params": [prior.to_log_scale.weight], "lr": _RATE})

    def loss() -> Tensor:
        batch = trainer.random.choice(trainer.items, _BATCH // 2)
        likes = evidence.audiences(batch)
        likes = kept(likes, mask(likes, trainer.random))
        count = torch.from_numpy(likes.indptr).diff().float()
        audience = mean_audience(likes, tastes.numpy()) + network.centre
        before, _ = network.item_prior(trainer.features[batch])
        posterior = network.item_posterior(audience, count, before)
        draws = posterior.draw(trainer.settings.training_draws, trainer.generator)
        log_likelihood = count * ((draws * audience).sum(-1) - network.log_reach(draws)).mean(0)
        return ((posterior.kl(before) - log_likelihood) / (1 + count)).mean()

    _minimise(loss, groups)


def _minimise(loss: Callable[[], Tensor], groups: Iterable[dict[str, Any]]) -> None:
    optimiser = torch.optim.Adam(groups, betas=(0.7, 0.99), fused=True)
    parameters: list[nn.Parameter] = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for parameter in parameters:
        parameter.requires_grad_(True)
    for step in range(_STEPS):
        descend(optimiser, loss(), 1 - step / _STEPS)
    for parameter in parameters:
        parameter.requires_grad_(False)


def _ridge(inputs: csr_array, targets: Tensor, penalty: float) -> Tensor:
    """Ridge regression by preconditioned conjugate gradients, for all the columns of `targets` at once."""
    transposed = inputs.T.tocsr()
    diagonal = torch.from_numpy(transposed.power(2).sum(axis=1))[:, None] + penalty
    residual = sparse_product(transposed, targets)
    weights, direction = torch.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(0)
    for _ in range(_RIDGE_STEPS):
        image = sparse_product(transposed, sparse_product(inputs, direction)) + penalty * direction
        length = size / ((direction * image).sum(0) + 1e-20)
        weights += length * direction
        residual -= length * image
        size, before = (residual.square() / diagonal).sum(0), size
        direction = residual / diagonal + size / (before + 1e-20) * direction
    return weights
