"""The model beside its rivals, on a caller's own log."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl

from nvhcf.baselines import ItemKNN, Popularity, RecentPopularity
from nvhcf.data.files.tables import Table
from nvhcf.errors import InputError
from nvhcf.evaluation.experiment import Experiment
from nvhcf.evaluation.figures import MODEL, WITHOUT_FEATURES
from nvhcf.evaluation.holdout import HoldOut
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.replay import Replay
from nvhcf.evaluation.results import Evaluation
from nvhcf.evaluation.rivals import RIVALS, Ranker, settings_table
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings


def evaluate(
    interactions: Table,
    user_features: Table = None,
    item_features: Table = None,
    *,
    settings: Settings | None = None,
    others: Mapping[str, Recommender | Table] | None = None,
    model: bool = True,
    threads: int | None = None,
    progress: Callable[[str], None] | None = None,
    **plan: Any,
) -> Evaluation:
    """Train on a part of the log, test on the rest, and compare the model with simple rivals.

    A log with times is replayed, unless one of `others` could not follow the replay as the model does.

    Args:
        settings: How to read the tables, and the model to train. Its seed also draws the split.
        others: More rivals by name: recommenders to fit, or tables of finished lists.
        model: False leaves NVHCF out, and the first of `others` is compared with the rest.
        progress: Is told of each step.
        plan: The fields of `Plan`: split, test_share, since, k, negatives and repeats.
    """
    others = dict(others or {})
    can_replay = all(isinstance(other, NVHCF) for other in others.values())
    tables = interactions, user_features, item_features
    progress = progress or (lambda line: None)
    return compare(tables, settings or Settings(), Plan.of(plan), others, model, can_replay, threads, progress)


def compare(
    tables: Sequence[Table],
    settings: Settings,
    plan: Plan,
    others: dict[str, Any],
    model: bool,
    can_replay: bool,
    threads: int | None,
    progress: Callable[[str], None],
) -> Evaluation:
    """`evaluate`, told whether a replay may be the default."""
    started = datetime.now(UTC)
    if not (model or others):
        raise InputError("Without the model there is nothing to evaluate. Give others (--lists).")
    data = Tidy.read(tables[0], tables[1], tables[2], settings)
    progress(data.report.summary())
    experiment = make_experiment(data, plan.resolve(data.tables.events, can_replay=can_replay))

    ours = _models(experiment, threads) if model else {}
    baselines = _baselines(experiment, threads) if isinstance(experiment, HoldOut) else {}
    rivals = _replay_rivals(experiment) if isinstance(experiment, Replay) else []
    if taken := others.keys() & {*ours, *baselines, *rivals}:
        raise InputError(f"The name {min(taken)!r} is taken by a built-in recommender. Choose another.")
    recommenders = ours | others | baselines
    run = _Run(experiment, progress)
    # Tables first, so that a mistake in one is reported before any training.
    for name, recommender in sorted(recommenders.items(), key=lambda entry: hasattr(entry[1], "recommend")):
        run.add(name, recommender)
    if isinstance(experiment, Replay):
        run.add_rivals(experiment, rivals, threads)
    answers = {name: run.answers[name] for name in [*recommenders, *rivals]}
    return Evaluation(experiment, answers, run.models, run.seconds, run.rival_settings, started)


def make_experiment(data: Tidy, plan: Plan) -> Experiment:
    return Replay(data, plan) if plan.resolve(data.tables.events).split == "replay" else HoldOut(data, plan)


@dataclass
class _Run:
    """Collects each recommender's answers."""

    experiment: Experiment
    progress: Callable[[str], None]
    answers: dict[str, pl.DataFrame] = field(default_factory=dict)
    models: dict[str, Recommender] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    rival_settings: pl.DataFrame = field(default_factory=lambda: settings_table({}))

    def add(self, name: str, recommender: Any) -> None:
        if not hasattr(recommender, "recommend"):
            self.answers[name] = _accept_lists(self.experiment, name, recommender)
            return
        start = time.perf_counter()
        self.answers[name] = self.experiment.run(recommender, features=name != WITHOUT_FEATURES)
        self.models[name] = recommender
        self.seconds[name] = time.perf_counter() - start
        self.progress(f"Trained and asked {name} in {self.seconds[name]:.1f} s.")

    def add_rivals(self, replay: Replay, names: list[str], threads: int | None) -> None:
        """They share their counts, and so their time."""
        start = time.perf_counter()
        ranker = Ranker(replay.log, replay.plan.k, threads)
        choices = ranker.choose(names, replay.validation_slices)
        lists, self.rival_settings = ranker.answer(names, replay.slices, choices)
        self.answers |= {name: replay.stack(lists[name]) for name in names}
        seconds = time.perf_counter() - start
        self.seconds |= dict.fromkeys(names, seconds / len(names))
        self.progress(f"Tuned and asked {len(names)} simple rivals in {seconds:.1f} s.")


def _models(experiment: Experiment, threads: int | None) -> dict[str, Any]:
    schema = experiment.training.dataset.schema
    names = [MODEL, WITHOUT_FEATURES] if schema.user_encoder.width or schema.item_encoder.width else [MODEL]
    return {name: NVHCF(experiment.settings, threads=threads) for name in names}


def _replay_rivals(replay: Replay) -> list[str]:
    applies = {"own history": replay.plan.repeats, "bought together": "basket" in replay.lists["scenario"]}
    return [name for name in RIVALS if applies.get(name, True)]


def _baselines(holdout: HoldOut, threads: int | None) -> dict[str, Any]:
    kinds = {"popularity": Popularity, "recent popularity": RecentPopularity, "ItemKNN": ItemKNN}
    if "timestamp" not in holdout.split.train.events.columns:
        del kinds["recent popularity"]
    rivals: dict[str, Any] = {name: kind(seed=holdout.settings.seed, threads=threads) for name, kind in kinds.items()}
    if holdout.plan.repeats and not holdout.plan.negatives and holdout.split.among is None:
        rivals["own history"] = _own_history(holdout)
    return rivals


def _own_history(holdout: HoldOut) -> pl.DataFrame:
    """Where people buy again, the list to beat: what they had most often, and then the most liked items."""
    likes = holdout.training.likes
    users = holdout.users.to_frame()
    popularity = likes.group_by("item_id").len("likes").sort("likes", "item_id", descending=True)
    filling = users.join(popularity.head(holdout.plan.k).select("item_id"), how="cross")
    times = holdout.split.train.events.join(likes, on=PAIR, how="semi").group_by(PAIR).len("times")
    pairs = times.join(users, on="user_id").join(filling, on=PAIR, how="full", coalesce=True)
    score = pl.col("times").fill_null(0) + pl.col("likes") / (len(likes) + 1)
    return pairs.join(popularity, on="item_id").select(*PAIR, score=score)


def _accept_lists(experiment: Experiment, name: str, lists: Table) -> pl.DataFrame:
    if not isinstance(experiment, HoldOut):
        raise InputError(f"{name}: Finished lists cannot follow a replay. Leave out split (--split), or use 'time'.")
    if experiment.plan.negatives:
        raise InputError(f"{name}: Finished lists cannot rank sampled negatives. Leave out negatives (--negatives).")
    answers = experiment.accept(lists)
    if not answers["item_id"].count():
        raise InputError(
            f"{name}: No list offers a test user an item that could be a hit. Check how the ids are spelt."
        )
    return answers
