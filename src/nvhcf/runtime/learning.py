"""From data to the state of a trained model. Only this needs PyTorch's optimisers, so it is imported late."""

import time
from os import PathLike
from pathlib import Path

from nvhcf.data.dataset import Dataset
from nvhcf.models.continuing import continue_scorer
from nvhcf.models.fitting import fit_scorer
from nvhcf.models.interactions import AtFit, Interactions, Likes
from nvhcf.models.training.loop import Run
from nvhcf.models.training.record import TrainingRecord
from nvhcf.runtime.extending import extended
from nvhcf.runtime.members import balanced
from nvhcf.runtime.progress import progress_bar
from nvhcf.runtime.state import News, State
from nvhcf.runtime.vocabulary import former_columns
from nvhcf.settings import Settings
from nvhcf.team import ALONE, Team
from nvhcf.workers import Workers


def fitted(
    settings: Settings,
    data: Dataset,
    workers: Workers,
    shown: bool | None,
    checkpoint: str | PathLike[str] | None,
    team: Team | None = None,
) -> State:
    """Under a team, `data` and the result are this rank's share."""
    started, likes, team = time.perf_counter(), Likes.of(data.feedback), team or Team(workers.device)
    with progress_bar(shown) as progress:
        run = Run(workers, progress, team, Path(checkpoint) if checkpoint else None)
        scorer, rounds = fit_scorer(settings, interactions_in(data, likes, team), likes, run)
    return State.of(settings, data, scorer, TrainingRecord(rounds, time.perf_counter() - started))


def continued(old: State, news: News, epochs: int | None, shown: bool | None) -> State:
    """`old` is left as it is."""
    started, data = time.perf_counter(), extended(old, news)
    former = {
        "user": former_columns(old.users.encoder, data.schema.user_encoder),
        "item": former_columns(old.items.encoder, data.schema.item_encoder),
    }
    with progress_bar(shown) as progress:
        interactions = interactions_in(data, Likes.of(data.feedback))
        scorer, rounds = continue_scorer(old.scorer, interactions, former, epochs, progress)
    state = State.of(old.settings, data, scorer, TrainingRecord(rounds, time.perf_counter() - started))
    state.bookmark = old.bookmark
    return state


def interactions_in(data: Dataset, likes: Likes, team: Team = ALONE) -> Interactions:
    users = balanced(data.user_rows.matrix, data.schema.user_encoder)
    items = balanced(data.item_rows.matrix, data.schema.item_encoder)
    return Interactions(likes, users, items, AtFit.of(likes, data.feedback.item, team))
