"""An experiment's answers as figures with their intervals."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nvhcf.evaluation.experiment import Experiment, mean_by_user
from nvhcf.evaluation.scenarios import SCENARIOS
from nvhcf.metrics.intervals import Interval, bootstrap_columns
from nvhcf.metrics.ranking import TITLES

FEWEST_USERS = 30  # under this a bootstrap interval is too narrow to be believed
MODEL = "nvhcf"
WITHOUT_FEATURES = "nvhcf without features"

_BANDS = {"0": (0, 0), "1 to 4": (1, 4), "5 to 19": (5, 19), "20 to 99": (20, 99), "100 or more": (100, np.inf)}


@dataclass(frozen=True, repr=False)
class Figures:
    """The first recommender is the subject, which each of the others is compared with."""

    exam: Experiment
    answers: Mapping[str, pl.DataFrame]  # the lists; with sampled negatives, the rank of each test pair

    @property
    def subject(self) -> str:
        return next(iter(self.answers))

    @cached_property
    def per_user(self) -> dict[str, pl.DataFrame]:
        """For each recommender, a row for each scored user, in the order of their ids."""
        return {name: mean_by_user(per_list) for name, per_list in self._per_list.items()}

    @cached_property
    def scores(self) -> pl.DataFrame:
        """recommender, metric, mean, low and high. Coverage is no mean over users, and has no interval."""
        columns = {(name, column.name): column for name, own in self.per_user.items() for column in own.drop("user_id")}
        scores = self._intervals(columns)
        if self.exam.plan.negatives:
            return scores
        coverage = [
            (name, "coverage", self.exam.offered.is_in(lists["item_id"].implode()).mean(), None, None)
            for name, lists in self.answers.items()
        ]
        return pl.concat([scores, _frame(coverage)])

    @cached_property
    def differences(self) -> pl.DataFrame:
        """The subject's lead over each other recommender, user by user: recommender, metric, mean, low and high."""
        ours = self.per_user[self.subject]
        leads = {
            (name, metric): ours[metric] - theirs[metric]
            for name, theirs in self.per_user.items()
            for metric in TITLES
            if name != self.subject
        }
        return self._intervals(leads)

    @cached_property
    def scenarios(self) -> pl.DataFrame:
        """NDCG and HR in each scenario, with the subject's lead in NDCG."""
        parts = []
        for scenario in sorted(self.exam.lists["scenario"].unique(), key=_scenario_order):
            lists = self.exam.lists.filter(scenario=scenario)
            per_user = {
                name: mean_by_user(per_list.join(lists, on=self.exam.keys, how="semi", maintain_order="left"))
                for name, per_list in self._per_list.items()
            }
            about = {"scenario": scenario, "users": lists["user_id"].n_unique(), "lists": len(lists)}
            parts.append(self._group(about, per_user, ("ndcg", "hr")))
        return pl.concat(parts)

    @cached_property
    def breakdown(self) -> pl.DataFrame:
        """NDCG on the test pairs whose user, or item, has so many likes in training, with the subject's lead."""
        parts = []
        for side in ("user", "item"):
            known = self.exam.training.likes.group_by(f"{side}_id").len("likes")
            truth = self.exam.truth.join(known, on=f"{side}_id", how="left")
            for band, limits in _BANDS.items():
                own = truth.filter(pl.col("likes").fill_null(0).is_between(*limits)).drop("likes")
                if len(own):
                    per_user = {name: mean_by_user(self.exam.score(lists, own)) for name, lists in self.answers.items()}
                    about = {"side": side, "likes": band, "users": own["user_id"].n_unique(), "pairs": len(own)}
                    parts.append(self._group(about, per_user, ("ndcg",)))
        return pl.concat(parts)

    @property
    def table(self) -> pl.DataFrame:
        """The means, a row for each recommender."""
        return self.scores.pivot("metric", index="recommender", values="mean")

    @property
    def loses_to(self) -> list[str]:
        """The recommenders whose NDCG is higher than the subject's, beyond chance."""
        return self._believable_leads.filter(pl.col("high") < 0)["recommender"].to_list()

    @property
    def wins(self) -> bool:
        """Whether the subject's NDCG is higher than every other, beyond chance."""
        return len(self._believable_leads.filter(pl.col("low") > 0)) == len(self.answers) - 1

    @property
    def _believable_leads(self) -> pl.DataFrame:
        leads = self.differences.filter(metric="ndcg")
        return leads if len(self.exam.users) >= FEWEST_USERS else leads.clear()

    @cached_property
    def _per_list(self) -> dict[str, pl.DataFrame]:
        per_list = {name: self.exam.score(answers) for name, answers in self.answers.items()}
        if self.exam.plan.negatives:
            return per_list
        return {
            name: own.join(self._novelty(self.answers[name]), on=self.exam.keys, how="left", maintain_order="left")
            for name, own in per_list.items()
        }

    def _novelty(self, lists: pl.DataFrame) -> pl.DataFrame:
        """Each list's mean surprise in bits: -log2 of the share of users who like an item, smoothed by one."""
        users = len(self.exam.training.dataset.users)
        bits = ((users + 1) / (pl.col("likes").fill_null(0) + 1)).log(2)
        counted = lists.join(self._item_likes, on="item_id", how="left", maintain_order="left")
        return counted.group_by(self.exam.keys).agg(novelty=bits.mean())

    @cached_property
    def _item_likes(self) -> pl.DataFrame:
        return self.exam.training.likes.group_by("item_id").len("likes")

    def _group(
        self, about: Mapping[str, Any], per_user: Mapping[str, pl.DataFrame], metrics: tuple[str, ...]
    ) -> pl.DataFrame:
        """The figures of a part of the test, after the columns that say which."""
        ours = per_user[self.subject]["ndcg"]
        columns = {(name, metric): own[metric] for metric in metrics for name, own in per_user.items()}
        columns |= {(name, "lead"): ours - own["ndcg"] for name, own in per_user.items() if name != self.subject}
        return self._intervals(columns).select(*(pl.lit(value).alias(name) for name, value in about.items()), pl.all())

    def _intervals(self, columns: Mapping[tuple[str, str], pl.Series]) -> pl.DataFrame:
        values = np.column_stack([column.to_numpy() for column in columns.values()])
        intervals = bootstrap_columns(values, self.exam.settings.seed)
        return _frame([(*key, *interval) for key, interval in zip(columns, intervals, strict=True)])


def _scenario_order(scenario: str) -> tuple[int, str]:
    return SCENARIOS.index(scenario) if scenario in SCENARIOS else 0, scenario


def _frame(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    schema = {"recommender": pl.String, "metric": pl.String, **dict.fromkeys(Interval._fields, pl.Float64)}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)
