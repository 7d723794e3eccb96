"""The demo's walk through a generated shop."""

import time
from typing import NamedTuple

import polars as pl

from nvhcf import NVHCF
from nvhcf.cli.console import show, show_table
from nvhcf.data.shop import Shop
from nvhcf.evaluation.lists import score_lists

SHOWN = 5
K = 10


class Split(NamedTuple):
    """The shop as the model knows it in training, and what comes afterwards."""

    past: Shop
    new_users: pl.DataFrame
    new_items: pl.DataFrame
    future: pl.DataFrame  # pairs that are not in `past`


def tour(shop: Shop, seed: int, threads: int | None) -> None:
    split = hold_out(shop)
    show(
        f"A generated shop (no real people or products): {len(shop.users):,} customers, {len(shop.items):,} products, "
        f"{len(shop.events):,} purchases.\nThe latest fifth of the purchases, {len(split.new_users)} customers and "
        f"{len(split.new_items)} products are kept out of training."
    )
    started = time.perf_counter()
    model = NVHCF(seed=seed, threads=threads).fit(*split.past)
    show(f"Trained in {time.perf_counter() - started:.1f} s.")

    _show_regular(model, split.past)
    _show_basket(model, split.past)
    _show_visitor(model, split.past)
    model.update(item_features=split.new_items)
    _show_new_product(model, split)
    show(f"\nNDCG@{K} on the purchases that were kept out, against a list of bestsellers:")
    show_table(measure(model, split))
    show("New products have no sales, so for them the bestseller order is arbitrary.")


def hold_out(shop: Shop) -> Split:
    new_user, new_item = pl.col("user_id") % 10 == 0, pl.col("item_id") % 20 == 0
    past = shop.events.head(len(shop.events) * 4 // 5).filter(~new_user, ~new_item)
    future = shop.events.select("user_id", "item_id").unique().join(past, on=["user_id", "item_id"], how="anti")
    known = Shop(past, shop.users.filter(~new_user), shop.items.filter(~new_item))
    return Split(known, shop.users.filter(new_user), shop.items.filter(new_item), future)


def measure(model: NVHCF, split: Split) -> pl.DataFrame:
    """Both recommenders choose from the same products, and leave out what a customer has already bought."""
    past = split.past
    sales = past.events.group_by("item_id").agg(buyers=pl.col("user_id").n_unique())
    groups = {
        "regulars": (past.events["user_id"], past.items),
        "new visitors, by profile alone": (split.new_users["user_id"], past.items),
        "new products, among themselves": (past.events["user_id"], split.new_items),
    }
    rows = []
    for group, (members, products) in groups.items():
        truth = split.future.filter(pl.col("user_id").is_in(members.implode())).join(products, "item_id", "semi")
        users = truth.select("user_id").unique().sort("user_id")
        profiles = split.new_users.join(users, "user_id", "semi")
        ours = model.recommend(
            users["user_id"], K, items=products["item_id"], user_features=profiles if len(profiles) else None
        )
        bestsellers = (
            users.join(products.select("item_id").join(sales, "item_id", "left"), how="cross")
            .join(past.events, ["user_id", "item_id"], "anti")
            .sort("buyers", "item_id", descending=True, nulls_last=True)
            .with_columns(rank=pl.int_range(1, pl.len() + 1).over("user_id"))
            .filter(pl.col("rank") <= K)
        )
        score, baseline = (score_lists(lists, truth, K)["ndcg"].to_numpy().mean() for lists in (ours, bestsellers))
        rows.append((group, len(users), score, baseline, f"{score / baseline:.1f}x"))
    return pl.DataFrame(rows, schema=["for", "customers", "nvhcf", "bestsellers", "lift"], orient="row")


def _show_regular(model: NVHCF, past: Shop) -> None:
    bought = past.events.group_by("user_id").agg(pl.col("item_id").unique(maintain_order=True))
    user, items = bought.sort((pl.col("item_id").list.len().cast(int) - 12).abs(), "user_id").row(0)
    show(f"\nA regular: customer {user} has bought {len(items)} products, most lately")
    _show_products(pl.DataFrame({"item_id": items[-SHOWN:]}), past.items)
    show("and is offered")
    _show_products(model.recommend([user], SHOWN), past.items)
    show("Of what they have bought before, these are the most due again:")
    _show_products(model.recommend([user], 3, buy_again="only"), past.items)


def _show_basket(model: NVHCF, past: Shop) -> None:
    show("\nTrending now:")
    _show_products(model.trending(SHOWN), past.items)
    [tent] = model.trending(1, where={"name": {"contains": "tent"}}, columns=["name"]).to_dicts()
    show(f"Bought together with the {tent['name']}:")
    _show_products(model.bought_together(tent["item_id"], 3).select(item_id="similar_id"), past.items)
    [stove] = model.trending(1, where={"name": {"contains": "stove"}}, columns=["name"]).to_dicts()
    show(f"To complete a basket with that and the {stove['name']}:")
    _show_products(model.recommend("guest", 3, basket=[tent["item_id"], stove["item_id"]]), past.items)


def _show_visitor(model: NVHCF, past: Shop) -> None:
    profile = pl.DataFrame({"user_id": ["guest"], "segment": ["Camping"]})
    show("\nA new visitor, of whom we know only that their segment is Camping:")
    _show_products(model.recommend(["guest"], SHOWN, user_features=profile), past.items)
    clicks = past.items.filter(pl.col("name").str.contains("Guitar")).head(3).select("item_id", user_id=pl.lit("guest"))
    show(f"The same visitor after looking at {len(clicks)} guitars, with no retraining:")
    _show_products(model.recommend(["guest"], SHOWN, history=clicks, user_features=profile), past.items)


def _show_new_product(model: NVHCF, split: Split) -> None:
    product = split.new_items.row(0, named=True)
    show(f"\nA new product that nobody has bought, {product['name']} ({product['genre']}), best suits")
    best = model.recommend_users(product["item_id"], SHOWN)
    bought = split.past.events.join(split.past.items, "item_id")
    habits = bought.group_by("user_id").agg(pl.col("genre").mode().min().alias("buys mostly"))
    audience = best.select("user_id").join(split.past.users, "user_id", maintain_order="left")
    show_table(audience.select("user_id", "segment").join(habits, "user_id", "left", maintain_order="left"))


def _show_products(lists: pl.DataFrame, items: pl.DataFrame) -> None:
    products = lists.select("item_id").join(items, "item_id", maintain_order="left")
    show_table(products.select("name", "genre", pl.col("price").cast(pl.Decimal(scale=2))))
