"""A test that runs the end of a log as a live site would: in slices, each asked about and then learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import polars as pl

from nvhcf.data.files.frames import to_polars
from nvhcf.evaluation.experiment import Experiment, close_ranks, flag_seen
from nvhcf.evaluation.lists import read_lists, spelt_as
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.scenarios import Question, Questioner
from nvhcf.evaluation.splits import PAIR
from nvhcf.evaluation.training_data import TrainingData, ignoring_data_warnings, readable
from nvhcf.runtime.recommender import NVHCF

SLICES = 5
MOST_USERS = 2000  # of one scenario in one slice
_MOST_VALIDATION_USERS = 1000
_REPEAT_SHARE = 0.05  # of the likes, from which a log is taken to have repeats


@dataclass(frozen=True)
class Slice:
    start: datetime
    events: pl.DataFrame  # rows of `Replay.log`
    questions: list[Question]


class Replay(Experiment):
    keys: ClassVar[list[str]] = ["scenario", "slice", "user_id"]

    def _find_truth(self) -> pl.DataFrame:
        if self.plan.repeats is None:
            self.plan = replace(self.plan, repeats=has_repeats(self.log.head(len(self.split.train.events))))
        return self.stack([[question.truth for question in each.questions] for each in self.slices])

    @cached_property
    def log(self) -> pl.DataFrame:
        """The dated events in order, as scenarios read them. `row` is the place of each in this frame."""
        rows = self._rows.select(*PAIR, "timestamp", pl.col("^basket_id$"), "is_like").with_row_index("row")
        has_user = pl.col("user_id").is_not_null()
        of_users = rows.filter(has_user).with_columns(self.training.weigh(self._rows.filter(has_user)))
        of_guests = rows.filter(~has_user).with_columns(is_seen=True)
        return pl.concat([of_users, of_guests]).sort("row")

    @cached_property
    def slices(self) -> list[Slice]:
        return self._cut(len(self.split.train.events), len(self.log), MOST_USERS)

    @cached_property
    def validation_slices(self) -> list[Slice]:
        """As many events from the end of the training part, or its second half."""
        end = len(self.split.train.events)
        return self._cut(max(end - len(self.split.test), end // 2), end, _MOST_VALIDATION_USERS)

    def fit(self, model: Recommender, *, features: bool = True) -> None:
        self.training.fit(model, features=features)

    def predict(self, model: Recommender, *, features: bool = True, foreign: bool = False) -> pl.DataFrame:
        """An NVHCF is updated as the slices go by. Any other recommender is trained again before each."""
        answers = []
        with ignoring_data_warnings():
            for previous, current in zip([None, *self.slices], self.slices, strict=False):
                if isinstance(model, NVHCF):
                    self._advance(model, previous, current, features, foreign)
                elif previous is not None:
                    self._refit(model, current.start)
                answers.append([self._ask(model, question, foreign) for question in current.questions])
        return self.stack(answers)

    def stack(self, frames: Sequence[Sequence[pl.DataFrame]]) -> pl.DataFrame:
        """A frame for each question of each slice, as one with the keys of the lists."""
        keyed = [
            frame.select(pl.lit(question.scenario).alias("scenario"), pl.lit(number).alias("slice"), pl.all())
            for number, (each, own) in enumerate(zip(self.slices, frames, strict=True), 1)
            for question, frame in zip(each.questions, own, strict=True)
            if len(frame)
        ]
        if keyed:
            return pl.concat(keyed)
        return self.log.clear().select(*PAIR, scenario=pl.lit(""), slice=pl.lit(0), rank=pl.lit(0))

    @cached_property
    def lists(self) -> pl.DataFrame:
        return self.truth.select(self.keys).unique(maintain_order=True)

    @cached_property
    def offered(self) -> pl.Series:
        return self.log["item_id"].unique().sort()

    def arriving_rows(self, events: pl.DataFrame) -> list[pl.DataFrame | None]:
        """The feature rows of the users, and of the items, that first appear in the period of some events."""
        past = self.log.filter(pl.col("timestamp") < events["timestamp"].min()) if len(events) else self.log
        tables: list[pl.DataFrame | None] = []
        for key, table in zip(PAIR, self.split.train[1:], strict=True):
            arriving = events.select(key).unique().join(past, on=key, how="anti")
            rows = None if table is None else table.join(arriving, on=key, how="semi", maintain_order="left")
            tables.append(None if rows is None or rows.is_empty() else rows)
        return tables

    def history(self, list_keys: pl.DataFrame) -> pl.DataFrame:
        question = self.question(list_keys)
        events = pl.concat([question.past, question.history]).join(list_keys, on="user_id", how="semi")
        return self._rows[events["row"]]

    def question(self, list_keys: pl.DataFrame) -> Question:
        """The one that asked for a list."""
        questions = self.slices[int(list_keys["slice"].item()) - 1].questions
        return next(question for question in questions if question.scenario == list_keys["scenario"].item())

    def _unlisted(self) -> pl.DataFrame:
        first_events = self.log.group_by("item_id").agg(pl.col("timestamp").min())
        start = pl.lit(pl.Series([each.start for each in self.slices])).gather(pl.col("slice") - 1)
        unknown = self.truth.join(first_events, on="item_id").filter(pl.col("timestamp") >= start)
        items = self.split.train.items
        return unknown if items is None else unknown.join(items, on="item_id", how="anti")

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """The events of `log`, with all their columns."""
        return pl.concat([self.split.train.events, self.split.test]).sort("timestamp", *PAIR)

    def _cut(self, first: int, end: int, most_users: int) -> list[Slice]:
        """Rows of the log in slices of about equal size. One moment is never split."""
        times = self.log["timestamp"]
        starts = times.gather([first + (end - first) * n // SLICES for n in range(SLICES)])
        edges = sorted({*times.search_sorted(starts, "left"), end} - {0})
        slices = []
        for number, (start, stop) in enumerate(pairwise(edges)):
            events = self.log[start:stop]
            liked = self.training.label(self._rows[start:stop]).filter("liked")
            questioner = Questioner(self.log[:start], events, liked, most_users, self.settings.seed + number)
            slices.append(Slice(times[start], events, questioner.questions(bool(self.plan.repeats))))
        return slices

    def _advance(self, model: NVHCF, previous: Slice | None, current: Slice, features: bool, foreign: bool) -> None:
        """Tell it the events of the last slice, and the feature rows of those who first appear in this one."""
        if previous is not None:
            model.update(self._as_told(previous.events, foreign))
        rows = self.arriving_rows(current.events)
        if not features:
            rows = [None if table is None else table.select(key) for key, table in zip(PAIR, rows, strict=True)]
        model.update(None, *rows)

    def _refit(self, model: Recommender, start: datetime) -> None:
        past = self.split.train._replace(events=self._rows.filter(pl.col("timestamp") < start))
        TrainingData(self.data.part(past)).fit(model)

    def _ask(self, model: Recommender, question: Question, foreign: bool) -> pl.DataFrame:
        k = self.plan.k
        filter_seen = not question.repeats
        if isinstance(model, NVHCF):
            excluded = question.barred if foreign else question.current.select(PAIR)
            history = self._as_told(question.history, foreign)
            table = model.recommend(question.users, k, history=history, exclude=excluded, filter_seen=filter_seen)
            lists = to_polars(table)
        else:  # it cannot be told the history, so its lists must outlast what that rules out
            k += max(question.history.group_by("user_id").len()["len"], default=0)
            table = model.recommend(question.users, k, items=None, filter_seen=filter_seen)
            lists = read_lists(table, seed=self.settings.seed) if len(table) else pl.DataFrame()
        if lists.is_empty():
            return lists
        lists = spelt_as(lists, question.users, self.offered).drop_nulls("user_id")
        return close_ranks(flag_seen(lists, question.barred), pl.col("seen"), self.plan.k).drop("seen")

    def _as_told(self, events: pl.DataFrame, foreign: bool) -> pl.DataFrame | None:
        told = plain_likes(events.filter("is_like")) if foreign else readable(self._rows[events["row"]])
        return None if told.is_empty() else told


def plain_likes(likes: pl.DataFrame) -> pl.DataFrame:
    """In the columns that every model can read, whatever event types and ratings it was fitted with."""
    return likes.select(*PAIR, "timestamp", pl.col("^basket_id$")).drop_nulls("user_id")


def has_repeats(log: pl.DataFrame) -> bool:
    """Whether people come back to items. Lines of one moment count once."""
    occasions = log.filter("is_like").select(*PAIR, "timestamp").drop_nulls().unique()
    return len(occasions.unique(PAIR)) < (1 - _REPEAT_SHARE) * len(occasions)
