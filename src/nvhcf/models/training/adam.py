"""Adam, by PyTorch's fused function. Its optimiser classes import its compiler, which takes most of a second."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw


class Group(NamedTuple):
    parameters: Sequence[Tensor]
    rate: float
    decay: float = 0.0


class Adam:
    def __init__(self, groups: Sequence[Group], momentum: float, *, decoupled: bool = False) -> None:
        """`decoupled` makes it AdamW."""
        self.parameters = [parameter for group in groups for parameter in group.parameters]
        self._groups, self._momentum, self._update = groups, momentum, adamw if decoupled else adam
        self._means, self._squares = ({each: torch.zeros_like(each) for each in self.parameters} for _ in range(2))
        self._steps = {each: each.new_zeros(()) for each in self.parameters}

    def descend(self, loss: Tensor, share: float = 1.0) -> float:
        """One step, at this share of each group's rate. Returns the loss."""
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        for group in self._groups:
            self._step(group, share)
        return loss.item()

    def state(self) -> dict[str, Tensor]:
        """The parameters and all that is remembered of them, not as copies."""
        kinds = {"mean": self._means, "square": self._squares, "steps": self._steps}
        state = {f"weight.{number}": parameter for number, parameter in enumerate(self.parameters)}
        return state | {f"{kind}.{n}": each for kind, own in kinds.items() for n, each in enumerate(own.values())}

    @torch.no_grad()
    def _step(self, group: Group, share: float) -> None:
        gradients = {each: each.grad for each in group.parameters if each.grad is not None}
        means, squares, steps = ([own[each] for each in gradients] for own in (self._means, self._squares, self._steps))
        self._update(
            *(list(gradients), list(gradients.values()), means, squares, [], steps),
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=self._momentum,
            beta2=0.99,
            lr=group.rate * share,
            weight_decay=group.decay,
            eps=1e-8,
        )
