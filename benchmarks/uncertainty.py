"""Does `score_std` predict how far a score moves? Rank correlations with the later movement, on new users and items.

python benchmarks/uncertainty.py FOLDER ...
"""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import polars as pl
from data import PAIR, Split, header, name_of, row, split
from scipy.stats import spearmanr

from nvhcf import NVHCF

NEXT = 10


def correlations(model: NVHCF, data: Split, side: str, arriving: float) -> tuple[float, float]:
    """Each newcomer shows between none and nearly all of its likes, and then `arriving` more come."""
    model, events = deepcopy(model), data.truth["cold_user" if side == "user_id" else "cold_item"]
    sizes = events.group_by(side).len().filter(pl.col("len") >= NEXT).sort(side)
    shown = np.expm1(np.random.default_rng(0).uniform(0, np.log(sizes["len"].to_numpy() - NEXT + 2))).astype(int)
    sizes = sizes.with_columns(shown=shown)
    events = events.join(sizes, on=side, maintain_order="left")
    events = events.with_columns(late=pl.int_range(pl.len()).over(side) - pl.col("shown"))
    early = events.filter(pl.col("late") < 0).select(PAIR)
    if side == "user_id":
        lists = model.update(early, user_features=data.new_users).recommend(sizes[side], details=True)
    else:
        model.update(early, item_features=data.new_items)
        lists = model.recommend(model.user_ids.head(1000), items=sizes[side], details=True)
    model.update(events.filter(pl.col("late").is_between(0, arriving, closed="left")).select(PAIR))
    moved = (model.predict(lists)["score"] - lists["score"]).abs()
    counts = lists.join(sizes, on=side, maintain_order="left")["shown"]
    return float(spearmanr(lists["score_std"], moved)[0]), float(spearmanr(-counts, moved)[0])


if __name__ == "__main__":
    cases = {
        "user, 10 more": ("user_id", NEXT),
        "user, all the rest": ("user_id", np.inf),
        "item, 10 more": ("item_id", NEXT),
    }
    header("data", *(f"{case}: `score_std` / count" for case in cases))
    for folder in map(Path, sys.argv[1:]):
        data = split(folder, seed=1)
        model = NVHCF().fit(data.train, data.users, data.items)
        row(name_of(folder), *("{:.2f} / {:.2f}".format(*correlations(model, data, *case)) for case in cases.values()))
