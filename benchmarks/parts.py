"""How the default model behaves beyond the five scenarios.

python benchmarks/parts.py {features,one-scale,busy,text} FOLDER ...
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
from data import Split, header, name_of, ndcg, our_ndcg, row, split
from measuring import median_seconds

from nvhcf import NVHCF

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fitted(data: Split, **settings: object) -> NVHCF:
    return NVHCF(**settings).fit(data.train, data.users, data.items)


def features(splits: dict[str, Split]) -> None:
    def shuffled(table: pl.DataFrame | None) -> pl.DataFrame | None:
        return None if table is None else table.with_columns(table[table.columns[0]].shuffle(seed=0))

    header("warm NDCG@10", "no features", "shuffled", "true")
    for name, data in splits.items():
        tables = [(None, None), (shuffled(data.users), shuffled(data.items)), (data.users, data.items)]
        lists = [[NVHCF(seed=seed).fit(data.train, *pair).recommend() for seed in range(3)] for pair in tables]
        row(name, *(f"{np.mean([ndcg(data.truth['warm'], each) for each in seeds]):.4f}" for seeds in lists))


def one_scale(splits: dict[str, Split]) -> None:
    header("data", "new items have", "their share of the top 10", "NDCG@10 with them", "without them")
    for name, data in splits.items():
        model = fitted(data)
        old, users = model.item_ids, model.user_ids
        steps = {
            "cold_item": {"item_features": data.new_items},
            "fresh_item": {"interactions": data.history["fresh_item"]},
        }
        for case, tables in steps.items():
            truth, lists = pl.concat([data.truth["warm"], data.truth[case]]), model.update(**tables).recommend(users)
            share = 1 - lists["item_id"].is_in(old.implode()).mean()
            known = "features" if case == "cold_item" else "and a fifth of their likes"
            row(name, known, f"{share:.1%}", ndcg(truth, lists), ndcg(truth, model.recommend(users, items=old)))


def busy(splits: dict[str, Split]) -> None:
    def seconds(data: Split) -> float:
        return median_seconds(lambda _: fitted(data), runs=1)

    header("fit, s", "idle", "every core busy", "ratio")
    for name, data in splits.items():
        idle, spin = min(seconds(data), seconds(data)), [sys.executable, "-c", "while True: pass"]
        spinners = [subprocess.Popen(spin) for _ in range(NVHCF()._workers.threads)]
        try:
            crowded = seconds(data)
        finally:
            for spinner in spinners:
                spinner.kill()
        row(name, f"{idle:.1f}", f"{crowded:.1f}", f"{crowded / idle:.1f}")


def text(splits: dict[str, Split]) -> None:
    header("data", "text model", "cold_item", "fresh_item")
    for name, data in splits.items():
        for text_model in (None, TEXT_MODEL):
            figures = our_ndcg(fitted(data, text_model=text_model), data)
            row(name, text_model or "none", figures["cold_item"], figures["fresh_item"])


if __name__ == "__main__":
    jobs = {"features": features, "one-scale": one_scale, "busy": busy, "text": text}
    if len(sys.argv) < 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]]({name_of(folder): split(folder, seed=1) for folder in map(Path, sys.argv[2:])})
