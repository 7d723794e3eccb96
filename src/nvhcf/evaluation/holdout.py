"""A test on a fixed hold-out: each user gets one list, and the recommenders learn nothing after training."""

from functools import cached_property
from typing import Any, ClassVar

import polars as pl

from nvhcf.data.files.tables import Table
from nvhcf.evaluation.experiment import Experiment, close_ranks, flag_seen
from nvhcf.evaluation.lists import read_lists, spelt_as
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.sampled import sampled_ranks, score_ranks, with_negatives
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.training_data import ignoring_data_warnings
from nvhcf.runtime.recommender import NVHCF


class HoldOut(Experiment):
    """Answers are lists or, with sampled negatives, the rank of each test pair."""

    keys: ClassVar[list[str]] = ["user_id"]

    def _find_truth(self) -> pl.DataFrame:
        likes = self.test_pairs.filter("liked")
        return (likes if self.plan.repeats else likes.filter(~pl.col("seen"))).select(PAIR)

    def fit(self, model: Recommender, *, features: bool = True) -> None:
        self.training.fit(model, features=features)
        if not isinstance(model, NVHCF):
            return
        if features:
            self.training.add_rows_without_events(model)
        elif self.split.among is not None:
            model.update(item_features=self.split.among.to_frame())

    def predict(self, model: Recommender, *, features: bool = True, foreign: bool = False) -> pl.DataFrame:
        if self.plan.negatives:
            ranks = sampled_ranks(model, self._sampled, self.settings.seed)
            return self._sampled.select(PAIR).with_columns(rank=ranks)
        options: dict[str, Any] = {"items": self.split.among, "filter_seen": not self.plan.repeats}
        if self.plan.repeats and isinstance(model, NVHCF):
            options["buy_again"] = True
        if foreign and not self.plan.repeats:
            options["exclude"] = self.training.seen
        with ignoring_data_warnings():
            lists = model.recommend(self.users, self.plan.k, **options)
        return self.accept(lists) if len(lists) else self.truth.clear().with_columns(rank=pl.Series(dtype=pl.Int64))

    def accept(self, table: Table) -> pl.DataFrame:
        """Anyone's lists as answers. Items that cannot be hits give up their places."""
        lists = spelt_as(read_lists(table, self.settings, self.settings.seed), self.users, self._catalogue)
        lists = flag_seen(lists.drop_nulls("user_id"), self.training.seen)
        barred = pl.col("seen") & (not self.plan.repeats)
        if self.split.among is not None:
            barred |= ~pl.col("item_id").is_in(self.split.among.implode()).fill_null(False)
        return close_ranks(lists, barred, self.plan.k).drop("seen")

    def score(self, answers: pl.DataFrame, truth: pl.DataFrame | None = None) -> pl.DataFrame:
        if not self.plan.negatives:
            return super().score(answers, truth)
        ranked = answers.join(self.truth if truth is None else truth, on=PAIR, how="semi", maintain_order="left")
        per_pair = score_ranks(ranked["rank"].to_numpy(), self.plan.k)
        return per_pair.group_by(ranked["user_id"]).mean().sort("user_id")

    @cached_property
    def lists(self) -> pl.DataFrame:
        is_known = pl.col("user_id").is_in(self.training.seen["user_id"].unique().implode())
        scenario = pl.when(is_known).then(pl.lit("known users")).otherwise(pl.lit("new users"))
        return self.users.to_frame().with_columns(scenario=scenario)

    @cached_property
    def offered(self) -> pl.Series:
        return self.training.widened.items.series if self.split.among is None else self.split.among

    def history(self, list_keys: pl.DataFrame) -> pl.DataFrame:
        return self.split.train.events.join(list_keys, on="user_id", how="semi")

    def _unlisted(self) -> pl.DataFrame:
        return self.truth.filter(~pl.col("item_id").is_in(self.offered.implode()))

    @cached_property
    def _catalogue(self) -> pl.Series:
        return pl.concat([self.training.widened.items.series, self.test_pairs["item_id"]]).unique()

    @cached_property
    def _sampled(self) -> pl.DataFrame:
        rows = self.split.test.select(*PAIR, pl.col("^real_(user|item)_id$")).unique(PAIR)
        rows = self.truth.join(rows, on=PAIR, maintain_order="left")
        touched = self.data.tables.events
        return with_negatives(rows, touched, self.plan.negatives or 0, self.settings.seed, self.split.among)
