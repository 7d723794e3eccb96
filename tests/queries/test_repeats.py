"""A shop in which items below 30 are bought again and again, and the others once."""

import copy

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import NVHCF, DataWarning

c = pl.col


@pytest.fixture(scope="module")
def grocer(log):
    staples = log.filter(c("item_id") < 30, event="purchase")
    again = [staples.with_columns(c("timestamp") + week * 604_800) for week in (1, 2, 3)]
    return NVHCF(epochs=10).fit(pl.concat([log, *again]))


def basket(*items, event="purchase"):
    return pl.DataFrame({"item_id": items}).with_columns(
        event=pl.lit(event), timestamp=1_800_000_000 + pl.int_range(pl.len())
    )


def test_staples_come_back_most_often_bought_first_and_durables_do_not(grocer):
    items = grocer.recommend("guest", history=basket(6, 6, 6, 3, 60, 63), buy_again=True)["item_id"].to_list()
    assert items[0] == 6
    assert 3 in items
    assert not {60, 63} & set(items)


def test_the_other_items_keep_their_scores(grocer):
    history = basket(6, 6, 60)
    lists = grocer.recommend("guest", 1000, history=history, buy_again=True).filter(~c("item_id").is_in([6, 60]))
    assert_frame_equal(lists.drop("rank"), grocer.recommend("guest", 1000, history=history).drop("rank"), abs_tol=1e-5)


def test_views_returns_and_denied_items_stay_out(grocer):
    history = pl.concat(
        [basket(3, 6, 9), basket(12, event="view"), basket(6, event="return").with_columns(c("timestamp") + 99)]
    )
    items = set(grocer.recommend("guest", 1000, history=history, buy_again=True, exclude=[9])["item_id"])
    assert items & {3, 6, 9, 12} == {3}


def test_a_live_model_learns_of_repeats_as_a_reloaded_one_does(grocer):
    model = copy.deepcopy(grocer)
    model.recommend(0, buy_again=True)
    model.update(basket(900, 900, 900, 60, 60).with_columns(user_id=0))
    lists = model.recommend([0, 1, 2], buy_again=True)
    assert 900 in lists.filter(user_id=0)["item_id"]
    assert_frame_equal(lists, copy.deepcopy(model).recommend([0, 1, 2], buy_again=True))


def test_a_log_without_repeats_is_pointed_out(model):
    with pytest.warns(DataWarning, match="no repeats"):
        assert len(model.recommend([0, "guest"], buy_again=True)) == 20
