"""Quality and training time of nvhcf and its peers, in one run and on the same threads.

python benchmarks/compare.py [FOLDER ...] [--peers NAME ...]

Each folder holds interactions, users and items as Parquet. Without any, the public data sets are downloaded.
"""

import argparse
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import mkdtemp
from typing import Any

import peers
from data import SCENARIOS, K, header, name_of, ndcg, our_ndcg, row, split
from measuring import median_seconds

from nvhcf import NVHCF
from nvhcf.cli.files import write_tables
from nvhcf.data.datasets import load_dataset

# The best of a small grid for known users, by test NDCG@10, which favours the peers. BiVAECF's are not tuned.
TUNED = {
    "ml-100k": ({"factors": 128, "alpha": 8, "regularization": 48}, {"epochs": 5}, {"l2": 300}),
    "ml-1m": ({"factors": 128, "alpha": 8, "regularization": 80}, {"epochs": 5}, {"l2": 300}),
    "lastfm-2k": ({"factors": 256, "alpha": 10, "regularization": 50}, {"epochs": 20}, {"l2": 50}),
    "citeulike-a": ({"factors": 256, "alpha": 60, "regularization": 24}, {"epochs": 40}, {"l2": 15}),
}
PEERS = {"als": peers.ALS, "lightfm": peers.LightFM, "ease": peers.EASE, "bivae": peers.BiVAE}


def timed(fit: Callable[[], Any]) -> tuple[Any, float]:
    """The median of three fits, or of as many as start within five seconds."""
    latest: deque[Any] = deque(maxlen=1)
    seconds = median_seconds(lambda _: latest.append(fit()), runs=3, budget=5)
    return latest[0], seconds


def compare(folder: Path, wanted: list[str]) -> dict[str, float]:
    """Prints a row for each model, and returns each peer's training time over ours."""
    name, data, threads = name_of(folder), split(folder, seed=1), len(os.sched_getaffinity(0))
    NVHCF(epochs=1).fit(data.train, data.users, data.items)  # imports and compilation count for nobody
    model, ours = timed(lambda: NVHCF().fit(data.train, data.users, data.items))
    row(name, "**nvhcf**", *our_ndcg(model, data).values(), f"{ours:.1f}")

    matrices, ratios = peers.Matrices(data), {}
    settings = dict(zip(PEERS, [*TUNED.get(name, TUNED["ml-100k"]), {"epochs": 50}], strict=True))
    for key in wanted:
        peer, seconds = timed(lambda key=key: PEERS[key](matrices, threads, **settings[key]))
        figures = [
            ndcg(data.truth[case], matrices.lists(case, peer.scores(case), K)) if case in peer.scenarios else ""
            for case in SCENARIOS
        ]
        row(name, peer.name, *figures, f"{seconds:.1f}")
        ratios[peer.name] = seconds / ours
    return ratios


def downloaded(name: str) -> Path:
    folder = Path(mkdtemp()) / name
    folder.mkdir()
    write_tables(load_dataset(name), folder, ".parquet")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()
    folders = arguments.folders or [downloaded(name) for name in ("ml-100k", "ml-1m", "lastfm-2k")]
    header("data", "model", *SCENARIOS, "fit, s")
    results = [compare(folder, arguments.peers) for folder in folders]
    header("training time over nvhcf's", *map(name_of, folders), "geometric mean")
    for peer in results[0]:
        ratios = [result[peer] for result in results]
        row(peer, *(f"{ratio:.2f}" for ratio in [*ratios, geometric_mean(ratios)]))
