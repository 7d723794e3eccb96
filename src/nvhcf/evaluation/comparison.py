"""The model beside its rivals, on one split of a caller's own log."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from nvhcf.baselines import ItemKNN, Popularity, RecentPopularity
from nvhcf.data.files.tables import Table
from nvhcf.errors import InputError
from nvhcf.evaluation.exam import Exam
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.protocol import Recommender
from nvhcf.evaluation.results import Evaluation
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.tidy import Tidy
from nvhcf.runtime.recommender import NVHCF
from nvhcf.settings import Settings

MODEL, WITHOUT_FEATURES, HISTORY = "nvhcf", "nvhcf without features", "own history"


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
    """Hold events out, train on the rest, and compare the model with simple rivals.

    Args:
        settings: How to read the tables, and the model to train. Its seed also draws the split.
        others: More rivals by name: recommenders to fit, or tables of finished lists.
        model: False leaves NVHCF out, and the first of `others` is compared with the rest.
        progress: Is told of each step.
        plan: The fields of `Plan`: split, test_share, since, k, negatives and repeats.
    """
    chosen, others, progress = Plan.of(plan), dict(others or {}), progress or (lambda line: None)
    if not (model or others):
        raise InputError("Without the model there is nothing to evaluate. Give others (--lists).")
    data = Tidy.read(interactions, user_features, item_features, settings or Settings())
    progress(data.report.summary())
    exam = Exam(data, chosen)
    ours, rivals = _models(exam, threads) if model else {}, _rivals(exam, threads)
    if taken := others.keys() & {*ours, *rivals}:
        raise InputError(f"The name {min(taken)!r} is taken by a built-in recommender. Choose another.")
    entrants = ours | others | rivals
    # Tables first, so that a mistake in one is reported before any training.
    answers = {name: _handed_in(exam, name, each) for name, each in entrants.items() if not hasattr(each, "recommend")}
    models, seconds = {name: each for name, each in entrants.items() if name not in answers}, {}
    for name, recommender in models.items():
        started = time.perf_counter()
        exam.teach(recommender, features=name != WITHOUT_FEATURES)
        answers[name] = exam.ask(recommender)
        seconds[name] = time.perf_counter() - started
        progress(f"Trained and asked {name} in {seconds[name]:.1f} s.")
    return Evaluation(exam, {name: answers[name] for name in entrants}, models, seconds, data.report)


def _models(exam: Exam, threads: int | None) -> dict[str, Any]:
    has_features = exam.dataset.schema.user_encoder.width or exam.dataset.schema.item_encoder.width
    names = [MODEL, WITHOUT_FEATURES] if has_features else [MODEL]
    return {name: NVHCF(exam.settings, threads=threads) for name in names}


def _rivals(exam: Exam, threads: int | None) -> dict[str, Any]:
    kinds = {"popularity": Popularity, "recent popularity": RecentPopularity, "ItemKNN": ItemKNN}
    if "timestamp" not in exam.split.train.events.columns:
        del kinds["recent popularity"]
    rivals: dict[str, Any] = {name: kind(seed=exam.settings.seed, threads=threads) for name, kind in kinds.items()}
    if exam.plan.repeats and not exam.plan.negatives and exam.split.among is None:
        rivals[HISTORY] = _own_history(exam)
    return rivals


def _own_history(exam: Exam) -> pl.DataFrame:
    """Where people buy again, the list to beat: what they had most often, and then the most liked items."""
    fans = exam.likes.group_by("item_id").len("fans").sort("fans", "item_id", descending=True)
    filling = exam.users.to_frame().join(fans.head(exam.plan.k).select("item_id"), how="cross")
    times = exam.split.train.events.join(exam.likes, on=PAIR, how="semi").group_by(PAIR).len("times")
    pairs = times.join(exam.users.to_frame(), on="user_id").join(filling, on=PAIR, how="full", coalesce=True)
    score = pl.col("times").fill_null(0) + pl.col("fans") / (len(exam.likes) + 1)
    return pairs.join(fans, on="item_id").select(*PAIR, score=score)


def _handed_in(exam: Exam, name: str, lists: Table) -> pl.DataFrame:
    if exam.plan.negatives:
        raise InputError(f"{name}: Finished lists cannot rank sampled negatives. Leave out negatives (--negatives).")
    answers = exam.accept(lists)
    if not answers["item_id"].count():
        raise InputError(
            f"{name}: No list offers a test user an item that could be a hit. Check how the ids are spelt."
        )
    return answers
