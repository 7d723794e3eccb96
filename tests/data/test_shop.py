import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf.data.shop import PRODUCTS, generate_shop
from nvhcf.errors import InputError


@pytest.fixture(scope="module")
def generated():
    return generate_shop(users=5000, items=2000, events=150_000)


@pytest.mark.parametrize("sizes", [(1, 1, 1), (50, 3, 10), (7, 9000, 40), (300, 100, 1_100_000)])
def test_any_size_gives_exactly_those_rows_and_only_known_ids(sizes):
    events, users, items = generate_shop(*sizes)
    assert (len(users), len(items), len(events)) == sizes
    assert set(events["user_id"].unique()) <= set(users["user_id"])
    assert set(events["item_id"].unique()) <= set(items["item_id"])
    assert events["timestamp"].is_sorted()


def test_an_empty_shop_is_refused():
    with pytest.raises(InputError, match="at least one"):
        generate_shop(items=0)


def test_the_seed_fixes_the_shop():
    first, again, other = (generate_shop(100, 50, 1000, seed) for seed in (1, 1, 2))
    for table, same, different in zip(first, again, other, strict=True):
        assert_frame_equal(table, same)
        assert not table.equals(different)


def test_activity_and_popularity_have_long_tails(generated):
    activity = generated.events["user_id"].value_counts()["count"]
    popularity = generated.events["item_id"].value_counts()["count"]
    assert len(activity) == 5000
    assert (activity <= 3).mean() > 0.5
    assert activity.max() > 1000
    assert popularity.top_k(200).sum() > 0.4 * popularity.sum()


def test_a_segment_partly_reveals_the_favourite_genre(generated):
    joined = generated.events.join(generated.users, on="user_id").join(generated.items, on="item_id")
    assert 4 / len(PRODUCTS) < (joined["segment"] == joined["genre"]).mean() < 0.7


def test_tastes_are_finer_than_genres(generated):
    products = generated.items.select("item_id", "genre", product=pl.col("tags").list.first())
    events = generated.events.join(products, on="item_id")

    def top_share(events):
        shares = events.group_by("user_id", "genre").agg(n=pl.len(), top=pl.col("product").unique_counts().max())
        return shares.filter(pl.col("n") >= 100).select(pl.col("top") / pl.col("n")).to_series().median()

    assert top_share(events) > 1.5 * top_share(events.with_columns(pl.col("product").shuffle(0).over("genre")))


@pytest.fixture(scope="module")
def lines(generated):
    kinds = generated.items.select("item_id", product=pl.col("tags").list.get(0), style=pl.col("tags").list.get(1))
    return generated.events.join(kinds, on="item_id", maintain_order="left")


def test_events_come_in_baskets_where_companions_meet(lines):
    baskets = lines.group_by("user_id", "timestamp").agg("product")["product"]
    assert 2 < baskets.list.len().mean() < 4
    with_tent = baskets.filter(baskets.list.contains("tent"))
    assert with_tent.list.contains("sleeping bag").mean() > 1.5 * with_tent.list.contains("stove").mean()


def test_what_a_regular_buys_most_is_often_a_supply(lines):
    supplies = [products[-1].lower() for products in PRODUCTS.values()]
    regulars = lines.filter(pl.len().over("user_id") >= 30)
    most_bought = regulars.group_by("user_id").agg(
        pl.col("product").filter(pl.col("item_id") == pl.col("item_id").mode().min()).first()
    )
    assert most_bought["product"].is_in(supplies).mean() > 0.4  # a fifth of the items are supplies


def test_one_style_follows_another(lines):
    firsts = lines.unique(["user_id", "timestamp"], keep="first", maintain_order=True)
    steps = firsts.select("style", later=pl.col("style").shift(-1).over("user_id"))
    assert len(steps.filter(style="starter", later="compact")) > 1.3 * len(
        steps.filter(style="compact", later="starter")
    )
