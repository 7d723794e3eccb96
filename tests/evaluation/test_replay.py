"""The replay: what is asked, what the recommenders may know, and the simple rivals."""

import json
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, Settings, evaluate
from nvhcf.baselines import Popularity
from nvhcf.evaluation.counts import SAME_MOMENT, SAME_USER, SOON_AFTER, Counts, ordered_likes
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.replay import Replay
from nvhcf.evaluation.rivals import RIVALS, Ranker
from nvhcf.evaluation.scenarios import Questioner
from nvhcf.evaluation.tidy import Tidy
from nvhcf.workers import Workers

PAIR = ["user_id", "item_id"]
QUICK = Settings(epochs=1, dim=8)
START = datetime(2024, 1, 1)


def timed(rows, *more):
    """Rows of a user, an item and a minute."""
    frame = pl.DataFrame(rows, [*PAIR, "timestamp", *more], orient="row")
    if "weight" in more:
        frame = frame.with_columns(is_like=pl.col("weight") > 0, is_seen=pl.col("weight") != 0)
    return frame.with_columns(timestamp=START + pl.duration(minutes="timestamp"))


def replay_of(events, users=None, items=None, **plan):
    return Replay(Tidy.read(events, users, items, QUICK), Plan(**plan))


def rival_answers(replay):
    ranker = Ranker(replay.log, 10)
    lists, chosen = ranker.answer(RIVALS, replay.slices, ranker.choose(RIVALS, replay.validation_slices))
    return {name: replay.stack(frames) for name, frames in lists.items()}, chosen


def ndcg_by_scenario(replay, answers):
    return dict(replay.score(answers).group_by("scenario").agg(pl.col("ndcg").mean()).rows())


class Spy(NVHCF):
    """Keeps its calls, and trains on nothing."""

    def fit(self, dataset):
        self.calls = []
        self.events = len(dataset.events)
        self.items = set(dataset.items.series)

    def update(self, interactions=None, user_features=None, item_features=None):
        for table in (interactions, item_features):
            self.items |= set() if table is None else set(table["item_id"])
        self.events += 0 if interactions is None else len(interactions)

    def recommend(self, users, k, **options):
        self.calls.append({"events": self.events, "known": set(self.items), **options})
        return pl.DataFrame()


@pytest.mark.parametrize("repeats", [False, True])
def test_each_scenario_has_its_truth(repeats):
    """Ann has had a, and was shown c. Bob is new. Cy only dislikes."""
    past = timed([("ann", "a", 0, 1), ("ann", "c", 0, 0), ("cy", "a", 0, 1)], "weight")
    rows = [("ann", "c", 5, 1), ("ann", "a", 6, 1), ("ann", "d", 6, 1), ("ann", "c", 6, 1), ("cy", "b", 5, -1)]
    events = timed([*rows, ("bob", "a", 7, 1), ("bob", "b", 8, 1)], "weight")
    asked = Questioner(past, events, events.filter(pl.col("weight") > 0), 10, seed=0).questions(repeats)
    truth = {question.scenario: [user[0] + item for user, item in question.truth.rows()] for question in asked}
    expected = {"discover": ["ac", "ad"], "newcomer": ["ba"], "next": ["ad", "bb"]}
    assert truth == expected | ({"return": ["aa", "ac", "ad"], "next": ["aa", "ad", "bb"]} if repeats else {})
    assert sorted(asked[-1].history.select(PAIR).rows()) == [("ann", "c"), ("bob", "a")]


def test_a_click_after_an_impression_is_a_hit_and_after_a_skip_is_not():
    past = [(1, "a", 0, "click"), (1, "b", 0, "impression"), (1, "c", 0, "skip")]
    events = timed([*past, (1, "b", 1, "click"), (1, "c", 1, "click")], "event")
    assert replay_of(events).truth.select("scenario", "item_id").rows() == [("discover", "b")]


