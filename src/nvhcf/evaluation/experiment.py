"""What every kind of test has: data to train on, lists to ask for, and the truth to score them against."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import polars as pl

from nvhcf.errors import InputError
from nvhcf.evaluation.lists import score_ranked
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.splits import PAIR, Split
from nvhcf.evaluation.tidy import Tidy
from nvhcf.evaluation.training_data import TrainingData


class NothingToTestError(InputError):
    """The split leaves nothing to learn from, or nothing to find."""


class Experiment(ABC):
    """The test part is labelled by the rules that were fitted on the training part."""

    keys: ClassVar[list[str]]  # the columns that name one list

    def __init__(self, data: Tidy, plan: Plan) -> None:
        self.data = data
        self.plan = plan.resolve(data.tables.events)
        self.split: Split = self.plan.apply(data.tables, data.settings.seed, data.settings.day_first)
        if self.split.test.is_empty() or self.split.train.events.is_empty():
            lacking = "test" if self.split.test.is_empty() else "train"
            raise self._nothing(f"no event to {lacking} on", "Use more events, or another split.")
        part = data.part(self.split.train)
        self.settings = part.settings
        self.training = TrainingData(part)
        self.truth = self._find_truth()  # the keys of a list, and an item that is a hit in it
        if self.truth.is_empty():
            raise self._nothing("no like of a new item to test on", "Use another split, or count repeats (--repeats).")
        self.users = self.truth["user_id"].unique().sort()

    @abstractmethod
    def _find_truth(self) -> pl.DataFrame: ...

    @abstractmethod
    def fit(self, model: Recommender, *, features: bool = True) -> None:
        """Train a model on the training part."""

    @abstractmethod
    def predict(self, model: Recommender, *, features: bool = True, foreign: bool = False) -> pl.DataFrame:
        """A trained model's answers. A `foreign` one knows another log: it is told what this one's users have seen."""

    @property
    @abstractmethod
    def lists(self) -> pl.DataFrame:
        """The keys and the scenario of each list that is asked for."""

    @property
    @abstractmethod
    def offered(self) -> pl.Series:
        """The items that a recommender can know of."""

    @abstractmethod
    def history(self, list_keys: pl.DataFrame) -> pl.DataFrame:
        """The events of a user that the recommenders knew when one list was asked for."""

    @abstractmethod
    def _unlisted(self) -> pl.DataFrame:
        """The truth whose item no recommender could know of."""

    def score(self, answers: pl.DataFrame, truth: pl.DataFrame | None = None) -> pl.DataFrame:
        """The metrics of each list, against all the truth or a part of it."""
        return score_ranked(answers, self.truth if truth is None else truth, self.plan.k, self.keys)

    def ndcg(self, answers: pl.DataFrame) -> pl.Series:
        """Of each of `users`."""
        return mean_by_user(self.score(answers))["ndcg"]

    def run(self, model: Recommender, *, features: bool = True) -> pl.DataFrame:
        self.fit(model, features=features)
        return self.predict(model, features=features)

    @cached_property
    def test_pairs(self) -> pl.DataFrame:
        """Each with whether it is `liked`, and whether training has `seen` it."""
        return flag_seen(self.training.label(self.split.test), self.training.seen)

    def counts(self) -> dict[str, int]:
        """Where every event went."""
        training_events = len(self.split.train.events)
        test_events = len(self.split.test)
        pairs = self.test_pairs
        return {
            "training_events": training_events,
            "test_events": test_events,
            "undated_events": len(self.data.tables.events) - training_events - test_events,
            "test_pairs": len(pairs),
            "not_liked_pairs": len(pairs.filter(~pl.col("liked"))),
            "repeat_pairs": 0 if self.plan.repeats else len(pairs.filter("liked", "seen")),
            "scored_pairs": self.truth.select(PAIR).n_unique(),
            "unlisted_item_pairs": len(self._unlisted().unique(PAIR)),
            "scored_users": len(self.users),
            "new_users": int((self.training.dataset.users.lookup(self.users) < 0).sum()),
            "unscored_users": pairs["user_id"].n_unique() - len(self.users),
        }

    def _nothing(self, what: str, fix: str) -> NothingToTestError:
        return NothingToTestError(f"The split {self.plan.split!r} leaves {what}. {fix}")


def mean_by_user(per_list: pl.DataFrame) -> pl.DataFrame:
    """A user's lists are not independent, so intervals resample users. In the order of their ids."""
    metrics = per_list.drop("scenario", "slice", strict=False).sort("user_id", maintain_order=True)
    return metrics.group_by("user_id", maintain_order=True).mean()


def flag_seen(pairs: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    """With a column that says which of them are among the distinct pairs of `seen`."""
    joined = pairs.join(seen.select(*PAIR, seen=pl.lit(True)), on=PAIR, how="left", maintain_order="left")
    return joined.with_columns(pl.col("seen").fill_null(False))


def close_ranks(lists: pl.DataFrame, barred: pl.Expr, k: int) -> pl.DataFrame:
    """The top k of ordered lists, once the `barred` items have given up their places."""
    lists = lists.with_columns(pl.col("rank") - barred.cum_sum().over("user_id"))
    return lists.filter(~barred, pl.col("rank") <= k)
