"""The simple recommenders that a replay compares the model with, each at its best settings on validation data."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.data.ids import factorize
from nvhcf.evaluation.counts import SAME_MOMENT, SAME_USER, SOON_AFTER, Counts, Window, ordered_likes
from nvhcf.evaluation.replay import Slice
from nvhcf.evaluation.scenarios import Question
from nvhcf.metrics.ranking import hits, ndcg
from nvhcf.sparse.heap import replace_worst, sort_best_first
from nvhcf.workers import Workers

_ENOUGH_LISTS = 2000  # of one scenario, to choose settings on
_LONGEST_HISTORY = 50  # likes that are followed through a graph
_FAINTEST = 0.01  # the weight under which a like is not
_TREND_FLOOR = 0.1  # in fresh likes, so that an item that has gone quiet can still be offered


class Choice(NamedTuple):
    """A rival's settings. Its score is multiplied by a power of the trend, which also fills short lists."""

    half_life: float = 0.05  # of the trend, as a share of all likes
    power: float = 0.0
    decay: float = 1.0  # of a like's weight with each later moment of its user


_Structure = tuple[Ints, Ints]  # the indptr and indices of a CSR matrix
_Scores = tuple[_Structure, Floats]
Choices = Mapping[tuple[str, str], Choice]  # by rival and scenario


@dataclass(frozen=True)
class Rival:
    """Without a history, it lists what trends."""

    choices: Sequence[Choice] = (Choice(),)  # the first stands where validation has nothing to say
    reads_history: bool = False
    window: Window | None = None  # of the graph that leads from the history to other items
    newest: float | None = None  # the share of the likes to count, in place of the trend


_TRENDS = (0.05, 0.25), (0.05, 0.0), (0.01, 0.25), (0.01, 0.6), (0.002, 1.0)
_PERSONAL = [Choice(*trend, decay) for decay, trend in product((0.9, 1.0, 0.6, 0.2), _TRENDS)]

RIVALS = {
    "popularity": Rival(newest=np.inf),
    "recent popularity": Rival(newest=0.1),
    "trending": Rival([Choice(half_life) for half_life in (0.01, 0.0005, 0.002, 0.05, 0.25, 1.0)]),
    "own history": Rival(_PERSONAL, reads_history=True),
    "ItemKNN": Rival(_PERSONAL, reads_history=True, window=SAME_USER),
    "sequential rules": Rival(_PERSONAL, reads_history=True, window=SOON_AFTER),
    "bought together": Rival(_PERSONAL, reads_history=True, window=SAME_MOMENT),
}


class Ranker:
    """Answers questions for any rival, from the likes in a log that come before each."""

    def __init__(self, log: pl.DataFrame, k: int, threads: int | None = None) -> None:
        self.k = k
        self._workers = Workers(threads)
        self.items, item = factorize(log["item_id"])
        is_like = log["is_like"].to_numpy()
        self._likes = ordered_likes(_user_numbers(log)[is_like], item[is_like], log["timestamp"].filter(is_like))

    def prepare(self, period: Slice) -> list["Lists"]:
        """For each question of a slice."""
        counts = Counts(self._likes.filter(pl.col("timestamp") < period.start), len(self.items), self._workers)
        return [Lists(question, counts, self.items, self.k) for question in period.questions]

    def choose(self, rivals: Sequence[str], validation: Sequence[Slice]) -> Choices:
        """The settings with the highest NDCG, on as many of the latest slices as it takes."""
        totals: dict[tuple[str, str], Array] = defaultdict(lambda: np.zeros(1))
        asked: Counter[str] = Counter()
        for period in reversed(validation):
            needed = [question for question in period.questions if asked[question.scenario] < _ENOUGH_LISTS]
            asked.update({question.scenario: len(question.users) for question in needed})
            for lists, name in product(self.prepare(replace(period, questions=needed)), rivals):
                if _acts_as(name, lists.question) == name:
                    key = name, lists.question.scenario
                    gains = [lists.ndcg(RIVALS[name], choice).sum() for choice in RIVALS[name].choices]
                    totals[key] = totals[key] + gains
        return {key: RIVALS[key[0]].choices[int(total.argmax())] for key, total in totals.items()}

    def answer(
        self, rivals: Sequence[str], slices: Sequence[Slice], choices: Choices
    ) -> tuple[dict[str, list[list[pl.DataFrame]]], pl.DataFrame]:
        """Each rival's lists for each question of each slice, and a table of the settings that made them."""
        frames: dict[str, list[list[pl.DataFrame]]] = {name: [] for name in rivals}
        used = {}
        for period in slices:
            prepared = self.prepare(period)
            for name in rivals:
                frames[name].append([])
                for lists in prepared:
                    acting = _acts_as(name, lists.question)
                    key = acting, lists.question.scenario
                    used[key] = choices.get(key, RIVALS[acting].choices[0])
                    frames[name][-1].append(lists.frame(RIVALS[acting], used[key]))
        return frames, settings_table(used)


def _acts_as(name: str, question: Question) -> str:
    """A rival with no history to go by, or none that it may offer, gives the trending list."""
    is_idle = question.scenario == "newcomer" or (name == "own history" and not question.repeats)
    return "trending" if RIVALS[name].reads_history and is_idle else name


def settings_table(choices: Choices) -> pl.DataFrame:
    """recommender, scenario, and the fields of `Choice`, which are null where a rival has no use for them."""
    rows = [
        (name, scenario, *(choice if RIVALS[name].reads_history else (choice.half_life, None, None)))
        for (name, scenario), choice in choices.items()
        if len(RIVALS[name].choices) > 1
    ]
    schema = {"recommender": pl.String, "scenario": pl.String, **dict.fromkeys(Choice._fields, pl.Float64)}
    return pl.DataFrame(rows, schema, orient="row")


