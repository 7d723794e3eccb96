"""Diagonal Gaussians, one a row."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    log_scale: Tensor

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Reparameterised draws: count x rows x dimensions."""
        noise = torch.randn((count, *self.mean.shape), generator=generator, device=self.mean.device)
        return self.mean + self.log_scale.exp() * noise

    def kl(self, prior: "Gaussian") -> Tensor:
        """KL(self || prior) of each row, in closed form."""
        log_ratio = self.log_scale - prior.log_scale
        distance = (self.mean - prior.mean) * (-prior.log_scale).exp()
        return (((2 * log_ratio).exp() + distance.square() - 1) / 2 - log_ratio).sum(-1)
