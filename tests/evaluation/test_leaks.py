"""One order export, whose columns describe items and users: none of its test part may reach a model."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, Settings
from nvhcf.evaluation.comparison import make_experiment
from nvhcf.evaluation.plan import Plan
from nvhcf.evaluation.tidy import Tidy

QUICK = Settings(epochs=1, dim=8)
SINCE = datetime(2024, 1, 1) + timedelta(hours=500)


@pytest.fixture(scope="module")
def orders():
    """600 orders of three lines. Every tenth is a guest's, and the items from 60 on are launched in the test period."""
    random = np.random.default_rng(0)
    order = np.arange(600).repeat(3)
    customer = random.integers(80, size=600).repeat(3)
    item = random.integers(np.where(order < 500, 60, 70))
    return pl.DataFrame({"order_id": order, "customer_id": customer, "sku": item}).with_columns(
        customer_id=pl.when(pl.col("order_id") % 10 > 0).then("customer_id"),
        order_date=datetime(2024, 1, 1) + pl.duration(hours="order_id"),
        quantity=pl.Series(random.integers(1, 4, len(order))),
        brand=pl.format("brand {}", pl.col("sku") // 10),
        country=pl.format("country {}", pl.col("customer_id") % 4),
    )


def experiment_of(*tables, **plan):
    return make_experiment(Tidy.read(*tables, QUICK), Plan(**plan))


def training_of(experiment):
    data = experiment.training.dataset
    return data.user_rows.table, data.item_rows.table, pl.DataFrame(vars(data.events))


@pytest.mark.filterwarnings("ignore::nvhcf.DataWarning")
@pytest.mark.parametrize("given", ["nothing", "the log", "a copy", "some of its columns", "one id each"])
def test_what_training_reads_is_the_same_whatever_happens_later(given, orders, tmp_path):
    later = pl.col("order_date") >= SINCE
    other_future = orders.with_columns(
        sku=pl.when(later).then(pl.col("sku") // 10 * 10).otherwise("sku"),
        quantity=pl.when(later).then(50).otherwise("quantity"),
    )
    found = []
    for log in (orders, other_future):
        log.write_csv(tmp_path / "copy.csv")
        copies = {"the log": log, "a copy": tmp_path / "copy.csv", "some of its columns": log.drop("order_id")}
        tables = [copies.get(given)] * 2
        if given == "one id each":
            tables = [log.select("customer_id", "brand"), log.select("sku", "country").unique()]
        found.append(training_of(experiment_of(log, *tables, since=SINCE)))
    alone = training_of(experiment_of(orders, None, None, since=SINCE))
    for first, second, expected in zip(*found, alone, strict=True):
        assert_frame_equal(first, second)
        assert_frame_equal(first, expected)
    users, items, _ = alone
    assert (users.columns, items.columns, len(items)) == (["country"], ["brand"], 60)


def test_a_replay_keeps_baskets_guests_and_columns(orders):
    replay = experiment_of(orders, None, None, since=SINCE)
    assert len(replay.training.dataset.guest_events) == 150
    assert "basket" in replay.truth["scenario"]
    assert not replay.truth["user_id"].has_nulls()
    replay.fit(model := NVHCF(replay.settings))
    assert "brand 6" not in model.item_table["brand"]
    assert len(replay.predict(model)) == 10 * len(replay.lists)
    assert "brand 6" in model.item_table["brand"]


@pytest.mark.parametrize("split", ["time", "random", "latest", "new-users", "cold-users"])
def test_every_split_keeps_all_rows_and_columns(split, orders):
    holdout = experiment_of(orders, None, None, split=split)
    train, test = holdout.split.train.events, holdout.split.test
    assert len(train) + len(test) == len(orders)
    assert {"basket_id", "quantity", "brand", "country"} <= set(train.columns) <= set(test.columns)
    assert len(holdout.ndcg(holdout.run(NVHCF(holdout.settings)))) == len(holdout.users) > 0
