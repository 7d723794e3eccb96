"""What a large shop costs to serve. Each step runs in a new process. Memory figures need Linux.

python benchmarks/scale_serving.py serving MODEL    # load, update, save, and the top 10 for all users
python benchmarks/scale_serving.py index MODEL      # the index against the exact search, on one thread

A step's own name, such as `start` or `stream`, runs that step alone.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from measuring import megabytes, restart_peak

SAMPLE = 2000


@contextmanager
def measured(name: str) -> Iterator[None]:
    """Resident memory counts the pages of a mapped file, which processes share. Private memory does not."""
    resident, private, done = restart_peak(), [megabytes("RssAnon")], Event()

    def watch() -> None:
        while not done.wait(0.05):
            private.append(megabytes("RssAnon"))

    Thread(target=watch, daemon=True).start()
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    done.set()
    peak, own = megabytes("VmHWM"), max(*private, megabytes("RssAnon"))
    print(
        f"{name}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU), "
        f"peak {peak:,.0f} MB resident (+{peak - resident:,.0f}), {own:,.0f} MB private",
        flush=True,
    )


def timed(call: Callable[[int], object], runs: int) -> list[float]:
    """Milliseconds of this thread's CPU time for each run."""
    times = [time.thread_time()]
    for run in range(runs):
        call(run)
        times.append(time.thread_time())
    return [1e3 * (after - before) for before, after in pairwise(times)]


def start(path: Path) -> None:
    with measured("import, load and a first recommendation"):
        from nvhcf import NVHCF

        model = NVHCF.load(path)
        model.recommend(model.user_ids[0])
    print(f"{model}, {path.stat().st_size / 1e6:,.0f} MB")


def copy(path: Path) -> None:
    from nvhcf import NVHCF

    with measured("load with mapped=False, as the server does"):
        NVHCF.load(path, mapped=False)


def change(path: Path) -> None:
    import numpy as np

    from nvhcf import NVHCF
    from nvhcf.data.shop import generate_shop

    small = NVHCF(epochs=1, threads=1).fit(*generate_shop(200, 50, 2000))  # brings PyTorch and the compiled code in
    small.update({"user_id": [1, 999], "item_id": [2, 999]}, {"user_id": [999], "age": [30]})
    model, runs = NVHCF.load(path, threads=1), 100
    users = model.user_ids.sample(runs, seed=0).to_list()
    items = np.random.default_rng(0).choice(model.events(users)["item_id"], runs).tolist()  # as often as they sell
    user_rows, item_rows = model.user_table.sample(runs, seed=0), model.item_table.sample(runs, seed=0)
    calls = {
        "an event": lambda n: model.update({"user_id": [users[n]], "item_id": [items[n]]}),
        "a new user's event": lambda n: model.update({"user_id": [-n - 1], "item_id": [items[n]]}),
        "a new user's profile": lambda n: model.update(user_features=user_rows[n].with_columns(user_id=-n - 1 - runs)),
        "a new item": lambda n: model.update(item_features=item_rows[n].with_columns(item_id=-n - 1)),
    }
    with measured(f"{len(calls) * runs} updates"):
        for name, call in calls.items():
            times = timed(call, runs)
            print(f"update, {name}: first {times[0]:.1f} ms, median {np.median(times):.1f}, most {max(times):.1f}")
    with TemporaryDirectory(dir=path.parent) as folder, measured("save after them"):
        model.save(Path(folder, path.name))


def stream(path: Path) -> None:
    from nvhcf import NVHCF

    model = NVHCF.load(path)
    with measured("recommend_batches for all users"):
        sum(map(len, model.recommend_batches()))


def command(path: Path) -> None:
    from nvhcf.cli import app

    with TemporaryDirectory(dir=path.parent) as folder, measured("nvhcf recommend --all, with its load"):
        app(["recommend", str(path), "--all", "--out", f"{folder}/lists.parquet"], standalone_mode=False)


def index(path: Path) -> None:
    from nvhcf import NVHCF

    exact, indexed = (NVHCF.load(path, threads=1) for _ in range(2))
    with measured("build_index"):
        print(f"build_index reports {indexed.build_index():.1%}")
    users, items = exact.user_ids.sample(SAMPLE, seed=1), exact.item_ids
    for name, rules in {"no filter": {}, "a random half": {"items": items.sample(fraction=0.5, seed=0)}}.items():
        found = exact.recommend(users, **rules).join(indexed.recommend(users, **rules), ["user_id", "item_id"])
        slow, fast = (min(timed(lambda _, m=m, r=rules: m.recommend(users, **r), 2)) / SAMPLE for m in (exact, indexed))
        print(
            f"{name}: keeps {len(found) / SAMPLE / 10:.1%}, {fast:.3f} ms a user, exact {slow:.3f}: {slow / fast:.1f}x"
        )
    slow, fast = (sum(timed(lambda n, m=m: m.recommend(users[n]), 501)[1:]) / 500 for m in (exact, indexed))
    print(f"one user a call: {fast:.3f} ms, exact {slow:.3f}: {slow / fast:.1f}x")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (start, copy, change, stream, command, index)}
    match sys.argv[1:]:
        case ["serving", path]:
            for name in ("start", "copy", "change", "stream", "command"):
                subprocess.run([sys.executable, __file__, name, path], check=True)
        case [name, path] if name in steps:
            steps[name](Path(path))
        case _:
            sys.exit(__doc__)
