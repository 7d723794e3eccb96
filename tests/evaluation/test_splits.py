from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf.evaluation import Tables, at_random, by_time, cold_samples, leave_latest_out, newcomers, with_negatives

PAIR = ["user_id", "item_id"]
SPLITS = [
    by_time,
    at_random,
    partial(at_random, repeats=True),
    leave_latest_out,
    lambda tables: leave_latest_out(Tables(tables.events.with_columns(timestamp=None))),
    partial(newcomers, side="user"),
    partial(newcomers, side="item"),
    partial(cold_samples, side="item"),
]


@pytest.mark.parametrize("split", SPLITS)
def test_every_event_lands_in_one_part_whatever_the_order(split, log):
    first, second = (split(Tables(events)) for events in (log, log.reverse()))
    assert 0 < len(first.test) == len(log) - len(first.train.events)
    assert first.test.join(first.train.events, on=PAIR).is_empty()
    assert first.test.equals(second.test)
    assert_frame_equal(first.train.events, second.train.events, check_row_order=False)


def test_one_moment_is_never_split_and_undated_events_are_in_neither_part():
    events = pl.DataFrame({"user_id": range(11), "item_id": 1, "timestamp": [1] * 9 + [2, None]})
    split = by_time(Tables(events))
    assert (split.since, len(split.train.events), len(split.test)) == (2, 9, 1)


def test_the_latest_like_goes_with_all_that_followed():
    rows = [(1, "a", 1, True), (1, "b", 2, True), (1, "b", 3, True), (1, "a", 4, True), (1, "c", 5, False)]
    rows += [(2, "a", 1, True), (2, "b", 2, False)]
    tables = Tables(pl.DataFrame(rows, [*PAIR, "timestamp", "is_like"], orient="row"))
    assert sorted(leave_latest_out(tables).test["timestamp"]) == [2, 3, 4, 5]
    assert sorted(leave_latest_out(tables, repeats=True).test["timestamp"]) == [4, 5]


def test_tied_times_fall_at_random_and_the_split_nests(log):
    tables = Tables(log.with_columns(timestamp=0))
    outer, other = leave_latest_out(tables, seed=0), leave_latest_out(tables, seed=1)
    inner = leave_latest_out(outer.train)
    assert len(outer.test) == len(inner.test) == log["user_id"].n_unique()
    assert (outer.test["item_id"] == other.test["item_id"]).mean() < 0.15


@pytest.mark.parametrize("side", ["user", "item"])
def test_newcomers_have_no_training_event(side, log):
    split, key = newcomers(Tables(log), side), f"{side}_id"
    assert split.test[key].n_unique() == log[key].n_unique() // 5
    assert split.test.join(split.train.events, on=key).is_empty()


@pytest.mark.parametrize("dtype", [pl.Int16, pl.String])
def test_cold_samples_are_twins_without_events(dtype, log, people):
    log, people = (table.cast({"user_id": dtype}) for table in (log, people))
    split = cold_samples(Tables(log, people), "user")
    cold = split.test.filter("cold")
    assert len(cold) == round(0.3 * len(split.test))
    assert cold.join(split.train.events, on="user_id").is_empty()
    twins, real = (cold.select(user_id=key).join(split.train.users, "user_id") for key in ("user_id", "real_user_id"))
    assert len(twins) == len(cold)
    assert_frame_equal(twins.drop("user_id"), real.drop("user_id"), check_row_order=False)
    drawn = with_negatives(cold, log).select(user_id="real_user_id", item_id="negatives").explode("item_id")
    assert drawn.cast({"user_id": dtype}).join(log, on=PAIR).is_empty()
