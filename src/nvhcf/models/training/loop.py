"""Two trainings in step: the validation model lacks a hold-out and says when to stop, and the final model sees all."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch

from nvhcf.arrays import Array
from nvhcf.errors import NVHCFError
from nvhcf.models.training.record import Round
from nvhcf.workers import Workers

Progress = Callable[[str, float], None]
AfterRound = Callable[[list[Round], bool], None]  # is told the rounds so far, and whether that is all


class Run(NamedTuple):
    """How a training is carried out."""

    workers: Workers
    progress: Progress
    checkpoint: Path | None = None


class Trainer(Protocol):
    steps_an_epoch: int

    def step(self, rate: float) -> float:
        """One batch, at this share of the full learning rate. Returns the loss."""

    def validate(self) -> float:
        """The loss on the hold-out."""


@dataclass(frozen=True)
class Schedule:
    round_steps: tuple[int, int]  # a round is an epoch, within these bounds
    fewest_rounds: int
    most_rounds: int
    tolerance: float  # the fall in validation loss, over `patience` rounds, that is worth going on for
    patience: int
    cooling: float  # after stopping, the rate falls to nothing over this share of the steps so far
    both_cool: bool = True  # or else the validation model rests once it has said when to stop
    peak: float = 1.0  # the highest rate, as a share of the trainer's own


def train(
    final: Trainer,
    validation: Trainer | None,
    schedule: Schedule,
    epochs: int | None,
    run: Run,
    earlier: Sequence[Round] = (),
    after_round: AfterRound | None = None,
) -> list[Round]:
    """The trainers have been through the `earlier` rounds."""
    rounds, size = list(earlier), int(np.clip(final.steps_an_epoch, *schedule.round_steps))
    started = time.perf_counter() - (rounds[-1].seconds if rounds else 0)

    def one_round(trainer: Trainer) -> float:
        loss = float(np.mean([trainer.step(rate * schedule.peak) for rate in rates[:size].tolist()]))
        return loss if trainer is final else trainer.validate()

    rates, _ = _rates_to_come(rounds, schedule, size, epochs and epochs * final.steps_an_epoch)
    while len(rates):
        resting = not (epochs or schedule.both_cool) and _hot_rounds(rounds, schedule) is not None
        loss, *held_out = run.workers.map(one_round, [final, validation] if validation and not resting else [final])
        if not np.isfinite([loss, *held_out]).all():
            raise NVHCFError("Training diverged. Try another seed, and please report the data that led to this.")
        epoch = (len(rounds) * size + len(rates[:size])) / final.steps_an_epoch
        rounds.append(Round(epoch, loss, held_out[0] if held_out else None, time.perf_counter() - started))
        rates, done = _rates_to_come(rounds, schedule, size, epochs and epochs * final.steps_an_epoch)
        run.progress(f"epoch {epoch:.1f}, loss {loss:.3f}", done)
        if after_round:
            after_round(rounds, not len(rates))
    return rounds


def train_on(trainer: Trainer, epochs: int | None, run: Run, fewest_steps: int, peak: float) -> list[Round]:
    """Briefly, from weights that have been trained already."""
    epochs = epochs or max(2, -(-fewest_steps // trainer.steps_an_epoch))
    return train(trainer, None, Schedule((16, 256), 0, 0, tolerance=0, patience=0, cooling=4, peak=peak), epochs, run)


def _rates_to_come(rounds: list[Round], schedule: Schedule, size: int, steps: int | None) -> tuple[Array, float]:
    """As far as they are known, with the share of the training that is done. They follow from the rounds alone."""
    hot_share = 1 / (1 + schedule.cooling)
    if steps:
        rates = np.minimum(np.linspace(1, 0, steps, endpoint=False) / (1 - hot_share), 1)
    else:
        if (hot := _hot_rounds(rounds, schedule)) is None:
            return np.ones(size), hot_share * len(rounds) / max(len(rounds) + 1, schedule.fewest_rounds)
        cooling = np.linspace(1, 0, int(np.ceil(hot * schedule.cooling)) * size, endpoint=False)
        rates = np.concatenate([np.ones(hot * size), cooling])
    return rates[len(rounds) * size :], min(len(rounds) * size / len(rates), 1)


def _hot_rounds(rounds: list[Round], schedule: Schedule) -> int | None:
    """How many ran at the full rate, or None if more are to come."""
    ends = (n for n in range(len(rounds) + 1) if n == schedule.most_rounds or _has_levelled(rounds[:n], schedule))
    return next(ends, None)


def _has_levelled(rounds: list[Round], schedule: Schedule) -> bool:
    if len(rounds) < schedule.fewest_rounds:
        return False
    losses = [round_.validation for round_ in rounds if round_.validation is not None]
    return not losses or min(losses[: -schedule.patience]) - min(losses[-schedule.patience :]) < schedule.tolerance


@contextmanager
def serial_torch() -> Iterator[None]:
    """PyTorch at its defaults, whatever the host program has set, and with one core for each thread started inside.

    Its own threads spin, which on a busy machine costs fifty-fold.
    """
    with ExitStack() as restore:
        restore.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        restore.enter_context(torch.enable_grad())
        if (dtype := torch.get_default_dtype()) != torch.float32:
            restore.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.are_deterministic_algorithms_enabled():  # on the CPU ours are, but PyTorch does not vouch for `put_`
            warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
            restore.callback(torch.use_deterministic_algorithms, True, warn_only=warn_only)
            torch.use_deterministic_algorithms(False)
        if torch.get_default_device().type != "cpu":
            restore.enter_context(torch.device("cpu"))
        yield
