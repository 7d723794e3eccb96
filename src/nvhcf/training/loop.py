"""Two trainings in step: a scout that lacks the hold-out says when to stop, and the kept model sees everything."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from nvhcf.arrays import Ints
from nvhcf.errors import NVHCFError
from nvhcf.training.record import Round
from nvhcf.workers import Workers

Progress = Callable[[str, float], None]


class Trainer(Protocol):
    steps_an_epoch: int

    def step(self, rate: float) -> float:
        """One batch, at this share of the full learning rate. Returns the loss."""

    def validate(self) -> float:
        """The loss on the hold-out."""


@dataclass(frozen=True)
class Schedule:
    round_steps: int  # or an epoch, if that is longer
    fewest_rounds: int
    most_rounds: int
    tolerance: float  # the fall in validation loss, over `patience` rounds, that is worth going on for
    patience: int
    cooling: float  # after stopping, the rate falls to nothing over this share of the steps so far


def train(
    kept: Trainer, scout: Trainer | None, schedule: Schedule, epochs: int | None, workers: Workers, progress: Progress
) -> list[Round]:
    started, rounds = time.perf_counter(), list[Round]()

    def advance(rates: Sequence[float], done: float) -> None:
        def run(trainer: Trainer) -> float:
            loss = float(np.mean([trainer.step(rate) for rate in rates]))
            return loss if trainer is kept else trainer.validate()

        loss, *validation = workers.map(run, [kept, scout] if scout else [kept])
        if not np.isfinite([loss, *validation]).all():
            raise NVHCFError("Training diverged. Try another seed, and please report the data that led to this.")
        epoch = (rounds[-1].epoch if rounds else 0) + len(rates) / kept.steps_an_epoch
        rounds.append(Round(epoch, loss, validation[0] if validation else None, time.perf_counter() - started))
        progress(f"epoch {epoch:.0f}, loss {loss:.3f}", done)

    size, hot_share = max(schedule.round_steps, kept.steps_an_epoch), 1 / (1 + schedule.cooling)
    if epochs:
        total = epochs * kept.steps_an_epoch
        rates = np.minimum(np.linspace(1, 0, total, endpoint=False) / (1 - hot_share), 1)
    else:
        while len(rounds) < schedule.most_rounds and not _has_levelled(rounds, schedule):
            advance([1.0] * size, hot_share * (len(rounds) + 1) / max(len(rounds) + 2, schedule.fewest_rounds))
        rates = np.linspace(1, 0, int(np.ceil(len(rounds) * schedule.cooling)) * size, endpoint=False)
    before = len(rounds) * size
    for start in range(0, len(rates), size):
        advance(rates[start : start + size].tolist(), min((before + start + size) / (before + len(rates)), 1))
    return rounds


def _has_levelled(rounds: list[Round], schedule: Schedule) -> bool:
    if len(rounds) < schedule.fewest_rounds:
        return False
    losses = [round_.validation for round_ in rounds if round_.validation is not None]
    return not losses or min(losses[: -schedule.patience]) - min(losses[-schedule.patience :]) < schedule.tolerance


def batches(rows: Ints, count: int, random: np.random.Generator) -> Iterator[Ints]:
    """Epoch after epoch, each shuffled and cut into `count` batches."""
    while True:
        yield from np.array_split(random.permutation(rows), count)


def descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor, rate: float = 1.0) -> float:
    for group in optimiser.param_groups:
        group["lr"] = group.setdefault("initial_lr", group["lr"]) * rate
    optimiser.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimiser.step()
    return loss.item()


@contextmanager
def serial_torch() -> Iterator[None]:
    """One core for each thread started inside. PyTorch's own threads spin, which on a busy machine costs fifty-fold."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)
