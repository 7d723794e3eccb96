"""The default model's autoencoder: a Mult-VAE whose priors come from features, and whose encoder reads order.

    item prior       v ~ N(m(g), I / precision)     an MLP with a linear path; v is pulled into the unit ball
    user prior       u ~ N(m(f), diag s²)           linear
    user posterior   q(u | history, f)              the prior's mean, moved by an MLP on pooled item vectors
    decoder          p(item | u) = softmax(u · v + b)

Its arrays are tensors in training and NumPy's in serving, so each forward pass is written once for both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, Self

import numpy as np

from nvhcf.models.fields import Axes
from nvhcf.models.hybrid.config import VaeConfig
from nvhcf.models.nn.functions import Tensor, product, side_by_side, sigmoid, silu

SparseRows = Any  # anything that can be multiplied with one


class Batch(Protocol):
    """Histories with the items that follow them. Items are numbered within the batch."""

    user_features: SparseRows
    item_features: SparseRows
    count: Tensor  # of each history's likes

    def pool(self, vectors: Tensor) -> Tensor:
        """Histories x (views x dim): each view's weighted sum of item vectors."""

    def log_likelihood(self, users: Tensor, vectors: Tensor, bias: Tensor) -> Tensor:
        """The decoder's, summed over the histories."""


@dataclass
class Vae:
    # The item prior, and each item's distance from it. Their last column is the item's bias.
    item_linear: Tensor  # features x (dim + 1)
    item_hidden: Tensor  # features x hidden
    item_output: Tensor  # hidden x (dim + 1)
    item_offsets: Annotated[Tensor, Axes("item")]
    # The user prior
    user_linear: Tensor  # features x dim
    centre: Tensor  # the mean user
    log_scale: Tensor
    # The user encoder
    origin: Tensor
    linear: Tensor  # (views x dim) x dim
    hidden: Tensor  # (views x dim) x hidden
    hidden_from_count: Tensor  # 3 x hidden
    to_gate: Tensor
    to_shift: Tensor
    log_precision: Tensor  # that each like adds
    # Constants
    output_scale: float
    longest_count: int

    @classmethod
    def initial(
        cls, config: VaeConfig, dim: int, views: int, items: int, user_features: int, item_features: int, seed: int
    ) -> Self:
        random = np.random.default_rng(seed)

        def normal(scale: float, *shape: int) -> Tensor:
            return random.standard_normal(shape, np.float32) * np.float32(scale)

        def zeros(*shape: int) -> Tensor:
            return np.zeros(shape, np.float32)

        return cls(
            item_linear=zeros(item_features, dim + 1),
            item_hidden=normal(0.1, item_features, config.prior_hidden),
            item_output=zeros(config.prior_hidden, dim + 1),
            item_offsets=zeros(items, dim + 1),
            user_linear=zeros(user_features, dim),
            centre=zeros(dim),
            log_scale=zeros(dim) + config.user_prior_log_scale,
            origin=zeros(dim),
            linear=np.tile(np.eye(dim, dtype=np.float32), (views, 1)) / views,
            hidden=normal(0.6 / math.sqrt(views * dim), views * dim, config.encoder_hidden),
            hidden_from_count=normal(0.6 / math.sqrt(dim), 3, config.encoder_hidden),
            to_gate=zeros(config.encoder_hidden, 1),
            to_shift=zeros(config.encoder_hidden, dim),
            log_precision=zeros(1) - 2,
            output_scale=config.output_scale,
            longest_count=config.longest_count,
        )

    def converted(self, convert: Callable[[Tensor], Tensor]) -> Self:
        """With a function applied to each array."""
        return replace(self, **{name: convert(value) for name, value in vars(self).items() if hasattr(value, "shape")})

    def item_prior(self, features: SparseRows) -> Tensor:
        """Its mean, before `squash`."""
        return features @ self.item_linear + product((features @ self.item_hidden).clip(0), self.item_output)

    def user_prior(self, features: SparseRows) -> Tensor:
        """Its mean."""
        return self.centre + features @ self.user_linear

    def encode(self, pooled: Tensor, count: Tensor, prior: Tensor) -> Tensor:
        """The mean of q(u | history, f). Without likes it is the prior's."""
        count = count.clip(0, self.longest_count)[:, None]
        prior_share = 1 / (1 + count)
        hidden = silu(
            pooled @ self.hidden + side_by_side(count**0, prior_share, count**0.25 / 2) @ self.hidden_from_count
        )
        shift = 2 * sigmoid(hidden @ self.to_gate) * (pooled @ self.linear) + hidden @ self.to_shift
        origin = self.output_scale * self.origin
        return origin + prior_share * (prior - origin) + shift * (count > 0) * self.output_scale

    def user_scale(self, count: Tensor) -> Tensor:
        """The standard deviation of q(u | history, f)."""
        return math.e**self.log_scale * self._precision_ratio(count) ** -0.5

    def kl(self, mean: Tensor, count: Tensor, prior: Tensor) -> Tensor:
        """KL(q(u | history, f) || p(u | f)), summed over the users."""
        ratio = self._precision_ratio(count)
        distance = (mean - prior) * (-self.log_scale).exp()
        return (mean.shape[1] * (1 / ratio - 1 + ratio.log()).sum() + (distance * distance).sum()) / 2

    def loss(self, batch: Batch, noise: Tensor, kl_weight: float) -> Tensor:
        """The negative bound, but for the items' KL, which the optimiser applies as a decay of their offsets.

        `item_offsets` has the batch's rows here. `noise` is draws x histories x dim.
        """
        vectors, bias = squash(self.item_prior(batch.item_features) + self.item_offsets)
        prior = self.user_prior(batch.user_features)
        mean = self.encode(batch.pool(vectors), batch.count, prior)
        draws = mean + self.user_scale(batch.count) * noise
        log_likelihood = sum(batch.log_likelihood(draw, vectors, bias) for draw in draws) / len(draws)
        return kl_weight * self.kl(mean, batch.count, prior) - log_likelihood

    def _precision_ratio(self, count: Tensor) -> Tensor:
        return 1 + count[:, None] * math.e**self.log_precision


def squash(latent: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors and biases. Vectors are pulled into the unit ball, which leaves popularity to the bias."""
    vectors = latent[:, :-1]
    return vectors * ((vectors * vectors).sum(1)[:, None] + 0.5) ** -0.5, latent[:, -1]
