"""Training on large data, beside implicit's ALS. Each model runs in a process of its own, on every core.

python benchmarks/scale_training.py shop FOLDER 1000000 100000 30000000   # writes a shop: users, items, events
python benchmarks/scale_training.py compare FOLDER [--model FILE]
python benchmarks/scale_training.py compare GOWALLA --k 20 --factors 256 --alpha 100 --ridge 100
python benchmarks/scale_training.py ranks FOLDER 1 2 4                    # the train command under torchrun

A folder holds train.parquet and test.parquet, and may hold users.parquet and items.parquet. nvhcf's time includes
reading them. That of ALS starts from a finished matrix.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from data import PAIR, header, row
from measuring import megabytes, run_command
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop
from nvhcf.evaluation import score_lists

TESTED_USERS = 10_000
EVENTS_A_PART = 1_000_000


def write_shop(options: argparse.Namespace) -> None:
    """A fifth of the items of some users are held out, with every repeat."""
    events, users, items = generate_shop(*options.sizes)
    theirs = events.join(users.sample(min(TESTED_USERS, len(users)), seed=0), on="user_id", how="semi")
    test = theirs.select(PAIR).unique().sort(PAIR).sample(fraction=0.2, seed=0)
    train = events.join(test, on=PAIR, how="anti", maintain_order="left")
    tables = {"train": train, "test": test.join(train, on="user_id", how="semi"), "users": users, "items": items}
    options.folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_parquet(options.folder / f"{name}.parquet")


def ours(options: argparse.Namespace, asked: pl.Series) -> tuple[pl.DataFrame, float, float]:
    paths = [options.folder / f"{name}.parquet" for name in ("train", "users", "items")]
    NVHCF(epochs=1).fit(*generate_shop(300, 100, 5000))  # imports and compilation count for nobody
    started = time.perf_counter()
    model = NVHCF().fit(*(path if path.exists() else None for path in paths))
    seconds, peak = time.perf_counter() - started, megabytes("VmHWM") / 1000
    if options.model:
        model.save(options.model)
    return model.recommend(asked, options.k), seconds, peak


def als(options: argparse.Namespace, asked: pl.Series) -> tuple[pl.DataFrame, float, float]:
    from implicit.als import AlternatingLeastSquares

    train = pl.read_parquet(options.folder / "train.parquet", columns=PAIR)
    (users, user), (items, item) = (np.unique(train[side], return_inverse=True) for side in PAIR)
    likes = csr_matrix((np.ones(len(train), np.float32), (user, item)))
    likes.data = 1 + np.log(likes.data)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(options.factors, options.ridge, options.alpha, iterations=15, random_state=0)
        started = time.perf_counter()
        model.fit(likes, show_progress=False)
    seconds, peak, rows = time.perf_counter() - started, megabytes("VmHWM") / 1000, np.searchsorted(users, asked)
    best, scores = model.recommend(rows, likes[rows], options.k)
    lists = {"user_id": users[rows].repeat(options.k), "item_id": items[best.ravel()], "score": scores.ravel()}
    return pl.DataFrame(lists), seconds, peak


def compare(options: argparse.Namespace) -> None:
    test = pl.read_parquet(options.folder / "test.parquet")
    header("model", f"recall@{options.k}", f"NDCG@{options.k}", "fit, s", "peak, GB")
    for name in options.only:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            lists, seconds, peak = pool.submit(MODELS[name], options, test["user_id"].unique()).result()
        row(name, *quality(lists, test, options.k), f"{seconds:.1f}", f"{peak:.1f}")


def ranks(options: argparse.Namespace) -> None:
    """The log is cut into parts first, as a large one would come."""
    test, folder = pl.read_parquet(options.folder / "test.parquet"), options.folder.resolve()
    tables = [f"--{name} {path}" for name in ("users", "items") if (path := folder / f"{name}.parquet").exists()]
    header("ranks", f"recall@{options.k}", f"NDCG@{options.k}", "command, s", "peak of a rank, GB")
    with TemporaryDirectory() as name:
        work = Path(name)
        for number, part in enumerate(pl.read_parquet(folder / "train.parquet").iter_slices(EVENTS_A_PART)):
            part.write_parquet(work / f"part-{number}.parquet")
        del part
        for count in options.sizes:
            started = time.perf_counter()
            peak = run_command(f"train part-*.parquet {' '.join(tables)} --out model", work, count) / 1000
            seconds = time.perf_counter() - started
            lists = NVHCF.load(work / "model").recommend(test["user_id"].unique(), options.k)
            row(count, *quality(lists, test, options.k), f"{seconds:.0f}", f"{peak:.1f}")


def quality(lists: pl.DataFrame, test: pl.DataFrame, k: int) -> list[str]:
    scores = score_lists(lists, test, k)
    return [f"{scores[metric].mean():.4f}" for metric in ("recall", "ndcg")]


MODELS = {"nvhcf": ours, "als": als}
TASKS = {"shop": write_shop, "compare": compare, "ranks": ranks}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sizes", type=int, nargs="*")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--model", type=Path, help="where to save nvhcf's")
    for option, default in {"k": 10, "factors": 128, "alpha": 10, "ridge": 150}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    arguments = parser.parse_args()
    TASKS[arguments.task](arguments)
