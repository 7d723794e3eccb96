"""What the model learns from logs with a planted order, baskets, repeats and launches."""

import copy

import numpy as np
import polars as pl
import pytest

from nvhcf import NVHCF

c = pl.col
START, HOUR, DAY = 1_700_000_000, 3600, 86_400
SUPPLIES = 100  # the grocer's first item that is bought again


def ids(lists):
    return lists["item_id"].to_list()


def test_the_latest_likes_count_most_and_the_list_looks_ahead():
    random = np.random.default_rng(0)
    walks = (random.integers(0, 120, (600, 1)) + random.integers(1, 4, (600, 16)).cumsum(axis=1)) % 120
    users, steps = np.indices(walks.shape).reshape(2, -1)
    model = NVHCF().fit({"user_id": users, "item_id": walks.ravel(), "timestamp": START + 20 * users + steps})
    for likes in ([10, 12, 14, 70, 72, 74], [70, 72, 74, 10, 12, 14]):
        history = {"item_id": likes, "timestamp": START + 12_000 + np.arange(6)}
        assert set(ids(model.recommend("guest", 3, history=history))) == {likes[-1] + step for step in (1, 2, 3)}


@pytest.fixture(scope="module")
def orders():
    """An order has two pairs of items 2n and 2n + 1 that are new to the user. Every other one has the user's supply."""
    random, rows = np.random.default_rng(0), []
    for user in range(200):
        start, supply = START + int(random.integers(7 * DAY)), SUPPLIES + int(random.integers(20))
        for week, pairs in enumerate(random.permutation(SUPPLIES // 2)[:20].reshape(10, 2).tolist()):
            items = [2 * pair + half for pair in pairs for half in (0, 1)] + [supply] * ((week + user) % 2)
            rows += [(user, item, f"{user}-{week}", start + 7 * DAY * week + line) for line, item in enumerate(items)]
    return pl.DataFrame(rows, ["user_id", "item_id", "order_id", "timestamp"], orient="row")


@pytest.fixture(scope="module")
def grocer(orders):
    return NVHCF(threads=2).fit(orders)


def test_what_shares_baskets_is_bought_together_and_completes_one(grocer):
    together = grocer.bought_together(range(SUPPLIES), 1)
    assert (together["similar_id"] == together["item_id"] ^ 1).mean() > 0.95
    assert set(ids(grocer.recommend("guest", 2, basket=[10, 41]))) == {11, 40}


def test_a_customers_basket_is_completed_too(grocer, orders):
    had = set(orders.filter(user_id=0)["item_id"])
    item = min(set(range(SUPPLIES)) - had)
    assert item ^ 1 in ids(grocer.recommend(0, 2, basket=[item]))


def test_supplies_come_back_and_other_things_do_not(grocer, orders):
    due = range(1, 200, 2)  # the others bought theirs in their last order
    assert (grocer.recommend(due, 1, buy_again="only")["item_id"] >= SUPPLIES).mean() > 0.95
    again = grocer.recommend(due, buy_again=True).join(orders, on=["user_id", "item_id"], how="semi")
    assert (again["item_id"] >= SUPPLIES).sum() > 95
    assert (again["item_id"] < SUPPLIES).sum() < 50
    supply = orders.filter(user_id=1)["item_id"].max()
    assert grocer.explain(1, supply).filter(kind="repeat")["effect"].item() > 0


def test_a_supply_that_is_due_outranks_one_that_was_just_bought(grocer):
    leads = (
        grocer.recommend(k=200, buy_again=True)
        .group_by("user_id")
        .agg(lead=c("score").filter(c("item_id") >= SUPPLIES).max() - c("score").filter(c("item_id") < SUPPLIES).max())
    )
    due, fresh = (leads.filter(c("user_id") % 2 == odd)["lead"].mean() for odd in (1, 0))  # as the last order went
    assert due > fresh + 1


def test_an_unknown_item_of_the_history_can_be_offered_again(grocer):
    history = {"item_id": [900, 900, 900], "timestamp": [START + week * 7 * DAY for week in (4, 6, 8)]}
    lists = grocer.recommend("guest", 200, history=history, filter_seen=False)
    batches = grocer.recommend_batches(["guest"], 200, history=history, filter_seen=False)
    assert 900 in ids(lists)
    assert pl.concat(batches).equals(lists)
    assert 900 not in grocer.item_ids


def test_the_order_of_rows_and_the_number_of_threads_change_nothing(grocer, orders):
    other = NVHCF(threads=1).fit(orders.sample(fraction=1, shuffle=True, seed=0))
    assert other.recommend(filter_seen=False).equals(grocer.recommend(filter_seen=False))
    more = orders.filter(c("user_id") < 9).with_columns(c("timestamp") + 80 * DAY, c("order_id") + "b")
    live = copy.deepcopy(grocer).update(more)
    assert other.update(more.reverse()).recommend(filter_seen=False).equals(live.recommend(filter_seen=False))


@pytest.fixture(scope="module")
def newspaper():
    """An article comes out every hour, and is read for a few hours."""
    random = np.random.default_rng(0)
    item = random.choice(200, 9000, p=random.dirichlet(np.ones(200)))
    times = START + (HOUR * (item + random.exponential(3, len(item)))).astype(int)
    log = pl.DataFrame({"user_id": random.integers(400, size=len(item)), "item_id": item, "timestamp": times})
    log = log.filter(c("timestamp") < START + 200 * HOUR).sort("timestamp").unique(["user_id", "item_id"], keep="first")
    return NVHCF().fit(log, item_features={"item_id": range(200), "section": ["home", "world"] * 100})


@pytest.mark.parametrize("features", [None, {"item_id": 900, "section": "home"}])
def test_an_item_that_takes_off_after_the_fit_rises_within_a_few_events(newspaper, features):
    model = copy.deepcopy(newspaper).update(item_features=features)
    model.update({"user_id": range(8), "item_id": [900] * 8, "timestamp": START + 200 * HOUR + 60 * np.arange(8)})
    assert ids(model.recommend(range(100, 200), 5)).count(900) > 90
    assert 900 in ids(model.recommend("guest", 5))
    assert model.explain(100, 900).filter(kind="trend")["effect"].item() > 0


def test_an_impression_lowers_a_score_for_a_while_and_hides_nothing(default, log):
    [item], now = ids(default.recommend(0, 1)), log["timestamp"].max()

    def lowered_by(times, days_ago):
        shown = {"user_id": [0] * times, "item_id": [item] * times, "event": ["impression"] * times}
        model = copy.deepcopy(default).update(shown | {"timestamp": now - days_ago * DAY - np.arange(times)})
        scores = (each.recommend(0, items=[item])["score"].item() for each in (default, model))
        return next(scores) - next(scores)

    assert lowered_by(5, 0) > lowered_by(1, 0) > 0.1
    assert lowered_by(5, 30) == pytest.approx(0, abs=0.05)


ODD_TIMES = {
    "one user": lambda log: log.with_columns(user_id=0),
    "one item": lambda log: log.with_columns(item_id=0),
    "one timestamp": lambda log: log.with_columns(timestamp=START),
    "two dates": lambda log: log.with_columns(timestamp=START + DAY * (c("item_id") % 2)),
    "half without a time": lambda log: log.with_columns(pl.when(pl.int_range(pl.len()) % 5 < 3).then("timestamp")),
    "only guests at the end": lambda log: log.with_columns(pl.when(c("timestamp") < START + 45 * DAY).then("user_id")),
    "one event a user": lambda log: log.with_columns(user_id=pl.int_range(pl.len())),
    "one row in 2099": lambda log: pl.concat([log, log[:1].with_columns(timestamp=pl.lit(4_070_908_800))]),
    "two events": lambda log: log[:2],
}


@pytest.mark.filterwarnings("ignore::nvhcf.DataWarning")
@pytest.mark.parametrize("change", ODD_TIMES.values(), ids=ODD_TIMES)
def test_an_odd_log_is_fitted_and_served(orders, change):
    model = NVHCF(epochs=1, dim=4, user_column="user_id").fit(change(orders.filter(c("user_id") < 20)))
    model.update({"user_id": [0, 7000], "item_id": [7000, 7001]})
    lists = model.recommend([0, 7000, 8000], 3, filter_seen=False, details=True)
    assert len(lists) == 9
    assert np.isfinite(lists.select("score", "score_std").to_numpy()).all()
    for other in (
        model.trending(),
        model.bought_together(7000),
        model.similar_items(7000),
        model.recommend_users(7000),
    ):
        assert other["score"].is_finite().all()
        assert len(other)
