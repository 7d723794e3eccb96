"""The default model's main training, of the kept model and its scout."""

import logging
from collections import ChainMap
from contextlib import nullcontext
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from nvhcf.arrays import Arrays, under, within
from nvhcf.models.hybrid.spectrum import Spectrum
from nvhcf.models.hybrid.start import warm_start
from nvhcf.models.hybrid.train import MaskedTrainer
from nvhcf.models.interactions import Interactions, Likes
from nvhcf.models.training.checkpoint import Checkpoint, digest
from nvhcf.models.training.holdout import Holdout
from nvhcf.models.training.loop import Run, Schedule, train
from nvhcf.models.training.record import Round
from nvhcf.settings import Settings

_SCHEDULE = Schedule(round_steps=(10, 128), fewest_rounds=2, most_rounds=40, tolerance=0.3, patience=1, cooling=1.0)
_LOG = logging.getLogger("nvhcf")


class Twin(NamedTuple):
    trainer: MaskedTrainer
    interactions: Interactions
    spectrum: Spectrum


def train_twins(
    settings: Settings, interactions: Interactions, likes: Likes, holdout: Holdout | None, run: Run
) -> tuple[list[Twin], list[Round]]:
    """The kept model and, where there is a hold-out, the scout."""
    team, checkpoint = run.team, _checkpoint(settings, interactions, likes, run)
    stored = team.leaders(checkpoint.read() if checkpoint else {})

    def prepared(name: str) -> Twin:
        own = holdout.interactions(interactions, team) if name == "scout" and holdout else interactions
        twin = Twin(trainer := MaskedTrainer(settings, own, team), own, Spectrum.of(own, settings, team))
        if name == "scout" and holdout:
            trainer.validate_on(own, holdout.later.matrix)
        if stored:
            trainer.restore(within(name, stored))
        else:
            warm_start(*twin)
        return twin

    names = ["kept", "scout"] if holdout else ["kept"]
    twins = run.abreast.map(prepared, names)
    earlier = [Round.of(row) for row in stored.get("rounds", [])]
    if earlier and team.leads:
        _LOG.warning("Resuming from %s, at epoch %.1f.", run.checkpoint, earlier[-1].epoch)

    def state(rounds: list[Round]) -> Arrays:
        states = (under(name, twin.trainer.state()) for name, twin in zip(names, twins, strict=True))
        return dict(ChainMap({"rounds": np.array(rounds, np.float64)}, *states))

    kept, scout = twins[0].trainer, twins[1].trainer if holdout else None
    with checkpoint.keeping(state) if checkpoint else nullcontext() as after_round:
        return twins, train(kept, scout, _SCHEDULE, settings.epochs, run, earlier, after_round)


def _checkpoint(settings: Settings, interactions: Interactions, likes: Likes, run: Run) -> Checkpoint | None:
    """The leader keeps it for all, as the ranks' weights are the same."""
    if run.checkpoint is None:
        return None
    about = f"{version('nvhcf')} {settings.model_dump_json()} {run.team.device.type}"
    matrix, widths = likes.matrix, np.array([interactions.user_features.width, interactions.item_features.width])
    data = matrix.indptr, matrix.indices, matrix.data, likes.time, interactions.at_fit.items, widths
    own = digest(about, [*data, *interactions.item_features.rows.select()])
    of_all = digest("", [run.team.each(np.frombuffer(own.encode(), np.uint8))])
    return Checkpoint(run.checkpoint, of_all) if run.team.leads else None