def test_half_a_basket_is_given_and_the_rest_is_the_truth():
    rows = [(1, item, 5, "B") for item in "abcde"] + [(1, "x", 1, "A"), (1, "y", 9, "C"), (None, "z", 5, "G")]
    events = timed(rows, "basket_id").with_columns(is_like=True, is_seen=True)
    question = Questioner(events.clear(), events, events, 10, seed=0).questions(False)[-1]
    given, wanted = set(question.current["item_id"]), set(question.truth["item_id"])
    assert (question.scenario, len(given), given | wanted, given & wanted) == ("basket", 2, set("abcde"), set())
    assert set(question.history["item_id"]) == given | {"x"}


def test_the_model_knows_the_past_of_each_list_and_no_more(small_shop):
    events = small_shop.events.with_columns(item_id=pl.col("item_id") + (pl.int_range(pl.len()) >= 8500) * 200)
    items = pl.DataFrame({"item_id": range(1, 402), "colour": [*"abc"] * 133 + ["a", "b"]})
    replay = replay_of(events, None, items)
    replay.run(spy := Spy())
    asked = [(each, question) for each in replay.slices for question in each.questions]
    assert len(replay.slices) == 5
    for call, (each, question) in zip(spy.calls, asked, strict=True):
        assert call["events"] == (events["timestamp"] < each.start).sum()
        assert call["known"] == set(events.filter(pl.col("timestamp") <= each.events["timestamp"].max())["item_id"])
        assert call["filter_seen"] == (question.scenario in ("discover", "newcomer"))
        assert (call["history"] is not None) == (question.scenario == "next")
        if question.scenario == "next":
            told = call["history"].group_by("user_id").agg(told=pl.col("timestamp").max())
            hits = each.events.join(question.truth, on=PAIR).group_by(PAIR).agg(pl.col("timestamp").max())
            assert hits.join(told, on="user_id").select((pl.col("timestamp") > pl.col("told")).all()).item()


def test_the_rivals_know_nothing_of_the_slice_that_they_are_asked_about(log):
    replay = replay_of(log)
    first = replay.slices[0]
    spoilt = replay.log.with_columns(
        item_id=pl.when(pl.col("timestamp") >= first.start).then(pl.col("item_id") % 7).otherwise("item_id")
    )
    found = []
    for ranker in (Ranker(replay.log, 10), Ranker(spoilt, 10)):
        found.append(ranker.answer(RIVALS, [first], ranker.choose(RIVALS, replay.validation_slices)))
    assert_frame_equal(found[0][1], found[1][1])
    for name in RIVALS:
        assert_frame_equal(*(pl.concat(lists[name][0]) for lists, _ in found))


def test_the_order_of_rows_changes_nothing(small_shop):
    events = small_shop.events.tail(3000).with_columns(pl.col("timestamp").dt.truncate("1h"))
    first, second = (replay_of(each) for each in (events, events.sample(fraction=1, shuffle=True, seed=0)))
    assert_frame_equal(first.truth, second.truth)
    assert_frame_equal(*(pl.concat(rival_answers(each)[0].values()) for each in (first, second)))


