"""Training the autoencoder: from its start, with a validation model that says when to stop, or on from a model's."""

import logging
from collections import ChainMap
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Arrays, Ints, under, within
from nvhcf.models import fields
from nvhcf.models.hybrid.signals.base import Context, Trained
from nvhcf.models.hybrid.signals.latent import Latent
from nvhcf.models.hybrid.training.spectrum import Spectrum
from nvhcf.models.hybrid.training.start import fit_user_prior, initial_vae, start_items
from nvhcf.models.hybrid.training.trainer import VaeTrainer
from nvhcf.models.hybrid.validation.questions import Validation
from nvhcf.models.training.checkpoint import Checkpoint, digest
from nvhcf.models.training.loop import Run, Schedule, train, train_on
from nvhcf.models.training.record import Round

_LOG = logging.getLogger("nvhcf")
_LONGEST = 0.999  # the squared length that an item vector can be unsquashed from


class _Training(NamedTuple):
    context: Context
    spectrum: Spectrum
    trainer: VaeTrainer

    def finish(self, is_final: bool) -> Trained:
        vae = self.trainer.vae()
        fit_user_prior(self.context, vae)
        return Trained(vae, self.spectrum.factors, is_final)


def train_vaes(context: Context, validation: Validation | None, run: Run) -> tuple[list[Trained], list[Round]]:
    """The final model's and, if there is a validation, the validation model's."""
    checkpoint = _checkpoint(context, run)
    stored = checkpoint.read() if checkpoint else {}
    tasks: dict[str, tuple[Context, csr_array | None]] = {"final": (context, None)}
    if validation:
        tasks["validation"] = replace(context, data=validation.data), validation.held_out

    def start(name: str) -> _Training:
        own, held_out = tasks[name]
        spectrum, vae = Spectrum.of(own), initial_vae(own)
        start_items(own, vae, spectrum.directions)
        fit_user_prior(own, vae)
        trainer = VaeTrainer(own, vae, held_out)
        if stored:
            trainer.restore(within(name, stored))
        return _Training(own, spectrum, trainer)

    trainings = dict(zip(tasks, run.workers.map(start, list(tasks)), strict=True))
    earlier = [Round.of(row) for row in stored.get("rounds", [])]
    if earlier:
        _LOG.warning("Resuming from %s, at epoch %.1f.", run.checkpoint, earlier[-1].epoch)

    def state(rounds: list[Round]) -> Arrays:
        states = (under(name, each.trainer.state()) for name, each in trainings.items())
        return dict(ChainMap({"rounds": np.array(rounds, np.float64)}, *states))

    final, validated = trainings["final"].trainer, trainings["validation"].trainer if validation else None
    config = final.batches.optimiser
    schedule = Schedule(config.round_steps, 2, config.most_rounds, config.tolerance, patience=1, cooling=config.cooling)
    with checkpoint.keeping(state) if checkpoint else nullcontext() as after_round:
        rounds = train(final, validated, schedule, context.settings.epochs, run, earlier, after_round)
    return run.workers.map(lambda name: trainings[name].finish(name == "final"), list(trainings)), rounds


def continue_vae(
    context: Context, old: Latent, former_columns: dict[str, Ints], epochs: int | None, run: Run
) -> tuple[Trained, list[Round]]:
    """The old model's rows come first. `former_columns` has the old number of each feature column, or -1."""
    fresh, vae = initial_vae(context), old.vae.converted(np.copy)
    vae.item_offsets = fresh.item_offsets
    for name, side in {"user_linear": "user", "item_linear": "item", "item_hidden": "item"}.items():
        weights, is_known = getattr(fresh, name), former_columns[side] >= 0
        weights[is_known] = getattr(vae, name)[former_columns[side][is_known]]
        setattr(vae, name, weights)

    # Each old item starts where it was. This undoes `squash`.
    items = np.flatnonzero(context.data.trained_items[: len(old.item_means)])
    vectors = old.item_means[items, :-1]
    vectors *= np.sqrt(0.5 / (1 - np.square(vectors).sum(axis=1, keepdims=True).clip(max=_LONGEST)))
    prior = vae.item_prior(context.data.item_features.rows.take(items))
    vae.item_offsets[items] = np.column_stack([vectors - prior[:, :-1], old.vae.item_offsets[items, -1]])

    training = _Training(context, Spectrum.of(context), VaeTrainer(context, vae))
    rounds = train_on(training.trainer, epochs, run, fewest_steps=32, peak=0.3)  # the full rate would undo its learning
    return training.finish(is_final=True), rounds


def _checkpoint(context: Context, run: Run) -> Checkpoint | None:
    if run.checkpoint is None:
        return None
    about = f"{version('nvhcf')} {context.settings.model_dump_json()} {context.config} {run.workers.device}"
    return Checkpoint(run.checkpoint, digest(about, fields.to_arrays(context.data).values()))
