"""What a query can ask of a list."""

import copy
import math
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, DataWarning, InputError
from nvhcf.runtime import reranking
from nvhcf.runtime.query import ListOptions, ListQuery, Options, Query

c = pl.col


def ids(lists):
    return lists["item_id"].to_list()


@pytest.mark.parametrize(("options", "query"), [(Options, Query), (ListOptions, ListQuery)])
def test_the_options_are_the_fields_of_the_query(options, query):
    assert set(options.__annotations__) | {"k", "items", "exclude"} == set(query.model_fields)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"in_stock": True}, c("in_stock")),
        ({"In Stock": "no"}, ~c("in_stock")),
        (
            {"genre": ("A", "C"), "price": {"ge": np.int64(20), "lt": "50.5"}},
            (c("genre") != "B") & c("price").is_between(20, 50),
        ),
        ({"price": 7.5}, c("price") == 7.5),
        ({"price": None}, c("price").is_null()),
        ({"brand": {"not": ["brand 1", "brand 2"]}}, ~c("brand").is_in(["brand 1", "brand 2"]).fill_null(False)),
        ({"brand": {"not": None}}, c("brand").is_not_null()),
        ({"tags": ["eco", "sale"]}, c("tags").list.len() > 0),
        ({"tags": {"all": ["eco", "sale"]}}, c("item_id") % 20 == 0),
        ({"tags": {"not": "eco"}}, c("item_id") % 4 != 0),
        (
            {"listed": {"ge": "2024-02-01", "le": date(2024, 3, 1)}},
            c("listed").is_between(datetime(2024, 2, 1), datetime(2024, 3, 1)),
        ),
        ({"brand": {"contains": ["ND 1", "d 2"]}}, c("brand").is_in(["brand 1", "brand 2"])),
        ({"brand": {"contains": ".*"}}, pl.lit(False)),
        ({"tags": {"contains": "AL"}}, c("item_id") % 5 == 0),
        ({"genre": ["a", "A"]}, c("genre") == "A"),
        ({"genre": []}, pl.lit(False)),
        ({"listed": [], "in_stock": [], "price": [], "tags": []}, pl.lit(False)),
        ({"genre": "__import__('sys').exit()"}, pl.lit(False)),
    ],
)
def test_where_selects_what_a_plain_filter_does(default, catalogue, where, expected):
    assert sorted(ids(default.recommend("guest", 1000, where=where))) == ids(catalogue.filter(expected))


@pytest.mark.parametrize("options", [{}, {"max_per": {"genre": 10}}])
def test_rules_apply_before_the_cut(model, catalogue, options):
    ranking = model.recommend([0, 1], 1000)
    denied = ranking.filter(c("rank") <= 50).select("user_id", "item_id")
    lists = model.recommend([0, 1], exclude=denied, where={"in_stock": True, "genre": ["A", "B"]}, **options)
    eligible = catalogue.filter("in_stock", c("genre") != "C")["item_id"].implode()
    expected = ranking.filter(c("rank") > 50, c("item_id").is_in(eligible)).filter(
        pl.int_range(pl.len()).over("user_id") < 10
    )
    assert len(lists) == 20
    assert_frame_equal(lists.drop("rank"), expected.drop("rank"), abs_tol=1e-5, rel_tol=0)


