"""Useless features must cost nothing, and true ones must win where nothing else is known."""

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop
from nvhcf.evaluation import score_lists

PAIR = ["user_id", "item_id"]


def tables(name, published):
    if name == "shop":
        return generate_shop(users=3000, items=500, events=50_000)
    folder = published(name, "tables")
    events, users, items = (pl.read_parquet(folder / f"{part}.parquet") for part in ("interactions", "users", "items"))
    return events.filter(pl.col("rating") >= 4), users, items


def shuffled(table):
    return table.with_columns(table[table.columns[0]].shuffle(seed=0))


def ndcg(truth, lists):
    return score_lists(lists, truth)["ndcg"].mean()


@pytest.mark.parametrize(("name", "floor"), [("shop", 0.1), ("ml-1m", 0.29)])
def test_features_cost_nothing_warm_and_true_ones_win_cold(name, floor, published):
    events, users, items = tables(name, published)
    pairs = events.select(PAIR).unique().sort(PAIR).sample(fraction=1, shuffle=True, seed=0)
    is_new = pl.col("item_id") % 7 == 0
    old, launches = pairs.filter(~is_new), pairs.filter(is_new)
    test, train = old[: len(old) // 5], old[len(old) // 5 :]

    warm, cold = {}, {}
    for kind, features in {"none": (), "shuffled": map(shuffled, (users, items)), "true": (users, items)}.items():
        model = NVHCF().fit(train, *features)
        warm[kind] = ndcg(test, model.recommend(items=train["item_id"].unique()))
        if kind != "none":
            cold[kind] = ndcg(launches, model.recommend(items=launches["item_id"].unique()))
    assert warm["none"] > floor
    assert warm["shuffled"] >= 0.98 * warm["none"]
    assert warm["true"] >= warm["none"]
    assert cold["true"] > 2 * cold["shuffled"]
