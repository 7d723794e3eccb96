"""A server's own memory and the time of a warm start, for the demo shop, beside another checkout if one is named.

    python benchmarks/starting.py [--beside CHECKOUT] [--large MODEL]

The start lasts until the first list. Memory is read after lists, a visitor, an event and an explanation. With --large
it also tells how much private memory a second server on that model adds. Needs Linux.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import Server, cpu_seconds, megabytes

RUNS = 3
KEY = "benchmark"


def environment_of(checkout: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(checkout / "src"), "NVHCF_API_KEY": KEY}


@contextmanager
def started(checkout: Path, model: Path, journal: Path) -> Iterator[Server]:
    command = [sys.executable, "-m", "nvhcf", "serve", model, "--port", "0", "--journal", journal]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment_of(checkout)) as process:
        try:
            port = next(found[1] for line in process.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            server = Server(int(port), process.pid, KEY)
            server.ask("GET", "/recommend/1")
            yield server
        finally:
            process.kill()


def use(server: Server) -> None:
    for user in range(1, 200):
        server.ask("GET", f"/recommend/{user}")
    server.ask("POST", "/recommend", {"history": [4, 5]})
    server.ask("POST", "/events", {"events": [{"user_id": 1, "item_id": 7}]})
    server.ask("GET", "/explain?user_id=1&item_id=9")


def train_demo(checkout: Path, model: Path) -> None:
    script = (
        "import sys, nvhcf, nvhcf.data.shop as shop; nvhcf.NVHCF(epochs=1).fit(*shop.generate_shop()).save(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", script, model], check=True, env=environment_of(checkout))


def measure(checkout: Path, model: Path) -> tuple[float, ...]:
    with TemporaryDirectory() as folder:
        before = time.perf_counter()
        with started(checkout, model, Path(folder, "journal")) as server:
            times = time.perf_counter() - before, cpu_seconds(server.pid)
            use(server)
            return *times, megabytes("VmRSS", server.pid), megabytes("RssAnon", server.pid)


def second_server_megabytes(checkout: Path, model: Path) -> float:
    with TemporaryDirectory() as folder:
        journal = Path(folder, "journal")
        with started(checkout, model, journal) as first, started(checkout, model, journal) as second:
            use(first)
            use(second)
            return megabytes("RssAnon", second.pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--large", type=Path, metavar="MODEL")
    arguments = parser.parse_args()
    here = Path(__file__).parents[1]
    with TemporaryDirectory() as folder:
        models = {path: Path(folder, f"{n}.nvhcf") for n, path in enumerate([here, arguments.beside]) if path}
        for checkout, model in models.items():
            train_demo(checkout, model)
            measure(checkout, model)  # which compiles the loops
        runs = [[measure(checkout, model) for checkout, model in models.items()] for _ in range(RUNS)]
        for checkout, (wall, cpu, resident, private) in zip(models, np.median(runs, axis=0), strict=True):
            print(
                f"{checkout}: {wall:.1f} s ({cpu:.1f} s of CPU), {resident:.0f} MB resident, {private:.0f} MB private"
            )
        if arguments.large:
            size = arguments.large.stat().st_size / 1e6
            large, small = (second_server_megabytes(here, model) for model in (arguments.large, models[here]))
            print(f"A second server on {size:,.0f} MB adds {large:,.0f} MB, and on the demo shop {small:,.0f} MB.")


if __name__ == "__main__":
    main()