class Lists:
    """The rivals' lists for one question."""

    def __init__(self, question: Question, counts: Counts, items: pl.Series, k: int) -> None:
        self.question = question
        self._counts = counts
        self._items = items
        self._k = k
        self._truth = self._pair_matrix(question.truth)
        self._barred = self._pair_matrix(question.barred)
        self._barred_structure = _structure(self._barred)
        likes = pl.concat([question.past, question.history]).filter("is_like")
        likes = self._numbered(likes).with_columns(likes["timestamp"]).unique().sort("user", "timestamp", "item")
        user = likes["user"].to_numpy()
        moment = likes.select(pl.struct("user", "timestamp").rle_id()).to_series().to_numpy()
        last = np.searchsorted(user, user, "right") - 1
        self._history = user, likes["item"].to_numpy()
        self._later_moments = moment[last] - moment
        self._later_likes = last + 1 - np.searchsorted(moment, moment, "right")
        self._scores: Callable[[Window | None, float], _Scores] = cache(self._personal_scores)
        self._no_scores = _structure(csr_array(self._truth.shape)), np.zeros(0, np.float32)

    def ndcg(self, rival: Rival, choice: Choice) -> Array:
        """Of each user."""
        return ndcg(hits(self._best(rival, choice), self._truth), np.diff(self._truth.indptr))

    def frame(self, rival: Rival, choice: Choice) -> pl.DataFrame:
        best = self._best(rival, choice)
        user, slot = np.nonzero(best >= 0)
        items = self._items.gather(best[user, slot])
        return pl.DataFrame({"user_id": self.question.users.gather(user), "item_id": items, "rank": slot + 1})

    def _best(self, rival: Rival, choice: Choice) -> Ints:
        """Users x k, with -1 for an empty slot."""
        trend = self._counts.trend(choice.half_life) if rival.newest is None else self._counts.total(rival.newest)
        scores = self._scores(rival.window, choice.decay) if rival.reads_history else self._no_scores
        boost = (trend + np.float32(_TREND_FLOOR)) ** np.float32(choice.power)
        filling = _leaders(trend, 2 * self._k + np.diff(self._barred.indptr).max())
        best = np.full((len(self.question.users), self._k), -1, np.int32)
        _fill_lists(*scores, boost, self._barred_structure, filling, best)
        return best

    def _personal_scores(self, window: Window | None, decay: float) -> _Scores:
        user, item = self._history
        weight = np.maximum(decay**self._later_moments, 1e-20)
        if window is None or not len(user):
            scores = self._matrix(user, item, weight)
        else:
            followed = (self._later_likes < _LONGEST_HISTORY) & (weight >= _FAINTEST)
            scores = self._matrix(user[followed], item[followed], weight[followed]) @ self._counts.graph(window)
        return _structure(scores), scores.data

    def _numbered(self, pairs: pl.DataFrame) -> pl.DataFrame:
        user = self.question.users.search_sorted(pairs["user_id"])
        return pl.DataFrame({"user": user, "item": self._items.search_sorted(pairs["item_id"])}).cast(pl.Int32)

    def _pair_matrix(self, pairs: pl.DataFrame) -> csr_array:
        user, item = self._numbered(pairs).to_numpy().T
        return self._matrix(user, item, np.ones(len(pairs)))

    def _matrix(self, user: Ints, item: Ints, weight: Array) -> csr_array:
        """The question's users x all items."""
        return csr_array((weight.astype(np.float32), (user, item)), (len(self.question.users), len(self._items)))


def _user_numbers(log: pl.DataFrame) -> Ints:
    """Lines without a customer stand for a user of their own: one a basket, or else one a line."""
    users, user = factorize(log["user_id"])
    stranger = np.arange(len(log))
    if "basket_id" in log.columns:
        basket = factorize(log["basket_id"])[1]
        stranger = np.where(basket < 0, stranger, len(log) + basket)
    return np.where(user < 0, len(users) + stranger, user).astype(np.int32)


def _leaders(trend: Floats, count: int) -> Ints:
    """The liked items with the highest trend, best first."""
    count = min(count, len(trend))
    least = np.partition(trend, -count)[-count]
    top = np.flatnonzero((trend >= least) & (trend > 0))
    return top[np.argsort(-trend[top], kind="stable")]


def _structure(matrix: csr_array) -> _Structure:
    """In one type, so that the kernel is compiled once."""
    return matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False)


@kernel
def _fill_lists(
    scored: _Structure, score: Floats, boost: Floats, ruled_out: _Structure, filling: Ints, best: Ints
) -> None:
    indptr, item = scored
    barred_indptr, barred = ruled_out
    k = best.shape[1]
    taken_by = np.full(len(boost), -1, np.int32)
    top = np.empty(k, np.float32)
    for user in range(len(best)):
        taken_by[barred[barred_indptr[user] : barred_indptr[user + 1]]] = user
        top[:] = 0
        for entry in range(indptr[user], indptr[user + 1]):
            boosted = score[entry] * boost[item[entry]]
            if boosted > top[0] and taken_by[item[entry]] != user:
                replace_worst(top, best[user], k, boosted, item[entry])
        sort_best_first(top, best[user])
        filled = np.count_nonzero(top)
        taken_by[best[user, :filled]] = user
        for filler in filling:
            if filled == k:
                break
            if taken_by[filler] != user:
                best[user, filled] = filler
                filled += 1
