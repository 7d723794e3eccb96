"""The benchmark data: a folder for each data set, with interactions, users and items as Parquet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from nvhcf import NVHCF
from nvhcf.evaluation import score_lists

SCENARIOS = ("warm", "few_shot", "cold_user", "cold_item", "fresh_item")
PAIR = ["user_id", "item_id"]
K = 10
REVEALED = 3


@dataclass(frozen=True)
class Split:
    """A fifth of the users and of the items are new, and a fifth of each other user's likes are held out."""

    train: pl.DataFrame
    users: pl.DataFrame | None
    items: pl.DataFrame | None
    new_users: pl.DataFrame | None
    new_items: pl.DataFrame
    history: dict[str, pl.DataFrame]  # by scenario
    truth: dict[str, pl.DataFrame]


def table(folder: Path, name: str) -> pl.DataFrame | None:
    path = folder / f"{name}.parquet"
    return pl.read_parquet(path) if path.exists() else None


def likes(folder: Path) -> pl.DataFrame:
    events = table(folder, "interactions")
    return events.filter(pl.col("rating") >= 4) if "rating" in events.columns else events


def split(folder: Path, seed: int) -> Split:
    random = np.random.default_rng(seed)
    pairs = likes(folder).select(PAIR).unique().sort(PAIR).sample(fraction=1, shuffle=True, seed=seed)
    new = {side: pairs[side].unique().sort().sample(fraction=0.2, seed=seed) for side in PAIR}

    def among(frame: pl.DataFrame | None, side: str, ids: pl.Series, how: str = "semi") -> pl.DataFrame | None:
        return None if frame is None else frame.join(ids.unique().to_frame(), on=side, how=how, maintain_order="left")

    place, count = pl.int_range(pl.len()).over("user_id"), pl.len().over("user_id")
    old = among(among(pairs, "user_id", new["user_id"], "anti"), "item_id", new["item_id"], "anti")
    train = old.filter(place >= count // 5)
    arrivals = among(among(pairs, "user_id", new["user_id"]), "item_id", train["item_id"])
    launches = among(among(pairs, "item_id", new["item_id"]), "user_id", train["user_id"])
    active, early = arrivals.filter(count > REVEALED), pl.Series(random.random(len(launches)) < 0.2)
    users, items = table(folder, "users"), table(folder, "items")
    return Split(
        train,
        among(users, "user_id", train["user_id"]),
        among(items, "item_id", train["item_id"]),
        among(users, "user_id", new["user_id"]),
        among(items, "item_id", new["item_id"]),
        {"few_shot": active.filter(place < REVEALED), "fresh_item": launches.filter(early)},
        {
            "warm": among(old.filter(place < count // 5), "item_id", train["item_id"]),
            "few_shot": active.filter(place >= REVEALED),
            "cold_user": arrivals,
            "cold_item": launches,
            "fresh_item": launches.filter(~early),
        },
    )


def ndcg(truth: pl.DataFrame, lists: pl.DataFrame, k: int = K) -> float:
    """The mean over the users in `truth`."""
    return score_lists(lists, truth, k)["ndcg"].mean()


def our_ndcg(model: NVHCF, data: Split) -> dict[str, float]:
    """In each of SCENARIOS. This adds the new items to the model."""

    def score(scenario: str, **options: object) -> float:
        truth = data.truth[scenario]
        return ndcg(truth, model.recommend(truth["user_id"].unique(), K, **options))

    figures = {
        "warm": score("warm"),
        "few_shot": score("few_shot", history=data.history["few_shot"], user_features=data.new_users),
        "cold_user": score("cold_user", user_features=data.new_users),
    }
    model.update(item_features=data.new_items)
    figures["cold_item"] = score("cold_item", items=data.new_items["item_id"])
    model.update(data.history["fresh_item"])
    return figures | {"fresh_item": score("fresh_item", items=data.new_items["item_id"])}


def name_of(folder: Path) -> str:
    return folder.parent.name if folder.name in ("tables", "timed") else folder.name


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
