"""Gradient steps on the autoencoder's bound."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from nvhcf.arrays import Arrays, under
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.masked import MaskedBatches
from nvhcf.models.hybrid.training.sequence import SequenceBatches
from nvhcf.models.hybrid.training.stopping import HeldOutLoss
from nvhcf.models.hybrid.training.tables import Table
from nvhcf.models.hybrid.vae import Vae
from nvhcf.models.training.adam import Adam, Group


class VaeTrainer:
    def __init__(self, context: Context, vae: Vae, held_out: csr_array | None = None) -> None:
        """It takes `vae` over."""
        self._context, self._steps = context, 0
        self.batches = SequenceBatches(context) if context.data.clock.is_timed else MaskedBatches(context)
        self.steps_an_epoch = self.batches.steps_an_epoch
        self._held_out = None if held_out is None else HeldOutLoss(context, held_out)
        self._vae = vae = vae.converted(lambda array: torch.from_numpy(array).to(self.batches.device))

        config, histories = self.batches.optimiser, self.batches.histories
        self._tables = {"item_offsets": Table(vae.item_offsets, config.row_rate, config.offset_decay / histories)}
        encoder = [vae.origin, vae.linear, vae.hidden, vae.hidden_from_count, vae.to_gate, vae.to_shift]
        groups = [
            Group(encoder, config.encoder_rate, config.encoder_decay / histories),
            Group([vae.log_scale, vae.log_precision], config.scale_rate),
        ]
        if len(vae.item_linear) and context.settings.item_prior:
            for name in ("item_linear", "item_hidden"):
                self._tables[name] = Table(getattr(vae, name), config.row_rate, config.feature_decay / histories)
            groups.append(Group([vae.item_output], config.prior_rate, config.prior_decay / histories))
        for group in groups:
            for parameter in group.parameters:
                parameter.requires_grad_()
        self._optimiser = Adam(groups, config.momentum)

    def vae(self) -> Vae:
        """As it stands, in arrays."""
        return self._vae.converted(lambda tensor: tensor.detach().cpu().numpy())

    def step(self, rate: float) -> float:
        settings, device = self._context.settings, self.batches.device
        seed = np.random.SeedSequence([settings.seed, self._steps]).generate_state(1)[0]
        generator = torch.Generator(device).manual_seed(int(seed))
        batch = self.batches.batch(self._steps, generator)
        rows = {"item_offsets": batch.items, "item_linear": batch.feature_columns, "item_hidden": batch.feature_columns}
        taken: dict[str, Any] = {
            name: self._tables[name].take(own) if name in self._tables else getattr(self._vae, name)[own]
            for name, own in rows.items()
        }
        noise = torch.randn(settings.training_draws, len(batch.count), settings.dim, generator=generator, device=device)
        loss = replace(self._vae, **taken).loss(batch, noise, self._context.config.vae.kl_weight) / len(batch.count)
        value = self._optimiser.descend(loss, rate)
        self._steps += 1
        for table in self._tables.values():
            table.descend(self._steps, rate)
        return value

    def validate(self) -> float:
        assert self._held_out
        return self._held_out(self.vae())

    def state(self) -> Arrays:
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in self._changing().items()}
        return arrays | {"steps": np.array(self._steps)}

    @torch.no_grad()
    def restore(self, state: Arrays) -> None:
        self._steps = int(state["steps"])
        for name, tensor in self._changing().items():
            tensor.copy_(torch.from_numpy(state[name]))

    def _changing(self) -> dict[str, Tensor]:
        tensors = under("dense", self._optimiser.state())
        for name, table in self._tables.items():
            tensors |= under(name, table.state())
        return tensors