@pytest.mark.parametrize("window", [SAME_USER, SOON_AFTER, SAME_MOMENT])
def test_a_graph_is_the_shrunk_cosine_of_its_pairs(window):
    user, item, time = np.random.default_rng(0).integers([[20], [15], [12]], size=(3, 300), dtype=np.int32)
    likes = ordered_likes(user, item, pl.Series(time))
    rows = (likes.unique(["user", "item"], keep="last") if window.distinct else likes).select("user", "item", "moment")
    shared, counts = np.zeros((15, 15)), np.bincount(rows["item"])
    for n, (one, first, at) in enumerate(rows.rows()):
        for m, (other, second, then) in enumerate(rows.rows()):
            if one == other and (n != m or window.distinct) and window.least_steps <= then - at <= window.most_steps:
                shared[first, second] += 1 / (then - at) if window.fades else 1
    expected = shared / (np.sqrt(np.outer(counts, counts)) + 30)
    np.testing.assert_allclose(Counts(likes, 15, Workers()).graph(window).toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("planted", "winner", "scenario"),
    [("fashion", "trending", "discover"), ("chain", "sequential rules", "next"), ("habit", "own history", "return")],
)
def test_each_rival_finds_its_pattern(planted, winner, scenario):
    random, rows = np.random.default_rng(0), []
    favourites = random.integers(300, size=(100, 3))
    for visit in range(1000):
        user, first = random.integers(100), random.integers(300)
        items = {"fashion": visit // 100 * 20 + random.integers(10, size=3), "chain": (first + np.arange(3)) % 300}
        rows += [(user, item, 3 * visit + n) for n, item in enumerate(items.get(planted, favourites[user]))]
    replay = replay_of(timed(rows))
    answers, chosen = rival_answers(replay)
    best, plain = (ndcg_by_scenario(replay, answers[name])[scenario] for name in (winner, "popularity"))
    assert best > max(0.4, 3 * plain)
    assert_frame_equal(*(answers[name].filter(scenario="discover") for name in ("own history", "trending")))
    if planted == "fashion":
        assert chosen.filter(recommender=winner, scenario=scenario)["half_life"].item() <= 0.05


def test_a_timed_log_is_replayed_by_default(replayed):
    rivals = ["popularity", "recent popularity", "trending", "own history", "ItemKNN", "sequential rules"]
    assert list(replayed.answers) == ["nvhcf", "nvhcf without features", *rivals]
    assert replayed.scenarios["scenario"].unique(maintain_order=True).to_list() == [
        *("discover", "return", "newcomer", "next")
    ]
    written = json.loads(replayed.to_json())
    assert (written["plan"]["split"], written["plan"]["repeats"]) == ("replay", True)
    assert set(written["users_without_list"].values()) == {0}
    assert sum("(next): nvhcf" in line for line in replayed.verdict()) == 1
    assert repr(replayed).isascii()


def test_a_scenarios_figure_is_the_mean_over_users_of_their_lists(replayed):
    keys = ["slice", "user_id"]
    truth, lists = (frame.filter(scenario="next") for frame in (replayed.exam.truth, replayed.answers["trending"]))
    found = {row[:2] for row in lists.select(*keys, "item_id").rows() if row in truth.select(*keys, "item_id").rows()}
    asked = Counter(user for _, user in truth.select(keys).unique().rows())
    expected = sum(1 / asked[user] for _, user in found) / len(asked)
    figure = replayed.scenarios.filter(scenario="next", recommender="trending", metric="hr")
    assert figure.select("mean", "users", "lists").row(0) == pytest.approx((expected, len(asked), asked.total()))


def test_repeats_count_where_the_log_has_them(log, small_shop):
    assert not replay_of(log).plan.repeats
    assert not replay_of(pl.concat([log, log])).plan.repeats
    assert "return" not in replay_of(small_shop.events, repeats=False).truth["scenario"]


def test_a_recommender_that_cannot_be_updated_is_replayed_only_on_request(log):
    options = {"others": {"plain": Popularity()}, "model": False}
    assert evaluate(log, **options).exam.plan.split == "time"
    result = evaluate(log, split="replay", **options)
    ours, theirs = (result.answers[name].drop("score", strict=False) for name in ("plain", "popularity"))
    assert_frame_equal(ours, theirs, check_dtypes=False)


def test_a_log_of_few_moments_has_fewer_slices(log):
    replay = replay_of(log.with_columns(timestamp=START + timedelta(days=1) * (pl.col("timestamp") // 60 % 2)))
    assert (len(replay.slices), replay.validation_slices) == (1, [])
    assert len(rival_answers(replay)[0]["ItemKNN"]) == 10 * len(replay.lists)
