"""What each part of the default model contributes, and how it behaves beyond the five scenarios.

python benchmarks/parts.py {ablation,features,one-scale,busy,text} FOLDER ...
"""

import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
import polars as pl
from data import SCENARIOS, Split, header, name_of, ndcg, our_ndcg, row, split
from measuring import median_seconds
from nvhcf.models.hybrid.gates import USER_GATES, Gates

from nvhcf import NVHCF
from nvhcf.models import fitting

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fitted(data: Split, **settings: object) -> NVHCF:
    return NVHCF(**settings).fit(data.train, data.users, data.items)


def without_signals(model: NVHCF, *closed: str) -> NVHCF:
    """A copy with some gates shut and the others as they were."""
    model = deepcopy(model)
    scorer = model._state.scorer
    open_ = np.float32([name not in closed for name in USER_GATES])
    scorer.gates = replace(scorer.gates, user=scorer.gates.user * open_)
    scorer.refresh(np.arange(scorer.interactions.n_users), np.zeros(0, np.int64))
    return model


def ablation(splits: dict[str, Split]) -> None:
    ratios: dict[str, list[dict[str, float]]] = {}
    for data in splits.values():
        model = fitted(data)
        with patch.object(fitting, "fit_gates", return_value=Gates.initial()):
            unfitted = fitted(data)
        variants = {
            "all neighbour terms (refitted)": fitted(data, neighbours=0),
            "latent vectors": without_signals(model, "history", "profile"),
            "the spectral term": without_signals(model, "spectral"),
            "item neighbours by likes": without_signals(model, "history_by_likes"),
            "item neighbours by features": without_signals(model, "history_by_features"),
            "user neighbours": without_signals(model, "peers_by_likes", "peers_by_features"),
            "fitting the gates": unfitted,
        }
        whole = our_ndcg(model, data)
        for name, variant in variants.items():
            ratios.setdefault(name, []).append(
                {case: ours / whole[case] for case, ours in our_ndcg(variant, data).items()}
            )
    header("without", *SCENARIOS)
    for name, results in ratios.items():
        row(name, *(f"{geometric_mean(result[case] for result in results) - 1:+.1%}" for case in SCENARIOS))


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
    jobs = {"ablation": ablation, "features": features, "one-scale": one_scale, "busy": busy, "text": text}
    if len(sys.argv) < 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]]({name_of(folder): split(folder, seed=1) for folder in map(Path, sys.argv[2:])})
