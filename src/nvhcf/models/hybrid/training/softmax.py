"""The default decoder: a softmax over the other side, whole or sampled."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from nvhcf.models.nn.precision import fast_type
from nvhcf.models.nn.sparse import Sparse

_NEVER = -1e4  # a logit that rules an entry out, and is still finite in 16 bits
_ROUND = 256  # the matrix library compiles a routine for each new shape


def softmax_log_likelihood(
    latent: Tensor, others: Tensor, offset: Tensor, targets: Sparse, given: Sparse, inclusion: Tensor
) -> Tensor:
    """Of a softmax over `latent @ others.T + offset`, summed over rows.

    `targets` weighs each row's outcomes, and what is in `given` cannot be an outcome. `others` may be a sample:
    `inclusion` is the log-probability that each had of being in it.
    """
    total: Tensor = _Softmax.apply(latent, others, offset, targets, given, inclusion)  # type: ignore[no-untyped-call]
    return total


class _Softmax(torch.autograd.Function):
    """With the gradient written out, the rows x others block is made once and never copied."""

    @staticmethod
    def forward(
        context: Any, latent: Tensor, others: Tensor, offset: Tensor, targets: Sparse, given: Sparse, inclusion: Tensor
    ) -> Tensor:
        exact, count = latent.dtype, len(others)
        fast = fast_type() if exact == torch.float32 and latent.is_cpu else exact
        weight, spare = targets.data.to(exact), -count % _ROUND
        row_weight = targets.sums(weight)[:, None]

        others, offset = pad(others.to(fast), (0, 0, 0, spare)), pad(offset - inclusion, (0, spare), value=_NEVER)
        logits = torch.addmm(offset.to(fast), latent.to(fast), others.T)
        wanted, shown = (part.rows.long() * len(others) + part.indices for part in (targets, given))
        # A row's own targets were sure to be in the sample.
        logits.put_(wanted, logits.take(wanted) + inclusion.index_select(0, targets.indices).to(fast))
        logits.view(-1).index_fill_(0, shown, _NEVER)
        error = torch.softmax(logits, 1, out=logits)
        chance = error.take(wanted).to(exact)
        error.put_(wanted, (chance - weight / targets.spread(row_weight[:, 0])).to(fast))

        if any(context.needs_input_grad):
            # The last column gives the gradient of the offsets in the same product.
            of_others = (error.T @ (pad(latent, (0, 1), value=1) * -row_weight).to(fast))[:count].to(exact)
            context.gradients = -(error @ others).to(exact) * row_weight, of_others[:, :-1], of_others[:, -1]
        return weight @ chance.clamp(min=1e-30).log()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(inner * outer for inner in context.gradients), None, None, None