def test_where_sees_the_latest_values_and_narrows_an_allow_list(model):
    model.update(item_features={"item_id": [1, 7, 900], "in_stock": [False, True, True]})
    model.update({"user_id": [0], "item_id": [901]})
    assert sorted(ids(model.recommend("guest", items=[1, 2, 7, 14, 900, 901], where={"in_stock": True}))) == [2, 7, 900]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"gnere": "A"}}, "no item column 'gnere'. It has .*'genre'"),
        ({"where": {"price": {"lte": 5}}}, "lt, le"),
        ({"where": "price < 5"}, "where must be a dict"),
        ({"where": {"price": "cheap"}}, "'cheap' is not a number"),
        ({"where": {"price": {"lt": "nan"}}}, "'nan' is not a number"),
        ({"where": {"price": {"lt": [1, 2]}}}, "one value"),
        ({"where": {"genre": {"lt": "B"}}}, "needs numbers or dates"),
        ({"where": {"genre": {"all": ["A"]}}}, "is for tags"),
        ({"where": {"genre": "a"}}, "no value 'a', but it has 'A'"),
        ({"where": {"tags": {"not": ["sale", "Eco"]}}}, "no value 'Eco', but it has 'eco'"),
        ({"where": {"price": {"contains": "5"}}}, "needs text"),
        ({"boost": [{"where": {"genre": "b"}, "by": 2}]}, "it has 'B'"),
        ({"boost": [{"where": {"genre": "B"}, "by": 0}]}, "positive factor"),
        ({"pin": {0: 5}}, "counted from 1"),
        ({"pin": {1: 5, 2: "5"}}, "a different item"),
        ({"offset": -1}, "offset must be"),
        ({"columns": ["nmae"]}, "no item column 'nmae'"),
        ({"buy_again": "always"}, "'only'"),
        ({"always": {"where": {}}}, "always takes Rules"),
        ({"max_per": {"barnd": 2}}, "no item column 'barnd'"),
        ({"max_per": {"brand": 0}}, "at least 1"),
        ({"filter_seen": ["purchse"]}, "'purchse' is no event type.*'purchase'"),
        ({"diversity": 2}, "less than or equal to 1"),
        ({"popularity_penalty": float("nan")}, "popularity_penalty"),
        ({"diverstiy": 1}, "Did you mean 'diversity'"),
        ({"k": True}, "k must be a whole number"),
    ],
)
def test_a_mistaken_rule_is_named(default, options, message):
    with pytest.raises(InputError, match=message):
        default.recommend(0, **options)


def test_purchases_are_filtered_while_views_are_not(model, log):
    own = log.filter(user_id=0)
    offered = set(ids(model.recommend(0, 1000, filter_seen=["purchase"])))
    assert set(model.item_ids) - offered == set(ids(own.filter(event="purchase")))

    first, second = ids(model.recommend(0, 2))
    news = {"user_id": [0, 0], "item_id": [first, second], "event": ["purchase", "view"]}
    told = model.recommend(0, 1000, history=news, filter_seen="purchase")
    stored = model.update(news).recommend(0, 1000, filter_seen="purchase")
    assert set(ids(told)) == set(ids(stored)) == offered - {first}


def test_a_type_that_never_occurs_is_pointed_out(default):
    with pytest.warns(DataWarning, match="no event of the type 'buy'"):
        default.recommend(0, filter_seen="buy")


@pytest.mark.parametrize("caps", [{"brand": 2}, {"genre": 1}, {"tags": 1, "brand": 3}])
def test_caps_give_the_list_of_a_plain_greedy_pass(model, catalogue, caps, monkeypatch):
    monkeypatch.setattr(reranking, "_CANDIDATES_A_CAPPED_SLOT", 1)  # so that the candidates run out
    expected, taken = [], []
    for item in ids(model.recommend(3, 1000)):
        row = catalogue.row(item, named=True)
        own = [(name, value) for name in caps for value in np.atleast_1d(row[name]) if value is not None]
        if all(taken.count(key) < caps[key[0]] for key in own):
            expected.append(item)
            taken += own
    assert ids(model.recommend([1, 3, "guest", 2], max_per=caps).filter(user_id="3")) == expected[:10]


