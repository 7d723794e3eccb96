"""From interactions to a trained model of the paper's architecture."""

from dataclasses import replace

import numpy as np
import torch

from nvhcf.arrays import Ints
from nvhcf.errors import InputError
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.layers import weights_of
from nvhcf.models.paper.holdout import hold_out
from nvhcf.models.paper.scorer import OF_FEATURES, PaperScorer
from nvhcf.models.paper.train import PairTrainer
from nvhcf.models.training.loop import Run, Schedule, train, train_on
from nvhcf.models.training.record import Round
from nvhcf.settings import Settings

_SCHEDULE = Schedule(
    round_steps=(32, 2**31), fewest_rounds=6, most_rounds=40, tolerance=0.06, patience=2, cooling=2.0, both_cool=False
)
_FEWEST_EPOCHS = 14  # on sparse data its loss pauses once it has learned popularity


def fit(settings: Settings, data: Interactions, run: Run) -> tuple[PaperScorer, list[Round]]:
    if run.checkpoint:
        raise InputError("The paper's model trains without a checkpoint. Leave it out.")
    final = PairTrainer(settings, data, data.likes.matrix(), data.trained_items)
    validation = None
    if holdout := hold_out(data, np.random.default_rng(settings.seed)):
        has_likes = np.bincount(holdout.train.indices, minlength=data.n_items) > 0
        validation = PairTrainer(settings, data, holdout.train, has_likes, holdout.later)
    fewest = -(-_FEWEST_EPOCHS * final.steps_an_epoch // max(final.steps_an_epoch, _SCHEDULE.round_steps[0]))
    schedule = replace(_SCHEDULE, fewest_rounds=max(fewest, _SCHEDULE.fewest_rounds))
    rounds = train(final, validation, schedule, settings.epochs, run)
    return PaperScorer.of(settings, data, weights_of(final.network), run.workers), rounds


def fit_partial(
    old: PaperScorer, data: Interactions, former_columns: dict[str, Ints], epochs: int | None, run: Run
) -> tuple[PaperScorer, list[Round]]:
    """`old` is left as it is. The weights for new users, items and feature values start as in a fresh fit."""
    trainer = PairTrainer(old.settings, data, data.likes.matrix(), data.trained_items)
    for name, parameter in trainer.network.named_parameters():
        side, _, layer = name.partition(".")
        learned, weight = old.weights[name], parameter.detach().numpy().copy()
        if layer in OF_FEATURES:
            is_known = former_columns[side] >= 0
            weight[is_known] = learned[former_columns[side][is_known]]
        else:
            weight[tuple(map(slice, learned.shape))] = learned
        parameter.detach().copy_(torch.from_numpy(weight))
    rounds = train_on(trainer, epochs, run, fewest_steps=128, peak=1)
    return PaperScorer.of(old.settings, data, weights_of(trainer.network), run.workers), rounds
