"""Training on from a scorer's weights, with interactions that may have more users, items and feature values."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from nvhcf.arrays import Array, Ints
from nvhcf.models.hybrid.finishing import finish
from nvhcf.models.hybrid.scorer import HybridScorer
from nvhcf.models.hybrid.spectrum import Spectrum
from nvhcf.models.hybrid.train import MaskedTrainer
from nvhcf.models.interactions import Interactions
from nvhcf.models.nn.layers import weights_of
from nvhcf.models.paper.scorer import PaperScorer
from nvhcf.models.paper.train import PairTrainer
from nvhcf.models.scorer import OF_FEATURES, Scorer
from nvhcf.models.training.loop import Progress, Run, Schedule, Trainer, serial_torch, train
from nvhcf.models.training.record import Round
from nvhcf.team import Team
from nvhcf.workers import serial_blas

_ROUND_STEPS = 16
_FEWEST_EPOCHS = 2
_LONGEST = 0.999  # the squared length that an item vector can be unsquashed from
# `finish` fits these from their first values, and the gates are tuned to what comes of that.
_FINISHED = (
    "user.prior.",
    "item.posterior.",
    "item.prior.to_log_scale.",
    "user.posterior.to_precision.",
    "user.posterior.log_",
)


def continue_scorer(
    old: Scorer[Any], interactions: Interactions, former: Mapping[str, Ints], epochs: int | None, progress: Progress
) -> tuple[Scorer[Any], list[Round]]:
    """`old` is left as it is, and its rows come first in `interactions`.

    `former[side]` has the old number of each feature column, or -1 for a new one.
    """
    settings, workers = old.settings, old.workers

    def run(trainer: Trainer, fewest_steps: int, share: float) -> list[Round]:
        passes = epochs or max(_FEWEST_EPOCHS, -(-fewest_steps // trainer.steps_an_epoch))
        schedule = Schedule((_ROUND_STEPS, 256), 0, 0, tolerance=0, patience=0, cooling=4, peak=share)
        return train(trainer, None, schedule, passes, Run(workers, progress))

    scorer: Scorer[Any]
    with serial_torch(), serial_blas():
        if isinstance(old, HybridScorer):
            masked = MaskedTrainer(settings, interactions, Team(workers.device))
            _inherit(masked.network, {n: w for n, w in old.weights.items() if not n.startswith(_FINISHED)}, former)
            _inherit_items(masked, interactions, old)
            rounds = run(masked, fewest_steps=32, share=0.3)  # its full rate would undo what is learned
            scorer = finish(masked, interactions, Spectrum.of(interactions, settings), workers)
            scorer.gates, scorer.tables["movement"] = old.gates, old.tables["movement"]
        else:
            pairs = PairTrainer(settings, interactions, None)
            _inherit(pairs.network, old.weights, former)
            rounds = run(pairs, fewest_steps=128, share=1)
            scorer = PaperScorer.untouched(settings, interactions, weights_of(pairs.network), workers)
        progress("users and items", 1)
        scorer.refresh(np.arange(interactions.n_users), np.arange(interactions.n_items))
    return scorer, rounds


def _inherit(network: nn.Module, weights: Mapping[str, Array], former: Mapping[str, Ints]) -> None:
    """The entries for new users, items and feature values keep their first values."""
    for name, parameter in network.named_parameters():
        if name not in weights:
            continue
        (side, _, layer), old, new = name.partition("."), weights[name], parameter.detach().cpu().numpy()
        if layer in OF_FEATURES:
            known = former[side] >= 0
            new[known] = old[former[side][known]]
        else:
            new[tuple(map(slice, old.shape))] = old
        parameter.detach().copy_(torch.from_numpy(new))


@torch.no_grad()
def _inherit_items(trainer: MaskedTrainer, interactions: Interactions, old: HybridScorer) -> None:
    """Choose the offsets that put each trained item where it was. This undoes the squashing of `split_items`."""
    items = np.flatnonzero(old.interactions.at_fit.items)
    anchors = torch.from_numpy(old.tables["anchor"][items])
    vectors = anchors * (0.5 / (1 - anchors.square().sum(1, keepdim=True).clamp(max=_LONGEST))).sqrt()
    prior = deepcopy(trainer.network.item.prior).cpu()(interactions.item_features.matrix(items)).mean
    offsets = torch.column_stack([vectors - prior[:, :-1], torch.from_numpy(old.tables["offset"][items, -1])])
    trainer.offsets.weight[items] = offsets.to(trainer.offsets.weight.device)
