"""Trending, retired items, re-ranking, and a visitor who signs in."""

import copy

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, DataWarning, InputError

c = pl.col
DAY = 86_400
END = 1_700_000_000 + 5 * DAY  # just after the shop's log


@pytest.fixture
def live(default):
    return copy.deepcopy(default)


def ids(lists):
    return lists["item_id"].to_list()


def test_an_item_that_takes_off_trends_but_one_keen_user_does_not_make_it_so(live):
    before = ids(live.trending(3))
    live.update({"user_id": [1] * 90, "item_id": [170] * 90, "timestamp": range(END, END + 90)})
    assert 170 not in ids(live.trending())
    live.update({"user_id": range(40), "item_id": [901] * 40, "timestamp": [END + 99] * 40})
    live.update({"user_id": range(60), "item_id": [171] * 60, "timestamp": [END - 400 * DAY] * 60})
    assert ids(live.trending(1)) == [901] != before[:1]
    assert 171 not in ids(live.trending())
    assert_frame_equal(live.trending(500), copy.deepcopy(live).trending(500))


@pytest.mark.parametrize("days", [0.5, 2, 1000])
def test_bestsellers_are_the_purchases_of_the_last_days(live, log, days):
    live.trending(days=1)
    more = pl.DataFrame({"user_id": [0, 1], "item_id": 7, "event": "purchase", "timestamp": [END, END - DAY]})
    sold = pl.concat([log, more], how="vertical_relaxed").filter(c("timestamp") > END - days * DAY, event="purchase")
    found = live.update(more).trending(500, days=days)
    assert dict(found.select("item_id", "score").rows()) == dict(sold["item_id"].value_counts().rows())
    assert found["score"].is_sorted(descending=True)


def test_a_row_from_the_future_does_not_move_the_window(live):
    before = live.trending(days=2)
    assert_frame_equal(live.update({"user_id": 0, "item_id": 179, "timestamp": "2099-01-01"}).trending(days=2), before)


def test_without_times_the_trend_is_popularity(log):
    model = NVHCF(epochs=1).fit(log.drop("timestamp"))
    assert ids(model.trending(1)) == log["item_id"].mode().sort().head(1).to_list()
    with pytest.raises(InputError, match="needs events with times"):
        model.trending(days=7)
    with pytest.raises(InputError, match="above 0"):
        model.trending(days=0)
    with pytest.raises(InputError, match="made for a user"):
        model.trending(filter_seen=False)


