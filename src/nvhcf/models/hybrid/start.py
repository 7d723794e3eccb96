"""Where the main training starts. A few sparse products find what would take gradient steps many epochs."""

import torch
from torch.nn.functional import normalize

from nvhcf.models.hybrid.algebra import ridge
from nvhcf.models.hybrid.spectrum import Spectrum
from nvhcf.models.hybrid.train import MaskedTrainer
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.priors import PriorNetwork
from nvhcf.models.nn.sparse import Sparse

_LENGTH = 0.8  # of a bestseller's vector
_HALF_TRUSTED = 50  # likes
_POPULARITY = 0.6  # the bias, for each unit of the log of an item's likes
_RIDGE, _RIDGE_STEPS = 3.0, 6
_UNEXPLAINED = 0.7  # the offsets start short of their share, which leaves the features something to learn


@torch.no_grad()
def warm_start(trainer: MaskedTrainer, interactions: Interactions, spectrum: Spectrum) -> None:
    """Point each item along its row of the likes' singular vectors, and give its features what they can explain."""
    count, directions = torch.from_numpy(interactions.at_fit.likes), spectrum.directions[:, : trainer.settings.dim]
    items = torch.from_numpy(trainer.items)
    count = count[items, None].clamp(min=1)
    vectors = normalize(directions[items]) * _LENGTH * (count / (count + _HALF_TRUSTED)).sqrt()
    latent = torch.cat([vectors, _POPULARITY * (count.log1p() - count.log1p().mean())], dim=1)
    if isinstance(prior := trainer.network.item.prior, PriorNetwork) and prior.skip is not None:
        weight = (count / count.mean()).sqrt()
        features = Sparse.of(interactions.item_features.matrix(trainer.items))
        skip = ridge(features.scaled(weight[:, 0]), latent * weight, _RIDGE, _RIDGE_STEPS)
        latent = (latent - features @ skip) * _UNEXPLAINED
        prior.skip.copy_(skip)
    trainer.offsets.weight[trainer.items] = latent.to(trainer.offsets.weight.device)
