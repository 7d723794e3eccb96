"""The lists that a live site would be asked for during one slice of a log, and what would be a hit in each.

A log here has user_id, item_id, timestamp, is_like, is_seen, and perhaps basket_id. An impression is not seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nvhcf.evaluation.splits import PAIR

SCENARIOS = ("discover", "return", "newcomer", "next", "basket")

_BASKET = ["user_id", "basket_id"]
_TIME = pl.col("timestamp")


@dataclass(frozen=True)
class Question:
    """One list each for some users, in one scenario."""

    scenario: str
    truth: pl.DataFrame  # pairs
    repeats: bool  # whether an item that the user has had may be offered
    past: pl.DataFrame  # the users' events before the slice
    history: pl.DataFrame  # their events in the slice, up to the moment of asking
    current: pl.DataFrame  # the part of `history` that is on the screen or in the basket

    @cached_property
    def users(self) -> pl.Series:
        return self.truth["user_id"].unique().sort()

    @cached_property
    def barred(self) -> pl.DataFrame:
        """The pairs that may not be offered."""
        events = self.current if self.repeats else pl.concat([self.past, self.history]).filter("is_seen")
        return events.select(PAIR).unique()


class Questioner:
    """Draws the questions of one slice. `liked` holds the pairs whose events in it come to a like."""

    def __init__(
        self, past: pl.DataFrame, events: pl.DataFrame, liked: pl.DataFrame, most_users: int, seed: int
    ) -> None:
        self._events = events.drop_nulls("user_id")
        self._past = past.join(self._events, on="user_id", how="semi")
        self._likes = self._events.filter("is_like").join(liked, on=PAIR, how="semi")
        self._most_users = most_users
        self._random = np.random.default_rng(seed)

    def questions(self, repeats: bool) -> list[Question]:
        return [question for question in self._all_questions(repeats) if len(question.truth)]

    def _all_questions(self, repeats: bool) -> Iterator[Question]:
        nothing = self._events.clear()
        regulars = self._past.filter("is_seen")
        of_regulars = self._likes.join(regulars, on="user_id", how="semi")
        yield self._question("discover", of_regulars, False, nothing, nothing)
        if repeats:
            yield self._question("return", of_regulars, True, nothing, nothing)
        of_newcomers = self._likes.join(regulars, on="user_id", how="anti")
        first_likes = of_newcomers.filter(_TIME.min().over("user_id") == _TIME)
        yield self._question("newcomer", first_likes, False, nothing, nothing)

        if "basket_id" in self._events.columns:
            shares_basket = pl.col("basket_id").is_not_null() & (pl.col("item_id").n_unique().over(_BASKET) > 1)
            yield self._next_item(self._likes.filter(~shares_basket), repeats)
            yield self._rest_of_basket(self._likes.filter(shares_basket), repeats)
        else:
            yield self._next_item(self._likes, repeats)

    def _next_item(self, likes: pl.DataFrame, repeats: bool) -> Question:
        """At one moment of each user, other than their first in the slice."""
        later_likes = likes.filter(_TIME.min().over("user_id") < _TIME)
        moments = self._one_each(later_likes.select("user_id", "timestamp"))
        history = self._events_before(moments)
        on_screen = history.filter("is_like").filter(_TIME.max().over("user_id") == _TIME)
        targets = likes.join(moments, on=["user_id", "timestamp"], how="semi")
        return self._question("next", targets, repeats, history, on_screen)

    def _rest_of_basket(self, likes: pl.DataFrame, repeats: bool) -> Question:
        """Of one basket of each user, given a random half of it."""
        lines = likes.join(self._one_each(likes.select(_BASKET)), on=_BASKET, how="semi")
        items = self._shuffled(lines.select(PAIR))
        is_given = pl.int_range(pl.len()).over("user_id") < pl.len().over("user_id") // 2
        given = lines.join(items.filter(is_given), on=PAIR, how="semi")
        earlier = self._events_before(lines.group_by("user_id").agg(_TIME.min()))
        return self._question("basket", lines, repeats, pl.concat([earlier, given]), given)

    def _question(
        self, scenario: str, targets: pl.DataFrame, repeats: bool, history: pl.DataFrame, current: pl.DataFrame
    ) -> Question:
        """For a sample of the users who have a target that may be offered to them."""
        everyone = Question(scenario, targets, repeats, self._past, history, current)
        truth = targets.select(PAIR).unique().join(everyone.barred, on=PAIR, how="anti").sort(PAIR)
        users = self._shuffled(truth.select("user_id")).head(self._most_users)

        def of_sample(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.join(users, on="user_id", how="semi", maintain_order="left")

        past = of_sample(self._past)
        return Question(scenario, of_sample(truth), repeats, past, of_sample(history), of_sample(current))

    def _events_before(self, moments: pl.DataFrame) -> pl.DataFrame:
        events = self._events.join(moments.rename({"timestamp": "moment"}), on="user_id", maintain_order="left")
        return events.filter(pl.col("moment") > _TIME).drop("moment")

    def _one_each(self, choices: pl.DataFrame) -> pl.DataFrame:
        return self._shuffled(choices).unique("user_id", keep="first")

    def _shuffled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The distinct rows, in an order that depends on the seed alone."""
        rows = rows.unique().sort(rows.columns)
        return rows[self._random.permutation(len(rows))]
