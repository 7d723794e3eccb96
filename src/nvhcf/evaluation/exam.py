"""One split made ready for recommenders: what they may learn from, and the answers that they are marked against."""

from functools import cached_property
from typing import Any

import polars as pl

from nvhcf.data.files.tables import Table, blaming
from nvhcf.data.ids import IdMap
from nvhcf.errors import InputError
from nvhcf.evaluation.course import Course, pairs_in, quietly
from nvhcf.evaluation.lists import read_lists, score_ranked, spelt_as
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.protocol import Recommender
from nvhcf.evaluation.sampled import sampled_ranks, score_ranks, with_negatives
from nvhcf.evaluation.splits import PAIR, Split
from nvhcf.evaluation.tidy import Tidy
from nvhcf.runtime.recommender import NVHCF


class NothingToTestError(InputError):
    """The split leaves nothing to learn from, or nothing to find."""


class Exam:
    """The test part is judged by the rules that were fitted on the training part."""

    def __init__(self, data: Tidy, plan: Plan) -> None:
        self.plan = plan.settled(data.tables.events)
        self.split: Split = self.plan.apply(data.tables, data.settings.seed, data.settings.day_first)
        self._all_events, train, test = data.tables.events, self.split.train.events, self.split.test
        if test.is_empty() or train.is_empty():
            lacking = "test" if test.is_empty() else "train"
            raise self._nothing(f"no event to {lacking} on", "Use more events, or another split.")
        training = data.part(self.split.train)
        self.settings, self._course = training.settings, Course(training)
        self.dataset, self.seen = self._course.dataset, self._course.seen
        self.likes = self.seen.filter("liked").drop("liked")
        self.tested = self._judged(test)
        self.truth = self.tested.filter(pl.col("liked") & (self.plan.repeats | ~pl.col("seen"))).select(PAIR)
        if self.truth.is_empty():
            raise self._nothing("no like of a new item to test on", "Use another split, or count repeats (--repeats).")
        self.users = self.truth["user_id"].unique().sort()

    def teach(self, model: Recommender, *, features: bool = True) -> None:
        self._course.teach(model, features=features)
        if isinstance(model, NVHCF) and not features and self.split.among is not None:
            model.update(item_features=self.split.among.to_frame())

    def ask(self, model: Recommender, **options: Any) -> pl.DataFrame:
        """Its answers: lists or, with sampled negatives, the rank of each test pair."""
        if self.plan.negatives:
            return self._sampled.select(PAIR).with_columns(rank=sampled_ranks(model, self._sampled, self.settings.seed))
        if self.plan.repeats and isinstance(model, NVHCF):
            options["buy_again"] = True
        among, filter_seen = self.split.among, not self.plan.repeats
        with quietly():
            lists = model.recommend(self.users, self.plan.k, items=among, filter_seen=filter_seen, **options)
        return self.accept(lists) if len(lists) else self.truth.clear().with_columns(rank=pl.Series(dtype=pl.Int64))

    def accept(self, table: Table) -> pl.DataFrame:
        """Anyone's lists as answers. Items that cannot be hits by the exam's rules give up their places."""
        lists = spelt_as(read_lists(table, self.settings, self.settings.seed), self.users, self._catalogue)
        lists = _flagged(lists.drop_nulls("user_id"), self.seen)
        barred = pl.col("seen") & (not self.plan.repeats)
        if self.split.among is not None:
            barred |= ~pl.col("item_id").is_in(self.split.among.implode()).fill_null(False)
        lists = lists.with_columns(pl.col("rank") - barred.cum_sum().over("user_id"))
        return lists.filter(~barred, pl.col("rank") <= self.plan.k).drop("seen")

    def mark(self, answers: pl.DataFrame, truth: pl.DataFrame | None = None) -> pl.DataFrame:
        """The metrics of each user, against all the truth or a part of it."""
        truth = self.truth if truth is None else truth
        if not self.plan.negatives:
            return score_ranked(answers, truth, self.plan.k)
        own = answers.join(truth, on=PAIR, how="semi", maintain_order="left")
        marks = score_ranks(own["rank"].to_numpy(), self.plan.k)
        return marks.group_by(own["user_id"]).mean().sort("user_id")

    def ndcg(self, model: Recommender) -> pl.Series:
        """Of each user, once the model has been taught."""
        self.teach(model)
        return self.mark(self.ask(model))["ndcg"]

    @cached_property
    def offered(self) -> pl.Series:
        """The items that a recommender can know of."""
        return self._course.widened.items.series if self.split.among is None else self.split.among

    @cached_property
    def _catalogue(self) -> pl.Series:
        return pl.concat([self._course.widened.items.series, self.tested["item_id"]]).unique()

    def counts(self) -> dict[str, int]:
        """Where every event went."""
        train, test, tested = len(self.split.train.events), len(self.split.test), self.tested
        return {
            "training_events": train,
            "test_events": test,
            "undated_events": len(self._all_events) - train - test,
            "test_pairs": len(tested),
            "not_liked_pairs": len(tested.filter(~pl.col("liked"))),
            "repeat_pairs": len(tested.filter("liked")) - len(self.truth),
            "scored_pairs": len(self.truth),
            "unlisted_item_pairs": len(self.truth.filter(~pl.col("item_id").is_in(self.offered.implode()))),
            "scored_users": len(self.users),
            "new_users": int((self.dataset.users.lookup(self.users) < 0).sum()),
            "unscored_users": tested["user_id"].n_unique() - len(self.users),
        }

    def _judged(self, test: pl.DataFrame) -> pl.DataFrame:
        """Each test pair: whether its test events come to a like, and whether training has seen it."""
        users, items = (IdMap(test[key].unique().sort()) for key in PAIR)
        with blaming("The test part"):
            log = self.dataset.schema.read_events(test.drop("real_user_id", "real_item_id", strict=False))
        events = log.indexed(users.lookup(test["user_id"]), items.lookup(test["item_id"]))
        feedback = self.dataset.schema.feedback(events, len(users), len(items))
        return _flagged(pairs_in(feedback, users, items), self.seen)

    @cached_property
    def _sampled(self) -> pl.DataFrame:
        rows = self.split.test.select(*PAIR, pl.col("^real_(user|item)_id$")).unique(PAIR)
        rows = self.truth.join(rows, on=PAIR, maintain_order="left")
        return with_negatives(rows, self._all_events, self.plan.negatives or 0, self.settings.seed, self.split.among)

    def _nothing(self, what: str, fix: str) -> NothingToTestError:
        return NothingToTestError(f"The split {self.plan.split!r} leaves {what}. {fix}")


def _flagged(pairs: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
    """With a column that says which of them are among `seen`."""
    joined = pairs.join(seen.select(*PAIR, seen=pl.lit(True)), on=PAIR, how="left", maintain_order="left")
    return joined.with_columns(pl.col("seen").fill_null(False))
