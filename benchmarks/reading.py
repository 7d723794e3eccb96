"""A CSV of events from disk to sparse matrix, against a bare `polars.read_csv` of the same file.

    python benchmarks/reading.py [--events 10000000] [--text-ids]

Target: at most 3 times the bare read, with time and memory linear from a tenth of the size.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from nvhcf.data.dataset import read_dataset

ROUNDS = 3
TARGET = 3.0


def write_log(path: Path, events: int, text_ids: bool) -> None:
    """Twenty events a user, a few bestsellers, and rows in no order."""
    rng = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "user_id": rng.integers(0, events // 20, events),
            "item_id": (rng.random(events) ** 3 * (events // 200)).astype(np.int64),
            "rating": rng.integers(1, 6, events),
            "timestamp": rng.integers(1_600_000_000, 1_700_000_000, events),
        }
    )
    if text_ids:
        log = log.with_columns(user_id=pl.format("customer-{}", "user_id"), item_id=pl.format("SKU{}", "item_id"))
    log.write_csv(path)


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(path: Path, warm_up: Path) -> tuple[float, float, float]:
    read_dataset(warm_up)  # imports and compiled code are paid for once a process, whatever the size
    before = peak_megabytes()
    read_dataset(path)
    memory = peak_megabytes() - before
    bare, ours = np.min([(seconds(pl.read_csv, path), seconds(read_dataset, path)) for _ in range(ROUNDS)], axis=0)
    return bare, ours, memory


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--text-ids", action="store_true")
    arguments = parser.parse_args()
    print(f"{'events':>12} {'polars s':>9} {'nvhcf s':>8} {'ratio':>6} {'extra MB':>9}")
    with TemporaryDirectory() as folder:
        path, warm_up = Path(folder, "events.csv"), Path(folder, "few.csv")
        write_log(warm_up, 2_000, arguments.text_ids)
        for events in (arguments.events // 10, arguments.events):
            in_fresh_process(write_log, path, events, arguments.text_ids)
            bare, ours, memory = in_fresh_process(measure, path, warm_up)
            print(f"{events:12,} {bare:9.2f} {ours:8.2f} {ours / bare:6.1f} {memory:9.0f}")
    return int(ours > TARGET * bare)


if __name__ == "__main__":
    sys.exit(main())
