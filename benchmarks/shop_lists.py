"""Are the lists of a shop better than the counts that they replace? Trained on a timed log up to a date.

python benchmarks/shop_lists.py FOLDER... [--dev]

The model learns from the first nine tenths of the events, and is measured on the last tenth. With --dev it learns from
eight tenths and is measured on the ninth, which is where constants are to be chosen.
"""

import argparse
import warnings
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from data import PAIR, K, header, name_of, ndcg, row, table

from nvhcf import NVHCF, DataWarning

AUDIENCE = 200
AUDIENCE_ITEMS = 300
BASKETS = 1500
SIMILAR_ITEMS = 2000
c = pl.col


class Periods(NamedTuple):
    past: pl.DataFrame
    later: pl.DataFrame

    def last(self, days: int) -> pl.DataFrame:
        return self.past.filter(c("timestamp") > c("timestamp").max() - timedelta(days))


def periods(folder: Path, dev: bool) -> Periods:
    log = table(folder, "interactions").sort("timestamp", *PAIR)
    start = log["timestamp"][int(len(log) * (0.8 if dev else 0.9))]
    log = log.filter(c("timestamp") < log["timestamp"][int(len(log) * 0.9)]) if dev else log
    return Periods(log.filter(c("timestamp") < start), log.filter(c("timestamp") >= start))


def trained(folder: Path, data: Periods) -> NVHCF:
    items = table(folder, "items")
    sold = None if items is None else items.join(data.past, on="item_id", how="semi")
    return NVHCF().fit(data.past, table(folder, "users"), sold)


def basket_pairs(events: pl.DataFrame) -> pl.DataFrame:
    """For each ordered pair of items, the baskets that hold both."""
    lines = events.select("basket_id", "item_id").unique()
    pairs = lines.join(lines.rename({"item_id": "similar_id"}), on="basket_id").filter(c("item_id") != c("similar_id"))
    return pairs.group_by("item_id", "similar_id").len()


def together(model: NVHCF, data: Periods) -> tuple[float, float]:
    """The share of the later baskets' pairs whose second item is in the list of the first: ours, and by counts."""
    truth = basket_pairs(data.later).join(data.past, on="item_id", how="semi")
    recent = data.last(90)
    sales = recent.group_by(similar_id="item_id").agg(sales=pl.len())
    counted = basket_pairs(recent).join(sales, on="similar_id").sort("len", "sales", "similar_id", descending=True)
    rival = counted.group_by("item_id").head(K)
    ours = model.bought_together(truth["item_id"].unique().sort(), K)
    covered = (truth.join(lists, on=["item_id", "similar_id"], how="semi")["len"].sum() for lists in (ours, rival))
    return tuple(count / truth["len"].sum() for count in covered)


def completed(model: NVHCF, data: Periods) -> tuple[float, float]:
    """NDCG on half of each user's first later basket, given the other half as `basket`, and as a timed `history`."""
    lines = data.later.filter(c("timestamp") == c("timestamp").min().over("user_id"))
    lines = lines.unique(PAIR, maintain_order=True).filter(pl.len().over("user_id") > 1)
    users = lines["user_id"].unique().sort().shuffle(0).head(BASKETS)
    lines = lines.filter(c("user_id").is_in(users.implode())).sample(fraction=1, shuffle=True, seed=0)
    is_shown = pl.int_range(pl.len()).over("user_id") < pl.len().over("user_id") // 2
    shown, truth = lines.filter(is_shown), lines.filter(~is_shown).select(PAIR)
    as_basket = model.recommend(users, K, basket=shown.select(PAIR))
    as_history = model.recommend(users, K, history=shown, exclude=shown.select(PAIR), filter_seen=False)
    return ndcg(truth, as_basket), ndcg(truth, as_history)


def audience_items(data: Periods) -> np.ndarray:
    """A shop mails about what sells, so they are drawn by their sales in the last 30 days."""
    sales = data.last(30).group_by("item_id").len().sort("item_id")
    chances = sales["len"].to_numpy() / sales["len"].sum()
    return np.random.default_rng(0).choice(sales["item_id"], AUDIENCE_ITEMS, replace=False, p=chances)


def buyers_among(lists: pl.DataFrame, data: Periods) -> int:
    return len(lists.join(data.later, on=PAIR, how="semi").join(data.past, on=PAIR, how="anti"))


def most_active(events: pl.DataFrame, items: np.ndarray, data: Periods) -> pl.DataFrame:
    """For each item, the customers with the most events, among those who have not had it."""
    activity = events.group_by("user_id").len().sort("len", "user_id", descending=True).head(20 * AUDIENCE)
    pairs = pl.DataFrame({"item_id": items}).join(activity, how="cross", maintain_order="left_right")
    return pairs.join(data.past, on=PAIR, how="anti", maintain_order="left").group_by("item_id").head(AUDIENCE)


def audiences(model: NVHCF, data: Periods) -> tuple[int, int]:
    """Later first-time buyers in our audiences, and among the most active customers by the best of three windows."""
    items = audience_items(data)
    rivals = (most_active(events, items, data) for events in (data.past, data.last(90), data.last(30)))
    return buyers_among(model.recommend_users(items, AUDIENCE), data), max(buyers_among(own, data) for own in rivals)


def stale(model: NVHCF, data: Periods) -> tuple[float, float]:
    """The share of slots that go to items without a sale for 60 days: by default, and if all items may be offered."""
    items = data.last(30)["item_id"].unique().sort().shuffle(0).head(SIMILAR_ITEMS)
    unsold = data.past.join(data.last(60), on="item_id", how="anti")["item_id"].unique().implode()
    lists = (model.similar_items(items, K, among=among) for among in (None, model.item_ids))
    return tuple(own["similar_id"].is_in(unsold).mean() for own in lists)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--dev", action="store_true")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The model does not know", DataWarning)  # later baskets hold new items
    header("log", "measure", "nvhcf", "rival")
    for folder in arguments.folders:
        data = periods(folder, arguments.dev)
        model = trained(folder, data)
        name = name_of(folder.parent if folder.name == "timed" else folder)
        if "basket_id" in data.past.columns:
            row(name, "pairs covered by `bought_together`", *(f"{share:.2%}" for share in together(model, data)))
            row(name, "NDCG of `basket`", *(f"{figure:.4f}" for figure in completed(model, data)))
        row(name, "buyers found by `recommend_users`", *audiences(model, data))
        row(name, "stale slots of `similar_items`", *(f"{share:.1%}" for share in stale(model, data)))


if __name__ == "__main__":
    main()
