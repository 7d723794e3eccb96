"""`evaluate` on a fixed hold-out."""

import json
from math import log2

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array

from nvhcf import NVHCF, DataWarning, InputError, Settings, evaluate
from nvhcf.evaluation.holdout import HoldOut
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.tidy import Tidy

PAIR = ["user_id", "item_id"]
QUICK = Settings(epochs=2, dim=8)


def holdout_of(events, users=None, items=None, settings=QUICK, **plan):
    data = Tidy.read(events, users, items, settings)
    return HoldOut(data, Plan(**plan).resolve(data.tables.events, can_replay=False))


@pytest.fixture(scope="module")
def result(log, people, catalogue):
    return evaluate(log, people, catalogue, settings=Settings(epochs=10, dim=16), split="time")


@pytest.mark.parametrize("repeats", [False, True])
def test_figures_match_arithmetic_and_every_exclusion_is_counted(repeats):
    """Ann buys a again. Bob has no list. Cy is only in the test. Di likes nothing there."""
    before = [("ann", "a", 5), ("bob", "a", 5), ("bob", "b", 4), ("di", "c", 5), ("di", "d", 5)]
    after = [("ann", "a", 5), ("ann", "b", 5), ("ann", "z", 5), ("bob", "c", 5), ("cy", "a", 4), ("di", "a", 1)]
    rows = [(*row, "2024-01-01") for row in before] + [(*row, "2024-02-01") for row in after] + [("cy", "b", 5, None)]
    events = pl.DataFrame(rows, [*PAIR, "rating", "date"], orient="row")
    lists = {"user_id": ["ann"] * 3 + ["cy"] * 2, "item_id": [*"acb", *"ba"], "rank": [1, 2, 3, 1, 2]}
    result = evaluate(events, others={"theirs": lists}, model=False, since="2024-01-15", k=3, repeats=repeats)

    second = 1 / log2(3)
    if repeats:  # a and b of Ann's three stand first and third
        ann = {"ndcg": 1.5 / (1.5 + second), "recall": 2 / 3, "precision": 2 / 3, "map": (1 + 2 / 3) / 3, "mrr": 1}
    else:  # a gives up its place, so b of her two stands second
        ann = {"ndcg": second / (1 + second), "recall": 1 / 2, "precision": 1 / 3, "map": 1 / 4, "mrr": 1 / 2}
    cy = {"ndcg": second, "recall": 1, "precision": 1 / 3, "map": 1 / 2, "mrr": 1 / 2}
    bits = log2(4 / 3), log2(4 / 2)  # of a, which two of three users like, and of the others
    novelty = ((bits[0] + 2 * bits[1]) / 3 if repeats else bits[1]) / 2 + sum(bits) / 4
    expected = {name: (ann[name] + 0 + cy[name]) / 3 for name in ann} | {"hr": 2 / 3, "coverage": 3 / 4}
    assert result.table.drop("recommender").row(0, named=True) == pytest.approx(expected | {"novelty": novelty})

    written = json.loads(result.to_json())
    assert written["users_without_list"]["theirs"] == 1
    assert written["counts"] == {
        **{"training_events": 5, "test_events": 6, "undated_events": 1, "rows_without_ids": 0},
        **{"test_pairs": 6, "not_liked_pairs": 1, "repeat_pairs": 1 - repeats, "scored_pairs": 4 + repeats},
        **{"unlisted_item_pairs": 1, "scored_users": 3, "new_users": 1, "unscored_users": 1},
    }
    assert result.verdict() == ["No verdict: it takes 30 test users, and there are 3."]
    assert ("own history" in result.answers) == repeats
    bands = result.breakdown.filter(side="user", recommender="theirs", metric="ndcg")
    assert dict(bands.select("likes", "mean").rows()) == pytest.approx({"0": second, "1 to 4": ann["ndcg"] / 2})


def test_the_model_wins_on_planted_groups(result):
    assert list(result.answers) == ["nvhcf", "nvhcf without features", "popularity", "recent popularity", "ItemKNN"]
    assert result.differences.filter(recommender="popularity", metric="ndcg")["low"].item() > 0
    assert any(line.startswith("Beats popularity") for line in result.verdict())
    assert result.breakdown.filter(side="item", recommender="nvhcf")["pairs"].sum() == len(result.exam.truth)


def test_its_lists_are_those_of_a_model_fitted_on_the_same_events(result, log, people, catalogue):
    past = log.filter(pl.from_epoch("timestamp") < result.exam.split.since)
    expected = NVHCF(epochs=10, dim=16).fit(past, people, catalogue).recommend(result.exam.users)
    assert_frame_equal(result.answers["nvhcf"], expected, check_dtypes=False, abs_tol=1e-5)


