"""The default model's main training of the kept model and its scout, in one process or under torchrun."""

import logging
from collections import ChainMap
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from nvhcf.arrays import under, within
from nvhcf.errors import InputError
from nvhcf.inference.evidence import Evidence, Likes
from nvhcf.settings import Settings
from nvhcf.training.checkpoint import Checkpoint
from nvhcf.training.holdout import Holdout
from nvhcf.training.loop import AfterRound, Progress, Schedule, serial_torch, train
from nvhcf.training.masked import MaskedTrainer
from nvhcf.training.record import Round
from nvhcf.training.share import Share
from nvhcf.training.spectrum import Spectrum
from nvhcf.training.start import warm_start
from nvhcf.training.team import Team, Tensors
from nvhcf.workers import Workers, serial_blas

_SCHEDULE = Schedule(round_steps=(10, 128), fewest_rounds=2, most_rounds=40, tolerance=0.3, patience=1, cooling=1.0)
_LOG = logging.getLogger("nvhcf")


class Run(NamedTuple):
    """How a training is carried out."""

    workers: Workers
    progress: Progress
    team: Team
    checkpoint: Path | None = None


class Twin(NamedTuple):
    trainer: MaskedTrainer
    evidence: Evidence
    spectrum: Spectrum


def lead(
    settings: Settings, evidence: Evidence, likes: Likes, holdout: Holdout | None, run: Run
) -> tuple[list[Twin], list[Round]]:
    """The kept model and, where there is a hold-out, the scout."""
    team, checkpoint = run.team, _checkpoint(settings, evidence, likes, run)
    stored, rounds = (checkpoint and checkpoint.read()) or (None, [])

    def prepared(number: int) -> Twin:
        own = holdout.evidence(evidence) if number and holdout else evidence
        if (users := int(own.at_fit.users.sum())) < team.size:
            raise InputError(f"{team.size} ranks cannot share {users} users. Start fewer.")
        twin = Twin(MaskedTrainer(settings, Share.of(own, 0, team.size), team), own, Spectrum.of(own, settings))
        if number and holdout:
            twin.trainer.validate_on(own, holdout.later.matrix)
        if stored:
            twin.trainer.restore(within(str(number), stored))
        else:
            warm_start(*twin)
        return twin

    twins = run.workers.map(prepared, range(2 if holdout else 1))
    if stored:
        _LOG.warning("Resuming from %s, at epoch %.1f.", run.checkpoint, rounds[-1].epoch)
    for rank in range(1, team.size):
        team.send({"twins": torch.tensor(len(twins)), "rounds": torch.from_numpy(np.array(rounds, float))}, rank)
        for twin in twins:
            team.send(Share.of(twin.evidence, rank, team.size).tensors(), rank)
            team.send(twin.trainer.state(), rank)

    def state() -> Tensors:
        return dict(ChainMap(*(under(str(number), twin.trainer.state()) for number, twin in enumerate(twins))))

    with checkpoint.keeping(state) if checkpoint else nullcontext() as after_round:
        return twins, _train([twin.trainer for twin in twins], rounds, run, after_round)


def follow(settings: Settings, team: Team) -> None:
    """The part of every rank but the first, which reads no file and holds only the users that it is dealt."""
    start, trainers = team.receive(), []
    rounds = [Round(*(None if np.isnan(value) else value for value in row)) for row in start["rounds"].tolist()]  # type: ignore[arg-type]
    with serial_torch(), serial_blas():
        for _ in range(int(start["twins"])):
            trainers.append(MaskedTrainer(settings, Share.from_tensors(team.receive()), team))
            trainers[-1].restore(team.receive())
        _train(trainers, rounds, Run(Workers(1), lambda *_: None, team), None)


def _train(trainers: list[MaskedTrainer], rounds: list[Round], run: Run, after_round: AfterRound | None) -> list[Round]:
    kept, scout = trainers[0], trainers[1] if len(trainers) > 1 else None
    # Every rank must send its messages in the same order, so there the two take turns.
    workers = run.workers if run.team.size == 1 else Workers(1)
    return train(kept, scout, _SCHEDULE, kept.settings.epochs, workers, run.progress, rounds, after_round)


def _checkpoint(settings: Settings, evidence: Evidence, likes: Likes, run: Run) -> Checkpoint | None:
    if run.checkpoint is None:
        return None
    about = f"{version('nvhcf')} {settings.model_dump_json()} {run.team.size} {run.team.device.type}"
    matrix, widths = likes.matrix, np.array([evidence.user_features.width, evidence.item_features.width])
    data = matrix.indptr, matrix.indices, matrix.data, likes.time, evidence.at_fit.items, widths
    return Checkpoint(run.checkpoint, about, [*data, *evidence.item_features.rows.select()])