def test_similar_items_leave_out_what_has_stopped_selling(live):
    def offered(**rules):
        return set(live.similar_items(0, 500, **rules)["similar_id"])

    live.update({"user_id": 0, "item_id": 1, "timestamp": END + 300 * DAY})  # a pause in the log retires nothing
    assert len(offered()) == 179
    days = range(700)
    live.update(
        {
            "user_id": [n % 400 for n in days],
            "item_id": [n % 20 for n in days],
            "timestamp": [END + n * DAY // 7 for n in days],
        }
    )
    live.update(item_features={"item_id": 900, "genre": "A"})
    assert offered() == {*range(1, 20), 900}
    assert offered(among=[1, 50]) == {1, 50}
    assert 50 in offered(pin={1: 50})
    live.update({"user_id": 0, "item_id": 51})
    assert 51 in offered()


def test_reranking_returns_every_item_once(model, log):
    seen = log.filter(user_id=0)["item_id"][0]
    lists = model.rerank([0, "guest", 0], [901, 170, seen, 900, 171, 901, 170], columns="genre")
    assert lists["rank"].to_list() == [1, 2, 3, 4, 5] * 3
    assert lists["user_id"].to_list() == ["0"] * 5 + ["guest"] * 5 + ["0"] * 5
    assert ids(lists)[:5] == [*ids(model.recommend(0, items=[170, seen, 171], filter_seen=False)), 901, 900]
    assert lists["score"].is_null().to_list() == lists["genre"].is_null().to_list() == ([False] * 3 + [True] * 2) * 3


def test_an_unknown_item_meets_the_rules_as_one_without_values(default):
    def reranked(**rules):
        return ids(default.rerank(0, ["x", 1, "y"], **rules))

    assert reranked(where={"in_stock": True}) == [1]
    assert reranked(where={"genre": {"not": "B"}}) == ["x", "y"]
    with pytest.warns(DataWarning, match="in exclude"):
        assert reranked(exclude={"user_id": [0, 1], "item_id": ["x", "y"]}) == ["1", "y"]
    assert reranked(k=1, offset=2) == ["y"]
    assert default.rerank(0, []).is_empty()


def test_a_visitor_who_signs_in_is_merged_once(live):
    own = live.events(0)
    visit = {"user_id": ["v"] * 2, "item_id": [4, 7], "event": ["purchase", "view"], "timestamp": [END, END + 9]}
    live.update(visit, user_features={"user_id": ["v", 0], "segment": ["B", "A"], "country": ["FR", None]})
    expected = pl.concat([own, live.events("v").with_columns(user_id=pl.lit(0, pl.Int64))]).sort("timestamp")
    for _ in range(2):
        live.merge_users("v", into=0).merge_users(0, into="0")
        assert_frame_equal(live.events(0).sort("timestamp"), expected)
    assert "v" not in live.user_ids.to_list()
    assert live.user_table.select("segment", "country").row(0) == ("A", "FR")
    assert not {4, 7} & set(ids(live.recommend(0, 500)))
    assert len(live.merge_users([0, 1], into=5000).events(5000)) == len(expected) + 12
    with pytest.raises(InputError, match="one account"):
        live.merge_users(2, into=[3, 4])


def test_pairs_are_merged_as_if_one_after_the_other(live):
    pairs = [(0, 1), (2, 3), (1, 3), (0, 4), (900, 4), (5, 901)]
    expected = copy.deepcopy(live)
    for user, account in pairs:
        expected.merge_users(user, into=account)
    live.merge_users(*map(list, zip(*pairs, strict=True)))
    assert_frame_equal(live.events(), expected.events(), check_row_order=False)
    assert_frame_equal(live.user_table, expected.user_table)


def test_a_column_for_rules_is_added_without_training(live):
    before = live.recommend(0)
    live.update(item_features={"item_id": [4, 5, 900], "campaign": ["spring", "autumn", "spring"], "margin": [1, 5, 9]})
    live.update(item_features={"item_id": 5, "Campaign": "spring"}, user_features={"user_id": 3, "opted_in": "yes"})
    for model in (live, copy.deepcopy(live).fit_partial(epochs=1)):
        assert sorted(ids(model.recommend("guest", where={"campaign": "spring", "margin": {"gt": 2}}))) == [5, 900]
        assert model.recommend_users(179, where={"opted_in": True})["user_id"].to_list() == [3]
    assert live.item_table.filter(item_id=4)["genre"].item() == "B"
    assert ids(live.recommend(0, exclude=[900])) == ids(before)


def test_a_new_column_is_pointed_out_if_it_looks_misspelt_and_is_not_added_if_the_update_fails(live):
    with pytest.raises(InputError, match="not a number"):
        live.update(user_features={"user_id": 3, "tier": "gold"}, item_features={"item_id": 4, "price": "cheap"})
    assert "tier" not in live.user_table.columns
    with pytest.warns(DataWarning, match="If you meant 'price'"):
        live.update(item_features={"item_id": 4, "prise": 3})


def test_nobody_is_offered_themselves():
    follows = [(f"u{a}", f"u{b}") for a in range(40) for b in range(40) if a != b and (a + b) % 4 == 0]
    model = NVHCF(epochs=1).fit(pl.DataFrame(follows, ["user_id", "item_id"], orient="row"))
    for lists in (model.recommend(k=99), model.recommend_users(model.item_ids, 99)):
        assert len(lists) == 40 * 39 - len(follows)
        assert not (lists["user_id"] == lists["item_id"]).any()


def test_a_later_export_of_orders_describes_its_new_items(log, catalogue):
    model = NVHCF(epochs=1).fit(log.join(catalogue.select("item_id", "genre"), on="item_id"))
    model.update({"user_id": 0, "item_id": 900, "genre": "D"})
    assert ids(model.trending(where={"genre": "D"})) == [900]
