"""Past purchases and baskets."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import InputError

c = pl.col


def events(*items, event="purchase", at=1_700_900_000):
    return pl.DataFrame({"item_id": items}).with_columns(event=pl.lit(event), timestamp=at + pl.int_range(pl.len()))


HISTORY = pl.concat([events(3, 6, 9, 15), events(12, event="view"), events(6, event="return", at=1_700_990_000)])


def test_purchases_return_at_their_ordinary_scores_but_views_and_returns_do_not(model):
    everything = model.recommend("guest", 1000, history=HISTORY, filter_seen=False, exclude=[9])
    again = model.recommend("guest", 1000, history=HISTORY, buy_again=True, exclude=[9])
    assert_frame_equal(again.drop("rank"), everything.remove(c("item_id").is_in([6, 12])).drop("rank"), abs_tol=1e-5)
    only = model.recommend("guest", 1000, history=HISTORY, buy_again="only", exclude=[9])
    assert_frame_equal(only.drop("rank"), everything.filter(c("item_id").is_in([3, 15])).drop("rank"), abs_tol=1e-5)


def test_each_user_gets_their_own_purchases_under_the_rules(default, log):
    lists = default.recommend([0, "guest", 1], 100, buy_again="only", where={"in_stock": True}, max_per={"genre": 99})
    bought = log.filter(c("user_id") < 2, c("item_id") % 7 != 0, event="purchase")
    assert sorted(lists.select(c("user_id").cast(int), "item_id").rows()) == sorted(bought[:, :2].rows())


def test_a_basket_lets_likes_return_and_never_its_own_items(model):
    asked = {"k": 1000, "history": HISTORY, "basket": [3, 21]}
    assert set(model.item_ids) - set(model.recommend("guest", **asked, pin={1: 21})["item_id"]) == {3, 21, 6}
    assert len(model.recommend("guest", **asked, filter_seen=True)) == len(model.item_ids) - 6
    assert len(model.recommend("guest", **asked, filter_seen=False)) == len(model.item_ids) - 2


def test_a_basket_is_a_history_of_one_moment(default):
    lists = default.recommend(0, basket=[4, 7, 10])
    assert_frame_equal(lists, default.recommend(0, basket=[10, 4, 7]), abs_tol=1e-5)
    assert_frame_equal(lists, default.recommend(0, history=[4, 7, 10], exclude=[4, 7, 10], filter_seen=False))


def test_several_users_bring_their_baskets_as_pairs(default):
    together = default.recommend([0, 1, 2], basket={"user_id": [0, 0, 2], "item_id": [4, 7, 5]})
    alone = [default.recommend(user, basket=own) for user, own in enumerate([[4, 7], [], [5]])]
    assert_frame_equal(together, pl.concat(alone), abs_tol=1e-4)
    with pytest.raises(InputError, match="user"):
        default.recommend([0, 1], basket=[4])
