"""`nvhcf serve` under 32 connections, against a plain FastAPI endpoint around implicit's `recommend`.

    python benchmarks/serving.py [--model FILE] [--seconds 5] [--memory]

Targets: twice the requests a second, with p99 under 50 ms, also while events stream in; flat memory over 200,000
requests (--memory). The servers take turns, and share the machine with this load generator. Needs the bench extra.
"""

import argparse
import asyncio
import json
import random
import re
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
from measuring import serving

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop

USERS, ITEMS, EVENTS = 100_000, 40_000, 1_000_000
CONNECTIONS = 32
WRITERS, EVENTS_A_SECOND = 16, 50
MEMORY_REQUESTS = 200_000

Maker = Callable[[], bytes]


def get(prefix: str = "") -> Maker:
    return lambda: (
        f"GET {prefix}/recommend/{random.randint(1, USERS)}?k=10 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    )


def post(path: str, body: Callable[[], object]) -> Maker:
    def make() -> bytes:
        text = json.dumps(body())
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
        return f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{text}".encode()

    return make


async def client(port: int, make: Maker, more: Callable[[], bool], pause: float = 0) -> list[float]:
    """One request after another on one connection, at most one every `pause` seconds. Returns their latencies."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    await asyncio.sleep(random.random() * pause)
    while more():
        started = time.perf_counter()
        writer.write(make())
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        latencies.append(time.perf_counter() - started)
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(head + body)
        if pause:
            await asyncio.sleep(pause - latencies[-1])
    writer.close()
    return latencies


def load(name: str, port: int, make: Maker, seconds: float, write: Maker | None = None) -> tuple[float, float]:
    async def run(duration: float) -> list[list[float]]:
        end = time.perf_counter() + duration

        def more() -> bool:
            return time.perf_counter() < end

        writers = [client(port, write, more, WRITERS / EVENTS_A_SECOND) for _ in range(WRITERS)] if write else []
        return await asyncio.gather(*(client(port, make, more) for _ in range(CONNECTIONS)), *writers)

    asyncio.run(run(1))  # warm up
    results = asyncio.run(run(seconds))
    reads, writes = np.concatenate(results[:CONNECTIONS]) * 1e3, np.concatenate([[], *results[CONNECTIONS:]]) * 1e3
    rate, (median, p99) = len(reads) / seconds, np.percentile(reads, [50, 99])
    beside = f"  ({len(writes) / seconds:.0f} events/s, p50 {np.median(writes):.1f} ms)" if write else ""
    print(f"{name:32} {rate:6,.0f} requests/s  p50 {median:5.1f} ms  p99 {p99:5.1f} ms{beside}")
    return rate, p99


def serve_implicit(listener: socket.socket) -> None:
    import uvicorn
    from fastapi import FastAPI
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    events = generate_shop(USERS, ITEMS, EVENTS).events
    likes = csr_matrix((np.ones(EVENTS, np.float32), events.select("user_id", "item_id").to_numpy().T))
    model, app = AlternatingLeastSquares(iterations=1), FastAPI()
    model.fit(likes, show_progress=False)

    @app.get("/threads/recommend/{user}")
    def in_threads(user: int, k: int = 10) -> dict[str, list[dict[str, int | float]]]:
        items, scores = model.recommend(user, likes[user], N=k)
        return {"items": [{"item_id": i, "score": s} for i, s in zip(items.tolist(), scores.tolist(), strict=True)]}

    @app.get("/async/recommend/{user}")
    async def in_the_loop(user: int, k: int = 10) -> dict[str, list[dict[str, int | float]]]:
        return in_threads(user, k)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that it cleans up
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


@contextmanager
def implicit_server() -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = get_context("spawn").Process(target=serve_implicit, args=[listener])
        process.start()
        port = listener.getsockname()[1]
    try:
        urlopen(f"http://127.0.0.1:{port}/async/recommend/1", timeout=120).close()
        yield port
    finally:
        process.terminate()
        process.join()


def resident_megabytes(port: int) -> float:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:  # which has this figure on Linux
        return float(re.findall(rb"\nprocess_resident_memory_bytes (\S+)", response.read())[0]) / 2**20


def memory(port: int, makers: list[Maker]) -> bool:
    async def run(requests: int) -> None:
        left = iter(range(requests, 0, -1))
        mixed = (client(port, makers[n % len(makers)], lambda: bool(next(left, 0))) for n in range(CONNECTIONS))
        await asyncio.gather(*mixed)

    sizes = []
    for _ in range(11):  # the first round warms up
        asyncio.run(run(MEMORY_REQUESTS // 10))
        sizes.append(resident_megabytes(port))
    print(f"MB resident after every {MEMORY_REQUESTS // 10:,} requests:", *(f"{size:.0f}" for size in sizes))
    return sizes[-1] < 1.01 * sizes[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, help="Keep the trained model here, and use it again.")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    random.seed(0)

    with TemporaryDirectory() as folder:
        shop, model = generate_shop(USERS, ITEMS, EVENTS), arguments.model or Path(folder, "shop.nvhcf")
        if not model.exists():
            NVHCF(epochs=1).fit(*shop).save(model)  # more epochs would not change the cost of serving
        # Drawn from the log, so that busy users and bestsellers, which cost most, come as often as they do there.
        pairs = shop.events.select("user_id", "item_id").sample(20_000, seed=0).to_dicts()
        event = post("/events", lambda: {"events": [random.choice(pairs)]})
        session = post("/recommend", lambda: {"history": [pair["item_id"] for pair in random.sample(pairs, 5)]})

        with serving(model, Path(folder, "journal")) as (port, _):
            if arguments.memory:
                return int(not memory(port, [get(), get(), get(), session]))
            with implicit_server() as other:
                kinds = ("threads", "async")
                best = max(load(f"implicit, {kind}", other, get(f"/{kind}"), arguments.seconds)[0] for kind in kinds)
            ours = [
                load("nvhcf", port, get(), arguments.seconds),
                load("nvhcf, events streaming in", port, get(), arguments.seconds, event),
            ]
            load("nvhcf, sessions of five items", port, session, arguments.seconds)
            load("nvhcf, only posting events", port, event, arguments.seconds)
    print("Against the quicker implicit endpoint:", *(f"{rate / best:.1f}x" for rate, _ in ours))
    return int(not all(rate >= 2 * best and p99 < 50 for rate, p99 in ours))


if __name__ == "__main__":
    sys.exit(main())
