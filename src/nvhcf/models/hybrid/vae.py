"""The default model's networks. A pair's logit is u . v + b, and each side decodes it by a softmax over the other."""

import math

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from nvhcf.models.nn.encoders import PoolingEncoder
from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.nn.priors import Prior, PriorNetwork, StandardPrior
from nvhcf.models.nn.sparse import Sparse
from nvhcf.settings import Settings

_PRIOR_HIDDEN = 32
_ENCODER_HIDDEN = 128
_TASTE_REACH = 4.0  # item vectors lie in the unit ball, so the tastes set how sharp a softmax can get
_ITEM_PRECISION = 60.0  # of an item's prior, before its features have their say
_NEWTON_STEPS = 2
_DAMPING = 0.7
PANEL = 1024  # users who stand for everyone in the item decoder's softmax


class Autoencoder(nn.Module):
    """One side's prior and inference networks. Its decoder's weights are the other side's vectors."""

    def __init__(
        self, features: int, dim: int, extra: int, reach: float, conditional: bool, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.prior: Prior = (
            PriorNetwork(features, dim + extra, _PRIOR_HIDDEN, generator, skip=True)
            if conditional
            else StandardPrior(dim + extra)
        )
        self.posterior = PoolingEncoder(dim, _ENCODER_HIDDEN, generator, reach=reach)


class HybridNetwork(nn.Module):
    origin: Tensor  # the taste to which the user encoder adds what it reads
    centre: Tensor  # the mean taste, from which user vectors are measured
    panel: Tensor
    panel_offset: Tensor
    axes: Tensor  # the eigenvectors and eigenvalues of the panel's covariance
    spread: Tensor

    def __init__(self, settings: Settings, user_features: int, item_features: int, panel: int) -> None:
        super().__init__()
        generator, dim = torch.Generator().manual_seed(settings.seed), settings.dim
        self.user = Autoencoder(user_features, dim, 0, _TASTE_REACH, settings.user_prior, generator)
        self.item = Autoencoder(item_features, dim, 1, 1 / _ITEM_PRECISION, settings.item_prior, generator)
        self.origin = nn.Parameter(torch.zeros(dim))
        shapes = {
            "centre": (dim,),
            "panel": (panel, dim),
            "panel_offset": (panel,),
            "axes": (dim, dim),
            "spread": (dim,),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def user_posterior(self, history: csr_array | Sparse, vectors: Tensor, log_scale: Tensor) -> Gaussian:
        """Tastes from histories of unit length, under a prior of the given scale."""
        history = Sparse.of(history)
        prior = Gaussian(self.user.posterior.reach * self.origin, log_scale)
        posterior: Gaussian = self.user.posterior(history @ vectors, history.lengths.float(), prior)
        return posterior

    def item_prior(self, features: csr_array) -> tuple[Gaussian, Tensor]:
        """The prior of each item's vector, and the bias that its features predict."""
        prior: Gaussian = self.item.prior(features)
        vectors, bias = split_items(prior.mean)
        return Gaussian(vectors, prior.log_scale[:, :-1] - math.log(_ITEM_PRECISION) / 2), bias

    def item_posterior(self, audience: Tensor, count: Tensor, prior: Gaussian) -> Gaussian:
        """`audience` is the mean taste of the `count` users who liked each item."""
        surprise = (audience - self.expected_audience(prior.mean)) * count.sqrt()[:, None]
        posterior: Gaussian = self.item.posterior(surprise, count, prior)
        return posterior

    def refine(self, vectors: Tensor, audience: Tensor, count: Tensor, prior: Gaussian) -> Tensor:
        """Damped Newton steps on each item's own bound, with the panel's covariance for the curvature."""
        count, precision = count[:, None], (-2 * prior.log_scale.mean(1, keepdim=True)).exp()
        for _ in range(_NEWTON_STEPS):
            gradient = count * (audience - self.expected_audience(vectors)) - precision * (vectors - prior.mean)
            vectors = vectors + _DAMPING * (gradient @ self.axes / (count * self.spread + precision)) @ self.axes.T
        return vectors

    def expected_audience(self, vectors: Tensor) -> Tensor:
        return self._panel_logits(vectors).softmax(-1) @ self.panel

    def log_reach(self, vectors: Tensor) -> Tensor:
        """The item decoder's normaliser: the log of the likes that a vector would collect, up to a constant."""
        return self._panel_logits(vectors).logsumexp(-1)

    def _panel_logits(self, vectors: Tensor) -> Tensor:
        return vectors @ self.panel.T + self.panel_offset


def split_items(latent: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors and biases. Vectors are pulled into the unit ball, which leaves popularity to the bias."""
    vectors, bias = latent.tensor_split([latent.shape[1] - 1], dim=1)
    return vectors * ((vectors * vectors).sum(1, keepdim=True) + 0.5).rsqrt(), bias[:, 0]
