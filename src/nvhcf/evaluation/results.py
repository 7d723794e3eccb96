"""What an evaluation found: figures with their intervals, and the same in words."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nvhcf.data.files.layout import count
from nvhcf.data.report import DataReport
from nvhcf.evaluation.exam import Exam
from nvhcf.evaluation.protocol import Recommender
from nvhcf.evaluation.splits import PAIR
from nvhcf.metrics.intervals import Interval, bootstrap_columns
from nvhcf.metrics.ranking import TITLES

_BANDS = {"0": (0, 0), "1 to 4": (1, 4), "5 to 19": (5, 19), "20 to 99": (20, 99), "100 or more": (100, np.inf)}
_FEWEST_USERS = 30  # under this a bootstrap interval is too narrow to be believed
_HELD_OUT = {
    "time": "Held out every event from {since} on",
    "random": "Held out events at random",
    "latest": "Held out each user's latest like, or a random one where there are no times",
    "new-users": "Held out some users with all their events",
    "new-items": "Held out some items with all their events",
    "cold-users": "Held out events at random, and gave 30% of them a fresh user id",
    "cold-items": "Held out events at random, and gave 30% of them a fresh item id",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The first recommender is the subject, which each of the others is compared with."""

    exam: Exam
    answers: Mapping[str, pl.DataFrame]  # the lists; with sampled negatives, the rank of each test pair
    models: Mapping[str, Recommender]  # as fitted on the training part
    seconds: Mapping[str, float]
    data_report: DataReport

    @property
    def subject(self) -> str:
        return next(iter(self.answers))

    @cached_property
    def per_user(self) -> dict[str, pl.DataFrame]:
        """For each recommender, a row for each scored user, in the order of their ids."""
        marks = {name: self.exam.mark(answers) for name, answers in self.answers.items()}
        if self.exam.plan.negatives:
            return marks
        return {
            name: own.join(self._novelty(self.answers[name]), on="user_id", how="left", maintain_order="left")
            for name, own in marks.items()
        }

    @cached_property
    def scores(self) -> pl.DataFrame:
        """recommender, metric, mean, low and high. Coverage is no mean over users, and has no interval."""
        marks = {name: own.drop("user_id") for name, own in self.per_user.items()}
        columns = {(name, column.name): column for name, own in marks.items() for column in own}
        rows: list[tuple[Any, ...]] = self._intervals(columns)
        if not self.exam.plan.negatives:
            offered = self.exam.offered
            rows += [
                (name, "coverage", offered.is_in(lists["item_id"].implode()).mean(), None, None)
                for name, lists in self.answers.items()
            ]
        return _frame(rows)

    @cached_property
    def differences(self) -> pl.DataFrame:
        """The subject's lead over each other recommender, user by user: recommender, metric, mean, low and high."""
        ours, *_ = self.per_user.values()
        leads = {
            (name, metric): ours[metric] - theirs[metric]
            for name, theirs in self.per_user.items()
            for metric in TITLES
            if name != self.subject
        }
        return _frame(self._intervals(leads))

    @cached_property
    def breakdown(self) -> pl.DataFrame:
        """NDCG on the test pairs whose user, or item, has so many likes in training, with the subject's lead."""
        parts = []
        for side in ("user", "item"):
            known = self.exam.likes.group_by(f"{side}_id").len("likes")
            truth = self.exam.truth.join(known, on=f"{side}_id", how="left")
            for band, limits in _BANDS.items():
                if len(own := truth.filter(pl.col("likes").fill_null(0).is_between(*limits)).select(PAIR)):
                    parts.append(self._band(side, band, own))
        return pl.concat(parts)

    @property
    def table(self) -> pl.DataFrame:
        """The means, a row for each recommender."""
        return self.scores.pivot("metric", index="recommender", values="mean")

    @property
    def loses_to(self) -> list[str]:
        """The recommenders whose NDCG is higher than the subject's, beyond chance."""
        return self._leads.filter(pl.col("high") < 0)["recommender"].to_list()

    @property
    def wins(self) -> bool:
        """Whether the subject's NDCG is higher than every other, beyond chance."""
        return len(self._leads.filter(pl.col("low") > 0)) == len(self.answers) - 1

    def verdict(self) -> list[str]:
        """A headline, then a sentence for each comparison."""
        leads, metric = self._leads, f"NDCG@{self.exam.plan.k}"
        if leads.is_empty():
            return [f"No verdict: it takes {_FEWEST_USERS} test users, and there are {len(self.exam.users)}."]
        means = dict(self.table.select("recommender", "ndcg").iter_rows())
        if self.loses_to:
            headline = f"{self.subject} LOSES to {_and(self.loses_to)} on this data."
        elif behind := leads.filter(pl.col("mean") < 0)["recommender"].to_list():
            headline = f"{self.subject} scores below {_and(behind)} on this data, though within chance."
        elif level := leads.filter(pl.col("low") <= 0)["recommender"].to_list():
            headline = f"{self.subject} is not clearly better than {_and(level)} on this data."
        else:
            headline = f"{self.subject} beats every other recommender on this data."
        lines = [headline]
        for name, _, mean, low, high in leads.iter_rows():
            outcome = "Beats" if low > 0 else "Loses to" if high < 0 else "No clear difference from"
            share = f" ({mean / means[name]:+.0%})" if means[name] else ""
            lines.append(f"{outcome} {name}: {metric} {mean:+.4f}{share}, 95% interval {low:+.4f} to {high:+.4f}.")
        return lines

    def method(self) -> list[str]:
        """How the test was made, with everything that it left out."""
        plan, n = self.exam.plan, self.exam.counts()
        among = "all items" if self.exam.split.among is None else "the held-out items"
        lines = [
            f"{_HELD_OUT[plan.split or ''].format(since=self.exam.split.since)}: "
            f"{count(n['training_events'], 'event')} to train on, {n['test_events']:,} to test on.",
            f"Scored {count(n['scored_pairs'], 'liked pair')} of {count(n['scored_users'], 'user')}, "
            f"{n['new_users']:,} of them new. "
            + (f"Each pair was ranked among {plan.negatives} sampled items." if plan.negatives else f"Ranked {among}."),
        ]
        remarks = {
            "Rows left out for lack of a user or an item": self.data_report.rows_without_ids,
            "Events left out of both parts for lack of a time": n["undated_events"],
            "Test pairs left out as no like": n["not_liked_pairs"],
            "Test pairs left out because the user had the item in training (--repeats counts them)": n["repeat_pairs"],
            "Test users left with nothing to score": n["unscored_users"],
            "Scored pairs whose item is in neither training nor the item table": n["unlisted_item_pairs"],
            **{
                f"Users who score 0 because {name} has no list for them": users
                for name, users in self._unserved.items()
            },
        }
        return lines + [f"{remark}: {number:,}." for remark, number in remarks.items() if number]

    def to_json(self) -> str:
        exam = self.exam
        content = {
            "subject": self.subject,
            "loses_to": self.loses_to,
            "verdict": self.verdict(),
            "plan": asdict(exam.plan) | {"since": exam.split.since, "seed": exam.settings.seed},
            "counts": exam.counts() | {"rows_without_ids": self.data_report.rows_without_ids},
            "users_without_list": self._unserved,
            "seconds": self.seconds,
            **{name: getattr(self, name).to_dicts() for name in ("scores", "differences", "breakdown")},
        }
        return json.dumps(content, indent=2, default=str, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """One page that needs no other file."""
        from nvhcf.evaluation.report import render  # matplotlib is slow to import

        return render(self)

    def __repr__(self) -> str:
        return "\n".join([*self.verdict(), *self.method()])

    @property
    def _leads(self) -> pl.DataFrame:
        """The differences that a verdict may rest on."""
        return self.differences.filter(pl.lit(len(self.exam.users) >= _FEWEST_USERS), metric="ndcg")

    @cached_property
    def _unserved(self) -> dict[str, int]:
        return {name: len(self.exam.users) - own["user_id"].n_unique() for name, own in self.answers.items()}

    def _novelty(self, lists: pl.DataFrame) -> pl.DataFrame:
        """Each list's mean surprise in bits: -log2 of the share of users who like an item, smoothed by one."""
        fans, users = self.exam.likes.group_by("item_id").len("fans"), len(self.exam.dataset.users)
        bits = ((users + 1) / (pl.col("fans").fill_null(0) + 1)).log(2)
        return (
            lists.join(fans, on="item_id", how="left", maintain_order="left")
            .group_by("user_id")
            .agg(novelty=bits.mean())
        )

    def _band(self, side: str, band: str, truth: pl.DataFrame) -> pl.DataFrame:
        values = {name: self.exam.mark(answers, truth)["ndcg"] for name, answers in self.answers.items()}
        columns = {(name, "ndcg"): own for name, own in values.items()}
        columns |= {(name, "lead"): values[self.subject] - own for name, own in values.items() if name != self.subject}
        return _frame(self._intervals(columns)).select(
            pl.lit(side).alias("side"),
            pl.lit(band).alias("likes"),
            pl.lit(truth["user_id"].n_unique()).alias("users"),
            pl.lit(len(truth)).alias("pairs"),
            pl.all(),
        )

    def _intervals(self, columns: Mapping[tuple[str, str], pl.Series]) -> list[tuple[Any, ...]]:
        values = np.column_stack([column.to_numpy() for column in columns.values()])
        intervals = bootstrap_columns(values, self.exam.settings.seed)
        return [(*key, *interval) for key, interval in zip(columns, intervals, strict=True)]


def _frame(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    schema = {"recommender": pl.String, "metric": pl.String, **dict.fromkeys(Interval._fields, pl.Float64)}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _and(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
