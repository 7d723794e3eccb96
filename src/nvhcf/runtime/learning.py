"""From data to the state of a trained model. Only this needs PyTorch's optimisers, so it is imported late."""

import time
from os import PathLike
from pathlib import Path
from typing import Any

from nvhcf.data.dataset import Dataset
from nvhcf.models.hybrid import fit as hybrid
from nvhcf.models.interactions import Interactions
from nvhcf.models.paper import fit as paper
from nvhcf.models.scorer import Scorer
from nvhcf.models.training.loop import Run, serial_torch
from nvhcf.models.training.record import Round, TrainingRecord
from nvhcf.runtime.extending import extended
from nvhcf.runtime.members import balanced
from nvhcf.runtime.progress import progress_bar
from nvhcf.runtime.state import News, State
from nvhcf.runtime.vocabulary import former_columns
from nvhcf.settings import Settings
from nvhcf.workers import Workers, serial_blas


def fitted(
    settings: Settings, data: Dataset, workers: Workers, shown: bool | None, checkpoint: str | PathLike[str] | None
) -> State:
    started = time.perf_counter()
    scorer, rounds = fit_scorer(
        settings, interactions_in(data), workers, shown, Path(checkpoint) if checkpoint else None
    )
    return State.of(data, scorer, TrainingRecord(rounds, time.perf_counter() - started))


def fit_scorer(
    settings: Settings, data: Interactions, workers: Workers, shown: bool | None, checkpoint: Path | None = None
) -> tuple[Scorer[Any], list[Round]]:
    with progress_bar(shown) as progress, serial_torch(), serial_blas():
        fit = paper.fit if settings.architecture == "paper" else hybrid.fit
        return fit(settings, data, Run(workers, progress, checkpoint))


def continued(old: State, news: News, epochs: int | None, shown: bool | None) -> State:
    """`old` is left as it is."""
    started, data = time.perf_counter(), extended(old, news)
    former = {
        "user": former_columns(old.users.encoder, data.schema.user_encoder),
        "item": former_columns(old.items.encoder, data.schema.item_encoder),
    }
    interactions = interactions_in(data)
    interactions.clock.is_timed = old.scorer.interactions.clock.is_timed  # which has shaped the networks
    with progress_bar(shown) as progress, serial_torch(), serial_blas():
        run = Run(old.scorer.workers, progress)
        fit_partial: Any = paper.fit_partial if old.settings.architecture == "paper" else hybrid.fit_partial
        scorer, rounds = fit_partial(old.scorer, interactions, former, epochs, run)
    state = State.of(data, scorer, TrainingRecord(rounds, time.perf_counter() - started))
    state.bookmark = old.bookmark
    return state


def interactions_in(data: Dataset) -> Interactions:
    users = balanced(data.user_rows.matrix, data.schema.user_encoder)
    items = balanced(data.item_rows.matrix, data.schema.item_encoder)
    return Interactions.of(data.schema, data.events, data.guest_events, users, items, feedback=data.feedback)
