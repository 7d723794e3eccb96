"""Metrics and intervals, against an independent library and against arithmetic."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from scipy import stats

from nvhcf import InputError
from nvhcf.evaluation import bootstrap, paired_bootstrap, sampled_ranks, score_lists, score_ranks, with_negatives
from nvhcf.metrics.intervals import bootstrap_columns

PAIR = ["user_id", "item_id"]


def pairs(*rows, columns=PAIR):
    return pl.DataFrame(rows, columns, orient="row")


@pytest.mark.parametrize("k", [1, 5, 10])
def test_metrics_agree_with_trec_eval(k):
    random = np.random.default_rng(k)
    truth, lists = (
        {f"u{user}": [f"i{item}" for item in random.permutation(40)[: random.integers(1, 16)]] for user in range(300)}
        for _ in range(2)
    )
    measures = {"ndcg": f"ndcg_cut_{k}", "hr": f"success_{k}", "recall": f"recall_{k}", "precision": f"P_{k}"}
    measures |= {"map": f"map_cut_{k}", "mrr": "recip_rank"}
    trec_eval = pytrec_eval.RelevanceEvaluator(
        {user: dict.fromkeys(truth[user], 1) for user in truth}, measures.values()
    )
    expected = trec_eval.evaluate({user: {item: -n for n, item in enumerate(lists[user][:k])} for user in lists})

    ranked = [(user, item, rank) for user in lists for rank, item in enumerate(lists[user], 1)]
    ours = score_lists(
        pairs(*ranked, columns=[*PAIR, "rank"]), pairs(*((user, item) for user in truth for item in truth[user])), k
    )
    for metric, measure in measures.items():
        assert ours[metric].to_list() == pytest.approx([expected[user][measure] for user in ours["user_id"]], abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id,rank\n7,a,1\n7,007,2\n",
        "User ID;SKU;Position\r\n7.0;007;1\r\n7;a;0\r\n",
        '\ufeffcustomer,product,score\n7,007,"0,25"\n7,a,"0,5"\n',
    ],
)
def test_lists_as_people_save_them(text, tmp_path):
    (path := tmp_path / "lists.csv").write_text(text, encoding="utf-8")
    assert score_lists(path, pairs((7, "007"), (8, "7")))["mrr"].to_list() == [0.5, 0]


def test_a_gap_in_the_ranks_is_kept():
    lists = pairs((1, 1, 1), (1, 2, 4), (1, 3, 4), columns=[*PAIR, "rank"])
    assert score_lists(lists, pairs((1, 2), (1, 3)))["map"].item() == pytest.approx((1 / 4 + 2 / 5) / 2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("user_id,item_id\n1,2\n", "rank or score"),
        ("user_id,item_id,rank\n1,2,1\n1,2,2\n", "row 2: '2' is in this user's list twice"),
        ("user_id,item_id,rank\n1,2,1\n1,3,\n", "'rank', row 2"),
        ("user_id,item_id,rank\n1,2,first\n", "'rank', row 1"),
    ],
)
def test_bad_lists_are_refused(text, complaint, tmp_path):
    (path := tmp_path / "lists.csv").write_text(text)
    with pytest.raises(InputError, match=f"lists.csv: .*{complaint}"):
        score_lists(path, pairs((1, 2)))


def test_ties_in_lists_earn_no_more_than_chance():
    lists = pl.DataFrame({"user_id": np.arange(2000).repeat(20), "item_id": np.tile(np.arange(20), 2000), "score": 1})
    scores = score_lists(lists, lists.filter(item_id=0), 5)
    assert scores["hr"].mean() == pytest.approx(0.25, abs=0.03)
    assert scores.equals(score_lists(lists.reverse(), lists.filter(item_id=0), 5))


@pytest.mark.parametrize(("score", "hit_rate"), [(pl.lit(1.0), 0.1), (pl.lit(None), 0.1), (-pl.col("item_id"), 1)])
def test_ties_among_negatives_earn_no_more_than_chance(score, hit_rate):
    test = with_negatives(pl.DataFrame({"user_id": range(3000), "item_id": 0}), pairs(*((-1, n) for n in range(300))))
    model = SimpleNamespace(predict=lambda asked: asked.with_columns(score=score))
    assert score_ranks(sampled_ranks(model, test), 10)["hr"].mean() == pytest.approx(hit_rate, abs=0.02)


def test_given_negatives_and_missing_scores():
    test = pl.DataFrame({"user_id": [1, 2, 3], "item_id": [5, 0, 5], "negatives": [[9, 8, 0, 1], [1, 2], []]})
    model = SimpleNamespace(predict=lambda asked: asked.with_columns(score=pl.col("item_id").replace(0, None)))
    assert sampled_ranks(model, test).tolist() == [3, 3, 1]


def test_negatives_are_distinct_untouched_and_uniform(log):
    drawn = with_negatives(log, log, 20).with_row_index().select("index", "user_id", item_id="negatives")
    drawn = drawn.explode("item_id")
    assert len(drawn.unique()) == 20 * len(log)
    assert drawn.join(log, on=PAIR).is_empty()

    touched = pairs((1, 0), (1, 3), (1, 4), *((2, item) for item in range(9)))
    many = with_negatives(pairs(*[(1, 8)] * 5000), touched, 2)["negatives"].explode().value_counts().sort("negatives")
    assert many["negatives"].to_list() == [1, 2, 5, 6, 7]
    assert stats.chisquare(many["count"]).pvalue > 0.01
    everything = with_negatives(pairs((1, 8), (2, 8)), touched)["negatives"].list.sort()
    assert everything.to_list() == [[1, 2, 5, 6, 7], []]


@pytest.mark.parametrize("users", [500, 50_001])
def test_intervals_are_as_wide_as_theory_says(users):
    values = (np.random.default_rng(0).random(users) < 0.2).astype(float)
    mean, low, high = bootstrap(values)
    assert mean == pytest.approx(values.mean())
    assert [mean - low, high - mean] == pytest.approx([1.96 * stats.sem(values)] * 2, rel=0.1)


def test_pairing_shows_a_lead_that_separate_intervals_hide():
    theirs, noise = np.random.default_rng(0).random((2, 400))
    ours = theirs + 0.02 * noise
    assert bootstrap(ours).low < bootstrap(theirs).high
    assert 0.009 < paired_bootstrap(ours, theirs).low < 0.01


def test_missing_values_are_left_out_of_a_mean():
    some, none = bootstrap_columns([[1, np.nan], [np.nan, np.nan], [3, np.nan]])
    assert some == (2, 1, 3)
    assert np.isnan(none).all()