def test_boosts_multiply_the_odds_of_items_at_any_depth(default, catalogue):
    boost = [{"where": {"genre": "B"}, "by": 500}, {"where": {"tags": "eco"}, "by": 0.2}]
    shift = math.log(500) * (c("item_id") % 3 == 1) + math.log(0.2) * (c("item_id") % 4 == 0)
    expected = default.recommend(3, 1000).with_columns(c("score") + shift).sort("score", descending=True).head(10)
    lists = default.recommend(3, boost=boost)
    assert ids(lists) == ids(expected) != ids(default.recommend(3))
    assert lists["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-4)


def test_a_penalty_reaches_beyond_the_best_scores(default, monkeypatch):
    whole = default.recommend(range(20), 5, popularity_penalty=5)
    monkeypatch.setattr(reranking, "_CANDIDATES", 20)
    assert_frame_equal(default.recommend(range(20), 5, popularity_penalty=5), whole, abs_tol=1e-4)


def test_pins_take_their_places_and_the_rest_keep_their_order(model, log):
    seen, plain = log.filter(user_id=3)["item_id"][0], ids(model.recommend(3))
    assert ids(model.recommend(3, 5, pin={1: plain[3], 3: seen})) == [plain[3], plain[0], seen, plain[1], plain[2]]
    assert ids(model.recommend(3, items=plain[:3], pin={9: plain[0]})) == [plain[1], plain[2], plain[0]]


def test_a_pin_obeys_the_filters_and_has_the_first_claim_on_a_cap(default):
    lists = default.recommend(
        [0, 3], pin={1: 7, 2: 8, 3: 9}, where={"in_stock": True}, exclude={"user_id": 0, "item_id": 8}
    )
    assert lists.filter(c("item_id").is_in([7, 8, 9])).select("user_id", "item_id", "rank").rows() == [
        (0, 9, 3),
        (3, 8, 2),
        (3, 9, 3),
    ]
    capped = ids(default.recommend(0, pin={3: 177, 1: 174}, max_per={"genre": 1}))
    assert capped[0] == 174
    assert sorted(item % 3 for item in capped) == [0, 1, 2]
    with pytest.warns(DataWarning, match="in pin: 'gone'"):
        assert ids(default.recommend(0, pin={1: "gone"})) == ids(default.recommend(0))


LISTS = {
    "recommend": lambda model, **rules: model.recommend(3, **rules),
    "basket": lambda model, **rules: model.recommend(3, basket=[6, 9], **rules),
    "rerank": lambda model, **rules: model.rerank(3, range(180), **rules),
    "similar": lambda model, **rules: model.similar_items(3, **rules).drop("item_id").rename({"similar_id": "item_id"}),
    "together": lambda model, **rules: (
        model.bought_together(3, **rules).drop("item_id").rename({"similar_id": "item_id"})
    ),
    "trending": lambda model, **rules: model.trending(**rules),
}


@pytest.mark.parametrize("call", LISTS.values(), ids=LISTS)
def test_every_list_takes_the_rules_and_its_pages_fit_together(default, catalogue, call):
    rules = {
        "where": {"in_stock": True},
        "exclude": [1, 2],
        "max_per": {"brand": 3},
        "boost": [{"where": {"tags": "eco"}, "by": 3}],
        "pin": {2: 100, 8: 101},
        "diversity": 0.1,
        "explore": 0.5,
        "seed": 1,
        "columns": ["Brand", "price"],
    }
    whole = call(default, k=12, **rules)
    assert_frame_equal(pl.concat(call(default, k=4, offset=n, **rules) for n in (0, 4, 8)), whole, abs_tol=1e-4)
    assert whole["rank"].to_list() == list(range(1, 13))
    assert (ids(whole)[1], ids(whole)[7]) == (100, 101)
    assert not any(item % 7 == 0 or item in (1, 2) for item in ids(whole))
    assert whole["brand"].drop_nulls().unique_counts().max() <= 3
    assert whole.select("brand", "price").equals(catalogue[ids(whole)].select("brand", "price"))
    assert call(default, offset=500).is_empty()


def test_a_penalty_lowers_popularity(model, log):
    likes = np.bincount(log["item_id"])
    mild, strong = (model.recommend(popularity_penalty=penalty) for penalty in (0.5, 2))
    assert likes[ids(model.recommend())].mean() > likes[ids(mild)].mean() > likes[ids(strong)].mean()


def test_diversity_is_maximal_marginal_relevance(default):
    ranking = default.recommend(3, 1000)
    items, scores = ranking["item_id"].to_numpy(), ranking["score"].to_numpy()
    vectors = default.item_embeddings(items).mean
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    chosen = []
    for _ in range(10):
        adjusted = scores - 4 * (vectors @ vectors[chosen].T).max(axis=1, initial=0)
        adjusted[chosen] = -np.inf
        chosen.append(adjusted.argmax())
    assert ids(default.recommend(3, diversity=0.5)) == items[chosen].tolist() != ids(ranking.head(10))


def test_diversity_widens_the_lists(model):
    def genres(**options):
        return (
            model.recommend(range(30), **options)
            .group_by("user_id")
            .agg((c("item_id") % 3).n_unique())["item_id"]
            .mean()
        )

    assert genres(diversity=1) > genres() + 0.5


def test_exploration_follows_its_seed_and_the_other_rules(model):
    first, again, other = (model.recommend(4, explore=True, seed=seed, where={"genre": "B"}) for seed in (1, 1, 2))
    assert_frame_equal(first, again)
    assert ids(first) != ids(other)
    assert {item % 3 for item in ids(first)} == {1}
    assert ids(model.recommend(4, explore=1)) != ids(model.recommend(4, explore=1))


def test_draws_centre_on_the_score_and_are_wider_for_a_new_item(default):
    model = copy.deepcopy(default).update(item_features={"item_id": [900], "genre": ["A"]})
    asked = {"items": [0, 900], "filter_seen": False}
    draws = pl.concat(model.recommend(9, explore=1, seed=seed, **asked) for seed in range(200))
    moments = draws.group_by("item_id").agg(mean=c("score").mean(), std=c("score").std()).sort("item_id")
    scores = model.recommend(9, **asked).sort("item_id")["score"]
    assert ((moments["mean"] - scores).abs() < 4 * moments["std"] / 200**0.5).all()
    assert moments["std"][1] > 2 * moments["std"][0] > 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_per": {"brand": 1}},
        {"diversity": 0.3, "popularity_penalty": 1},
        {"explore": 1, "seed": 0},
        {"filter_seen": ["view"]},
        {"buy_again": "only"},
    ],
)
def test_a_list_does_not_depend_on_who_else_is_asked_for(model, options):
    users, history = ["5", "guest", "2"], {"user_id": ["guest"], "item_id": [4]}
    together = model.recommend(users, history=history, details=True, **options)
    alone = [
        model.recommend([user], history=history if user == "guest" else None, details=True, **options) for user in users
    ]
    assert_frame_equal(together, pl.concat(alone, how="vertical_relaxed"), abs_tol=1e-5, rel_tol=1e-5)


def test_predict_agrees_with_the_lists(model):
    lists = model.recommend([0, 1, 2], 30, max_per={"genre": 30})
    assert np.abs(model.predict(lists.select("user_id", "item_id"))["score"] - lists["score"]).max() < 1e-5


@pytest.mark.parametrize("event", ["return", "dislike"])
def test_a_return_never_acts_as_a_like(default, event):
    liked = {"item_id": [0, 3], "event": ["purchase"] * 2}
    regretted = {"item_id": [0, 3, 1, 1], "event": ["purchase"] * 3 + [event]}
    assert_frame_equal(
        default.recommend("guest", history=regretted), default.recommend("guest", history=liked, exclude=[1])
    )


def test_one_star_never_acts_as_a_like(log):
    model = NVHCF(epochs=2).fit(log.select("user_id", "item_id", rating=5 - 4 * (c("item_id") % 11 == 0)))
    rated = model.recommend("guest", history={"item_id": [3, 1], "rating": [5, 1]})
    assert_frame_equal(rated, model.recommend("guest", history=[3], exclude=[1]))
