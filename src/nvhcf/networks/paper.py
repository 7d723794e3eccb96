"""The model of Xiao, Liang, Shen and Meng (arXiv 1810.05376), and its evidence lower bound."""

import math
from dataclasses import dataclass

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from nvhcf.networks.decoders import BernoulliDecoder
from nvhcf.networks.encoders import RowEncoder
from nvhcf.networks.gaussian import Gaussian
from nvhcf.networks.heads import InteractionHead
from nvhcf.networks.priors import Prior, PriorNetwork, StandardPrior
from nvhcf.settings import Settings

_HIDDEN = 128


@dataclass(frozen=True)
class SideBatch:
    """The distinct users, or items, of a batch of pairs."""

    feedback: csr_array
    features: csr_array
    share: Tensor  # how much of each row's own terms this batch carries
    of_pair: Tensor  # the row of each pair


class Autoencoder(nn.Module):
    def __init__(self, others: int, features: int, dim: int, conditional: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.prior: Prior = (
            PriorNetwork(features, dim, _HIDDEN, generator, skip=False) if conditional else StandardPrior(dim)
        )
        self.posterior = RowEncoder(others, features, dim, _HIDDEN, generator)
        self.decoder = BernoulliDecoder(dim, _HIDDEN, others, generator)

    def elbo(self, batch: SideBatch, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """This side's terms of the bound, and the draws that they used."""
        posterior: Gaussian = self.posterior(batch.feedback, batch.features)
        draws = posterior.draw(count, generator)
        terms = self.decoder.log_likelihood(draws, batch.feedback) - posterior.kl(self.prior(batch.features))
        return terms @ batch.share, draws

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
        """Decoders that start at the base rate spend no steps on finding it."""
        for side in (self.user, self.item):
            side.decoder.to_logits.bias.fill_(math.log(density))

    def elbo(self, users: SideBatch, items: SideBatch, liked: Tensor, generator: torch.Generator) -> Tensor:
        """The bound for a batch of pairs, with each user and item encoded and decoded once."""
        user_terms, user_draws = self.user.elbo(users, self.draws, generator)
        item_terms, item_draws = self.item.elbo(items, self.draws, generator)
        logits = self.head(user_draws, item_draws, users.of_pair, items.of_pair)
        return user_terms + item_terms + logsigmoid(logits.where(liked, -logits)).mean(0).sum()
