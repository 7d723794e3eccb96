"""The baselines beside their published figures, on the MovieLens 1M test of He et al. (2017), from ids alone.

python benchmarks/published.py FOLDER [MODEL ...]

FOLDER holds ncf_test.parquet (user_id, item_id, negatives) and tables/interactions.parquet. Each model's search is
decided on one more rating of each user, held out of the training set. The exit status is 1 if a model falls short.
"""

import argparse
import sys
import time
from pathlib import Path

import polars as pl
from data import PAIR, header, row

from nvhcf.baselines import BASELINES, Baseline
from nvhcf.data.dataset import read_dataset
from nvhcf.evaluation import Tables, leave_latest_out, sampled_ranks, score_ranks, with_negatives

# HR@10 and NDCG@10 in Ferrari Dacrema et al. (2021), supplement, table 55.
PUBLISHED = {
    "Popularity": (0.4533, 0.2542),
    "ItemKNN": (0.6694, 0.3979),
    "BPR": (0.6305, 0.3730),
    "ALS": (0.7109, 0.4382),
    "EASE": (0.7192, 0.4494),
    "NeuMF": (0.7093, 0.4349),
}
MARGIN = 0.015


def quality(model: Baseline, test: pl.DataFrame) -> tuple[float, float]:
    return score_ranks(sampled_ranks(model, test), 10).select("hr", "ndcg").mean().row(0)


def check(folder: Path, names: list[str]) -> bool:
    test = pl.read_parquet(folder / "ncf_test.parquet")
    events = pl.read_parquet(folder / "tables" / "interactions.parquet").join(test, on=PAIR, how="anti")
    inner = leave_latest_out(Tables(events.select(*PAIR, "timestamp")))
    validation = with_negatives(inner.test, events)
    most, whole = read_dataset(inner.train.events.select(PAIR)), read_dataset(events.select(PAIR))

    header("model", "HR@10", "published", "NDCG@10", "published", "chosen", "fit, s")
    shortfalls = []
    for name in names:
        kind, (their_hr, their_ndcg) = BASELINES[name], PUBLISHED[name]
        chosen = max(kind.search, key=lambda settings: quality(kind(**settings).fit(most), validation)[1])
        started = time.process_time()
        model = kind(**chosen).fit(whole)
        seconds, (hr, ndcg) = time.process_time() - started, quality(model, test)
        row(name, *(f"{figure:.4f}" for figure in (hr, their_hr, ndcg, their_ndcg)), chosen, f"{seconds:.1f}")
        shortfalls.append(their_hr - hr)
    return max(shortfalls) <= MARGIN


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(PUBLISHED))
    arguments = parser.parse_args()
    sys.exit(not check(arguments.folder, arguments.models))
