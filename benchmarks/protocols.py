"""Leave-one-out among 99 sampled negatives on MovieLens 1M: what timestamps add, and He et al.'s published test.

python benchmarks/protocols.py ML_1M_FOLDER [NCF_TEST.parquet]

The second file has user_id, item_id and the list `negatives`, from He et al. (2017).
"""

import sys
from pathlib import Path

import polars as pl
from data import PAIR, header, likes, row, table

from nvhcf import NVHCF
from nvhcf.evaluation import Tables, leave_latest_out, sampled_ranks, score_ranks, with_negatives

SEEDS = range(3)


def report(label: str, train: pl.DataFrame, folder: Path, test: pl.DataFrame, k: int) -> float:
    features = table(folder, "users"), table(folder, "items")
    models = (NVHCF(seed=seed).fit(train, *features) for seed in SEEDS)
    means = pl.concat(score_ranks(sampled_ranks(model, test), k) for model in models).mean()
    row(label, k, f"{means['hr'].item():.4f}", f"{means['ndcg'].item():.4f}")
    return means["ndcg"].item()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    header("test", "k", "HR@k", "NDCG@k")
    split = leave_latest_out(Tables(likes(folder).select(*PAIR, "timestamp")))
    train, test = split.train.events, with_negatives(split.test, table(folder, "interactions"))
    plain = report("latest like, without timestamps", train.select(PAIR), folder, test, 5)
    timed = report("latest like, with timestamps", train, folder, test, 5)
    if sys.argv[2:]:
        test = pl.read_parquet(sys.argv[2])
        report(
            "He et al.", table(folder, "interactions").select(PAIR).join(test, on=PAIR, how="anti"), folder, test, 10
        )
    print(f"\nTimestamps raise NDCG@5 by {timed / plain - 1:.1%}.")