def test_a_loss_is_said_plainly(log):
    oracle = holdout_of(log).truth.with_columns(score=1)
    result = evaluate(log, settings=QUICK, others={"oracle": oracle})
    assert result.verdict()[0].startswith("nvhcf LOSES to oracle")
    assert 'class="verdict loses"' in result.to_html()


def test_nothing_of_the_test_period_reaches_training(log, people, catalogue):
    events = log.drop("event").with_columns(rating=4 + pl.col("timestamp") // 60 % 2, weight=2)
    late = pl.DataFrame(
        {"user_id": np.arange(20_000) % 460, "item_id": np.arange(20_000) % 181, "timestamp": 2 * 10**9}
    )
    launch = pl.DataFrame({"item_id": [180], "genre": "Z", "price": 1e6})
    lists = []
    for rating, weight, price in ((5, 2, 1.0), (10, 900, 1e6)):
        whole = pl.concat([events, late.with_columns(rating=rating, weight=weight)], how="vertical_relaxed")
        items = pl.concat([catalogue, launch.with_columns(price=price)], how="diagonal_relaxed")
        holdout = holdout_of(whole, people, items, since="2030-01-01")
        schema = holdout.training.dataset.schema
        assert (schema.rules.like_threshold, schema.rules.weight_scale) == (3.75, 2)
        assert not any("Z" in label for label in schema.item_encoder.labels())
        holdout.fit(model := NVHCF(holdout.settings))
        assert 180 in model.item_ids
        lists.append(model.user_embeddings(range(450)).mean)
    assert np.array_equal(*lists)


@pytest.mark.parametrize("unrated", [None, 0])
def test_ratings_may_begin_in_the_test_period(unrated):
    rows = [(1, "a", "view", unrated, 1), (2, "b", "view", unrated, 2), (1, "b", "view", 5, 8), (2, "a", "view", 1, 9)]
    events = pl.DataFrame(rows, [*PAIR, "event", "rating", "timestamp"], orient="row")
    holdout = holdout_of(events.with_columns(pl.col("timestamp") + 10**9), test_share=0.5)
    assert (holdout.training.likes.sort(PAIR).rows(), holdout.truth.rows()) == ([(1, "a"), (2, "b")], [(1, "b")])


@pytest.mark.parametrize("stars", [1, 3])
def test_a_lone_early_rating_does_not_set_the_scale(stars):
    rows = [(1, "a", None, 1), (2, "b", stars, 2), (1, "b", 5, 8), (2, "a", 2, 9)]
    events = pl.DataFrame(rows, [*PAIR, "rating", "timestamp"], orient="row")
    assert holdout_of(events.with_columns(pl.col("timestamp") + 10**9), test_share=0.5).truth.rows() == [(1, "b")]


def test_a_rival_model_keeps_its_own_choice_of_columns(log, catalogue):
    holdout = holdout_of(log, None, catalogue)
    holdout.fit(model := NVHCF(QUICK, item_types={"genre": "ignore"}, timestamp_column="none"))
    assert "genre" not in model.item_table.columns
    assert model.events()["timestamp"].count() == 0


def test_a_holdout_can_be_run_twice(log, people, catalogue):
    holdout = holdout_of(log, people, catalogue, split="new-users")
    assert holdout.run(NVHCF(holdout.settings)).equals(holdout.run(NVHCF(holdout.settings)))
    assert holdout.counts()["new_users"] == 90


@pytest.mark.parametrize(
    "plan",
    [
        {"split": "latest", "negatives": 99},
        {"split": "random", "repeats": True},
        {"split": "new-users"},
        {"split": "new-items"},
        {"split": "new-items", "negatives": 20},
        {"split": "cold-users"},
        {"split": "cold-items"},
    ],
    ids=str,
)
def test_every_plan_finds_the_planted_groups(plan, log, people, catalogue):
    result = evaluate(log, people, catalogue, settings=Settings(epochs=10, dim=16), **plan)
    leads = dict(result.differences.filter(metric="ndcg").select("recommender", "low").rows())
    assert leads["popularity"] > 0
    if plan["split"].startswith("new"):
        assert leads["nvhcf without features"] > 0
    if plan["split"].startswith("cold"):
        cold = result.exam.split.test.filter("cold")
        ranks = [result.answers[name].join(cold, on=PAIR)["rank"].mean() for name in result.models]
        assert ranks[0] < 0.8 * min(ranks[1:])
    assert set(json.loads(result.to_json())["users_without_list"].values()) == {0}


def test_awkward_files_give_the_same_holdout_as_clean_frames(log, catalogue, tmp_path):
    events = log.with_columns(quantity=pl.when(event="purchase").then(2).otherwise(0))
    day = pl.from_epoch("timestamp").dt.strftime("%d/%m/%Y %H:%M:%S")
    events.with_columns(day, pl.col("event").replace("view", "Looked")).reverse().write_csv(
        tmp_path / "log.txt", separator=";", include_header=False
    )
    catalogue.select(sku="item_id", tags="tags").explode("tags").write_csv(tmp_path / "tags.csv")
    catalogue.select(sku="item_id", genre="genre").write_csv(tmp_path / "genres.csv")
    reading = {"event_header": ("who", "sku", "what", "when", "qty"), "user_column": "who", "event_column": "what"}
    settings = Settings(**reading, timestamp_column="when", event_weights={"looked": 1, "purchase": 5})

    awkward = holdout_of(tmp_path / "log.txt", None, [tmp_path / "tags.csv", tmp_path / "genres.csv"], settings)
    clean = holdout_of(events, None, catalogue.select("item_id", "tags", "genre"))
    assert awkward.truth.equals(clean.truth)
    assert np.array_equal(awkward.training.dataset.feedback.strength, clean.training.dataset.feedback.strength)
    assert awkward.training.dataset.schema.item_encoder.labels() == clean.training.dataset.schema.item_encoder.labels()


def test_a_stray_value_in_a_new_items_row_counts_as_missing(log, catalogue):
    prices = catalogue.select("item_id", pl.col("price").cast(pl.String))
    with pytest.warns(DataWarning, match="row 181"):
        holdout = holdout_of(log, None, pl.concat([prices, pl.DataFrame({"item_id": [180], "price": "on request"})]))
    holdout.fit(model := NVHCF(holdout.settings))
    assert model.item_table.row(-1) == (180, None)


def test_own_history_lists_the_most_frequent_then_the_most_liked():
    rows = [(1, item, 10**9) for item in "abb"] + [(user, "c", 10**9) for user in (2, 3)] + [(1, "b", 10**9 + 1)]
    events = pl.DataFrame(rows, [*PAIR, "timestamp"], orient="row")
    result = evaluate(events, settings=QUICK, repeats=True, split="time")
    assert result.answers["own history"]["item_id"].to_list() == ["b", "a", "c"]


def test_a_return_is_no_hit():
    rows = [(1, "a", "purchase", 1), (1, "b", "purchase", 5), (1, "b", "return", 6), (1, "c", "view", 7)]
    events = pl.DataFrame(rows, [*PAIR, "event", "timestamp"], orient="row").with_columns(pl.col("timestamp") + 10**9)
    assert holdout_of(events, test_share=0.7).truth.rows() == [(1, "c")]


def test_a_matrix_is_split_at_random(log):
    holdout = holdout_of(csr_array((np.ones(len(log)), log.select(PAIR).to_numpy().T)))
    assert (holdout.plan.split, len(holdout.truth)) == ("random", len(log) // 5)


def test_any_recommender_gets_plain_tables_and_may_answer_in_pandas(log):
    class Newest:
        def fit(self, interactions, user_features=None, item_features=None):
            self.events = interactions

        def recommend(self, users, k, *, items=None, filter_seen=True):
            newest = (
                self.events.group_by("item_id").agg(score=pl.col("timestamp").max().dt.epoch()).top_k(k, by="score")
            )
            return users.cast(pl.String).to_frame().join(newest, how="cross").to_pandas()

    events = log.with_columns(rating=pl.when(pl.col("item_id") < 10).then(1).otherwise(5))
    result = evaluate(events, others={"newest": (newest := Newest())}, model=False)
    assert newest.events.columns == [*PAIR, "timestamp", "weight"]
    assert newest.events["timestamp"].max() < result.exam.split.since
    assert ((newest.events["weight"] == 0) == (newest.events["item_id"] < 10)).all()
    assert result.table["coverage"][0] == 10 / 180


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"split": "latst"}, "split is one of"),
        ({"test_share": 20.0}, "between 0 and 1"),
        ({"seed": 1}, "no option 'seed'"),
        ({"k": 0}, "k is a whole number"),
        ({"since": "soon"}, "not a date"),
        ({"since": "2090-01-01"}, "no event to test on"),
        ({"since": "1990-01-01"}, "no event to train on"),
        ({"since": "2023-11-16", "split": "random"}, "Leave out split"),
        ({"split": "new-items"}, "needs a table of items"),
        ({"model": False}, "nothing to evaluate"),
        ({"others": {"popularity": {}}}, "is taken"),
        ({"others": {"old": {"user_id": ["x"], "item_id": [1], "rank": [1]}}}, "how the ids are spelt"),
        ({"others": {"old": {}}, "split": "replay"}, "cannot follow a replay"),
        ({"split": "replay", "negatives": 99}, "A replay ranks all items"),
        ({"repeats": "no"}, "repeats is True"),
        ({"others": {"old": {}}, "negatives": 99}, "cannot rank sampled"),
    ],
)
def test_mistakes_are_named(options, complaint, log):
    with pytest.raises(InputError, match=complaint):
        evaluate(log, **options)
