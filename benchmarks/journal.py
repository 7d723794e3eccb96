"""What the journal costs a server. Every figure is taken over HTTP, on a generated shop.

python benchmarks/journal.py swap                       # how long a model swap holds up writes
python benchmarks/journal.py writes                     # single events, and rows with null cells
python benchmarks/journal.py replicas [--journal URL]   # how soon three servers hear of each other's writes
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop

USERS, ITEMS, EVENTS = 20_000, 5_000, 300_000
PENDING = 240_000
KEY = "benchmark"


def ask(port: int, method: str, url: str, body: object = None) -> bytes:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(
            method, url, body and json.dumps(body), {"Content-Type": "application/json", "X-API-Key": KEY}
        )
        response = connection.getresponse()
        content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{method} {url}: {response.status} {content!r}")
    return content


def seconds_for(port: int, method: str, url: str, body: object) -> float:
    started = time.perf_counter()
    ask(port, method, url, body)
    return time.perf_counter() - started


def random_events(count: int, random: np.random.Generator) -> dict[str, object]:
    pairs = zip(random.integers(1, USERS, count).tolist(), random.integers(1, ITEMS, count).tolist(), strict=True)
    return {"events": [{"user_id": user, "item_id": item} for user, item in pairs]}


@contextmanager
def serving(model: Path, journal: str) -> Iterator[int]:
    command = [sys.executable, "-m", "nvhcf", "serve", str(model), "--port", "0", "--journal", journal]
    environment = os.environ | {"NVHCF_API_KEY": KEY}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            said = ""
            while not (address := re.search(r"http://[\d.]+:(\d+)", said)):
                if not (line := process.stderr.readline()):
                    raise RuntimeError(said)
                said += line
            port = int(address[1])
            ask(port, "GET", "/health")
            yield port
        finally:
            process.kill()


def swap(model: Path, journal: str) -> None:
    random = np.random.default_rng(0)
    with serving(model, journal) as port:
        for _ in range(PENDING // 10_000):
            ask(port, "POST", "/events", random_events(10_000, random))
        started = time.perf_counter()
        model.touch()
        waits = []
        while b"nvhcf_model_swaps_total{" not in ask(port, "GET", "/metrics"):
            waits.append(seconds_for(port, "POST", "/events", random_events(1, random)))
            time.sleep(0.02)
    print(f"A swap with {PENDING:,} pending events took {time.perf_counter() - started:.1f} s.")
    print(
        f"Of {len(waits)} writes meanwhile, the slowest took {max(waits):.3f} s, the median {np.median(waits):.3f} s."
    )


def writes(model: Path, journal: str) -> None:
    random = np.random.default_rng(0)
    values = {"genre": "Art", "brand": "Alder", "price": 5, "tags": ["easel"], "name": "Easel", "description": "Oak"}
    with serving(model, journal) as port:
        single = [seconds_for(port, "POST", "/events", random_events(1, random)) for _ in range(300)]
        print(f"One event: {1000 * np.median(single):.1f} ms.")
        for name, blank in (("without nulls", 0), ("with half of the cells null", 0.5)):
            times = []
            for _ in range(5):
                rows = [
                    {"item_id": item} | {column: None if random.random() < blank else v for column, v in values.items()}
                    for item in range(1, 251)
                ]
                times.append(seconds_for(port, "PUT", "/items", {"items": rows}))
            print(f"250 rows {name}: {1000 * np.median(times):.0f} ms.")


def replicas(model: Path, journal: str) -> None:
    """From a write's acknowledgement until both other servers show it, while eight writers post 40 events a second."""
    stop = Event()

    def write(port: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        while not stop.wait(0.2):
            ask(port, "POST", "/events", random_events(1, random))

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        ports = [stack.enter_context(serving(model, journal)) for _ in range(3)]
        writers = [pool.submit(write, ports[seed % 3], seed) for seed in range(8)]
        delays = []
        try:
            for n in range(300):
                user = USERS + 1 + n
                ask(ports[n % 3], "POST", "/events", {"events": [{"user_id": user, "item_id": 1}]})
                acknowledged = time.perf_counter()
                for port in ports:
                    while not json.loads(ask(port, "GET", f"/users/{user}/events"))["events"]:
                        time.sleep(0.01)
                delays.append(time.perf_counter() - acknowledged)
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    median, p99 = np.quantile(delays, [0.5, 0.99])
    print(f"{len(delays)} writes reached both others in {median:.3f} s at the median and {p99:.3f} s at p99.")


def main() -> None:
    measures = {measure.__name__: measure for measure in (swap, writes, replicas)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--journal", help="an empty PostgreSQL database, in place of a SQLite file")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        model = Path(folder, "shop.nvhcf")
        NVHCF(epochs=1).fit(*generate_shop(USERS, ITEMS, EVENTS)).save(model)
        for name in options.measures:
            measures[name](model, options.journal or str(Path(folder, f"{name}.db")))


if __name__ == "__main__":
    main()
