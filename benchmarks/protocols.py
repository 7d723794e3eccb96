"""Leave-one-out among 99 sampled negatives on MovieLens 1M: what timestamps add, and He et al.'s published test.

python benchmarks/protocols.py ML_1M_FOLDER [NCF_TEST.parquet]

The second file has user_id, item_id and the list `negatives`, from He et al. (2017).
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from data import PAIR, header, likes, row, table

from nvhcf import NVHCF

SEEDS = range(3)


def ranks(model: NVHCF, test: pl.DataFrame) -> np.ndarray:
    """Of each held-out item among its negatives, from 1. A tie counts against it."""
    candidates = test.select("user_id", item_id=pl.concat_list("item_id", "negatives")).explode("item_id")
    scores = model.predict(candidates)["score"].fill_null(-np.inf).to_numpy().reshape(len(test), -1)
    return (scores >= scores[:, :1]).sum(axis=1)


def report(label: str, train: pl.DataFrame, folder: Path, test: pl.DataFrame, k: int) -> float:
    features = table(folder, "users"), table(folder, "items")
    found = np.array([ranks(NVHCF(seed=seed).fit(train, *features), test) for seed in SEEDS])
    gain = float(((found <= k) / np.log2(found + 1)).mean())
    row(label, k, f"{(found <= k).mean():.4f}", f"{gain:.4f}")
    return gain


def latest_likes(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each user's latest like, with ties broken at random, against 99 items that the user never touched."""
    random, everything = np.random.default_rng(0), table(folder, "interactions")
    events = likes(folder).sample(fraction=1, shuffle=True, seed=0).sort("timestamp", maintain_order=True)
    test = events.unique("user_id", keep="last").sort("user_id").select(PAIR)
    touched, catalogue = (
        dict(everything.group_by("user_id").agg("item_id").iter_rows()),
        everything["item_id"].unique().sort(),
    )
    negatives = [random.choice(np.setdiff1d(catalogue, touched[user]), 99, replace=False) for user in test["user_id"]]
    train = events.join(test, on=PAIR, how="anti").select(*PAIR, "timestamp")
    return train, test.with_columns(negatives=pl.Series(np.array(negatives)).arr.to_list())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    header("test", "k", "HR@k", "NDCG@k")
    train, test = latest_likes(folder)
    plain = report("latest like, without timestamps", train.select(PAIR), folder, test, 5)
    timed = report("latest like, with timestamps", train, folder, test, 5)
    if sys.argv[2:]:
        test = pl.read_parquet(sys.argv[2])
        report(
            "He et al.", table(folder, "interactions").select(PAIR).join(test, on=PAIR, how="anti"), folder, test, 10
        )
    print(f"\nTimestamps raise NDCG@5 by {timed / plain - 1:.1%}.")
