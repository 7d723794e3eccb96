import re

import polars as pl
import pytest


@pytest.fixture(scope="module")
def demo(nvhcf, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "shop"
    return nvhcf("demo", "--out", folder).stdout, folder


def test_the_demo_shows_its_cases(demo):
    text, _ = demo
    assert all(phrase in text for phrase in ("A generated shop", "A regular", "A new visitor", "A new product"))
    assert all(phrase in text for phrase in ("due again", "Trending", "Bought together", "complete a basket"))
    profile_only = text.partition("segment is Camping")[2].partition("The same visitor")[0]
    assert profile_only.count("Camping") >= 3


def test_the_demo_beats_bestsellers_for_every_group(demo):
    lifts = [float(lift) for lift in re.findall(r"(\d+\.\d)x", demo[0])]
    assert len(lifts) == 3
    assert min(lifts) > 1.2


def test_the_demos_tables_work_in_the_other_commands(nvhcf, demo):
    assert "60,000" in nvhcf("inspect", demo[1]).stdout


def test_nothing_that_the_demo_measures_is_trained_on(small_shop):
    from nvhcf.cli.tour import hold_out

    past, new_users, new_items, future = hold_out(small_shop)
    pairs = pl.concat([past.events.select(future.columns).unique(), future])
    assert len(pairs) == pairs.n_unique() == small_shop.events.n_unique(future.columns)
    assert not set(new_users["user_id"]) & {*past.events["user_id"], *past.users["user_id"]}
    assert not set(new_items["item_id"]) & {*past.events["item_id"], *past.items["item_id"]}
