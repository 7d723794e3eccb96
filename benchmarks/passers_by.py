"""What a flood of one-event visitors, added by `update`, costs a shop's regulars: python benchmarks/passers_by.py"""

from copy import deepcopy

import numpy as np
import polars as pl
from data import PAIR, header, row

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop
from nvhcf.evaluation import score_lists

VISITORS = 30_000


def ndcg(model: NVHCF, truth: pl.DataFrame) -> float:
    return score_lists(model.recommend(truth["user_id"].unique()), truth)["ndcg"].mean()


if __name__ == "__main__":
    events, users, items = generate_shop(events=60_000)
    events = events.sort("timestamp")
    past, future = events[:54_000], events[54_000:]
    truth = future.select(PAIR).unique().join(past, on="user_id", how="semi").join(past, on=PAIR, how="anti")
    sources = {"as the regulars do": past["item_id"], "any item alike": items["item_id"]}
    header("log", "the visitors choose", "NDCG@10 before", "after", "change")
    for name, log in {"with times": past, "without": past.select(PAIR)}.items():
        model = NVHCF().fit(log, users, items)
        before = ndcg(model, truth)
        for choice, source in sources.items():
            chosen = source.sample(VISITORS, with_replacement=True, seed=0)
            after = ndcg(deepcopy(model).update({"user_id": 10**6 + np.arange(VISITORS), "item_id": chosen}), truth)
            row(name, choice, f"{before:.4f}", f"{after:.4f}", f"{after / before - 1:+.1%}")
