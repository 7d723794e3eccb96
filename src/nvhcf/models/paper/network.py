"""The model of Xiao, Liang, Shen and Meng (arXiv 1810.05376), and its interactions lower bound."""

import math
from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from nvhcf.models.nn.gaussian import Gaussian
from nvhcf.models.paper.decoder import BernoulliDecoder
from nvhcf.models.paper.encoder import RowEncoder
from nvhcf.models.paper.head import InteractionHead
from nvhcf.models.paper.priors import Prior, PriorNetwork, StandardPrior
from nvhcf.settings import Settings

_HIDDEN = 128
_FIRST_LOG_SCALE = -2.0


@dataclass(frozen=True)
class SideBatch:
    """The users, or the items, of a tile of the feedback matrix."""

    rows: Tensor
    feedback: csr_array  # whole rows, which reach beyond the tile
    features: csr_array
    share: float  # of each row's KL, which is divided among the row's tiles


class Autoencoder(nn.Module):
    def __init__(self, others: int, features: int, dim: int, conditional: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.prior: Prior = PriorNetwork(features, dim, _HIDDEN, generator) if conditional else StandardPrior(dim)
        self.posterior = RowEncoder(others, features, dim, _HIDDEN, generator)
        self.decoder = BernoulliDecoder(dim, _HIDDEN, others, generator)

    def elbo(
        self, batch: SideBatch, others: Tensor, likes: Tensor, count: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """This side's terms of the bound, and the draws that they used."""
        posterior: Gaussian = self.posterior(batch.feedback, batch.features)
        draws = posterior.draw(count, generator)
        kl = posterior.kl(self.prior(batch.features)).sum()
        return self.decoder.log_likelihood(draws, others, likes) - batch.share * kl, draws

    def infer(self, feedback: csr_array, features: csr_array) -> Gaussian:
        """The posterior, which for a row without feedback is the prior."""
        cold = torch.from_numpy(feedback.indptr).diff()[:, None] == 0
        prior, posterior = self.prior(features), self.posterior(feedback, features)
        return Gaussian(prior.mean.where(cold, posterior.mean), prior.log_scale.where(cold, posterior.log_scale))


class PaperNetwork(nn.Module):
    def __init__(self, settings: Settings, users: int, items: int, user_features: int, item_features: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(settings.seed)
        self.draws = settings.training_draws
        self.user = Autoencoder(items, user_features, settings.dim, settings.user_prior, generator)
        self.item = Autoencoder(users, item_features, settings.dim, settings.item_prior, generator)
        self.head = InteractionHead(settings.head, settings.dim, _HIDDEN, generator)

    @torch.no_grad()
    def start_from(self, density: float) -> None:
        """Decoders that start at the base rate spend no steps on finding it, and narrow posteriors let them learn."""
        for side in (self.user, self.item):
            side.posterior.to_log_scale.bias.fill_(_FIRST_LOG_SCALE)
            side.decoder.to_logits.bias.fill_(math.log(density))

    def elbo(
        self, users: SideBatch, items: SideBatch, likes: Tensor, negatives: Tensor, generator: torch.Generator
    ) -> Tensor:
        """A tile's part of the bound. `likes` and `negatives` are (user, item) x pairs, as positions in the tile."""
        user_terms, user_draws = self.user.elbo(users, items.rows, likes, self.draws, generator)
        item_terms, item_draws = self.item.elbo(items, users.rows, likes.flip(0), self.draws, generator)
        logits = self.head(user_draws, item_draws, *torch.cat([likes, negatives], dim=1))
        liked, unliked = logits.tensor_split([likes.shape[1]], dim=1)
        return user_terms + item_terms + (logsigmoid(liked).sum() + logsigmoid(-unliked).sum()) / self.draws
