"""Decoders: p(feedback | z)"""

from functools import cache
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

from nvhcf.networks.layers import Dense

_NEVER = -1e4  # a logit that rules an entry out, and is still finite in 16 bits


class BernoulliDecoder(nn.Module):
    """The paper's: two ReLU layers, then one Bernoulli for each member of the other side."""

    def __init__(self, dim: int, hidden: int, others: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = Dense(dim, hidden, generator, gain=2**0.5)
        self.second = Dense(hidden, hidden, generator, gain=2**0.5)
        self.to_logits = Dense(hidden, others, generator, gain=0.1)

    def forward(self, draws: Tensor, others: Tensor) -> Tensor:
        """The logits of these members of the other side."""
        hidden: Tensor = self.second(self.first(draws).relu()).relu()
        weight, bias = self.to_logits.weight.index_select(1, others), self.to_logits.bias[others]
        return linear(hidden, weight.T, bias)

    def log_likelihood(self, draws: Tensor, others: Tensor, likes: Tensor) -> Tensor:
        """Of a block, rows x `others`, that is 1 at the positions `likes` and else 0, averaged over the draws."""
        total: Tensor = _Bernoulli.apply(self(draws, others), likes)  # type: ignore[no-untyped-call]
        return total / len(draws)


class _Bernoulli(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, likes: Tensor) -> Tensor:
        rows, columns = likes
        context.error = logits.sigmoid()
        context.error[:, rows, columns] -= 1
        return logits[:, rows, columns].float().sum() - softplus(logits).sum(-1).float().sum()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        return context.error * -outer.item(), None


def softmax_log_likelihood(
    draws: Tensor, others: Tensor, offset: Tensor, targets: csr_array, given: csr_array, inclusion: Tensor | None = None
) -> Tensor:
    """The default decoder, a softmax over `draws @ others.T + offset`, summed over rows and averaged over draws.

    `targets` weighs each row's outcomes, and what is in `given` cannot be an outcome. Where `others` is a sample,
    `inclusion` is the log-probability that each had of being in it.
    """
    inclusion = torch.zeros_like(offset) if inclusion is None else inclusion
    apply = _Softmax.apply
    total: Tensor = sum(apply(draw, others, offset, targets, given, inclusion) for draw in draws)  # type: ignore[no-untyped-call,assignment]
    return total / len(draws)


class _Softmax(torch.autograd.Function):
    """With the gradient written out, the rows x others block is made once and never copied."""

    @staticmethod
    def forward(
        context: Any,
        latent: Tensor,
        others: Tensor,
        offset: Tensor,
        targets: csr_array,
        given: csr_array,
        inclusion: Tensor,
    ) -> Tensor:
        exact = latent.dtype
        fast = _fast_type() if exact == torch.float32 else exact
        rows, columns = _entries(targets)
        weight = torch.from_numpy(targets.data).to(exact)
        row_weight = weight.new_zeros(len(latent)).index_add_(0, rows, weight)[:, None]

        others = others.to(fast)
        logits = torch.addmm((offset - inclusion).to(fast), latent.to(fast), others.T)
        logits[rows, columns] += inclusion[columns].to(fast)  # a row's own targets were sure to be in the sample
        logits[_entries(given)] = _NEVER
        error = torch.softmax(logits, 1, out=logits)
        chance = error[rows, columns].to(exact)
        error[rows, columns] = (chance - weight / row_weight[rows, 0]).to(fast)

        context.gradients = [-(error @ others).to(exact) * row_weight, None, None]
        if context.needs_input_grad[1] or context.needs_input_grad[2]:
            context.gradients[1] = (error.T @ (latent * -row_weight).to(fast)).to(exact)
            context.gradients[2] = (-row_weight.T.to(fast) @ error)[0].to(exact)
        return weight @ chance.clamp(min=1e-30).log()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if inner is None else inner * outer for inner in context.gradients), None, None, None


def _entries(matrix: csr_array) -> tuple[Tensor, Tensor]:
    lengths = torch.from_numpy(matrix.indptr).diff().long()
    return torch.repeat_interleave(lengths), torch.from_numpy(matrix.indices).long()


def fast_products() -> torch.autocast:
    """Inside it, matrix products are in bfloat16 where that is faster."""
    return torch.autocast("cpu", torch.bfloat16, enabled=_fast_type() == torch.bfloat16)


@cache
def _fast_type() -> torch.dtype:
    """bfloat16 is several times as fast where the processor has it, and far slower elsewhere."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32
