"""`nvhcf serve` under 32 connections, against plain FastAPI endpoints around implicit's `recommend`.

    python benchmarks/serving.py [--model FILE] [--seconds 3] [--rounds 3] [--memory]

Targets, in requests a second: 3 times implicit's for known users, and 1.5 times for visitors with five items; a
recorded placement at 80% of GET /recommend; p99 under 20 ms while events arrive. With --memory: flat memory over
200,000 requests. The cases take turns in each round, and the median round is shown. The servers share the machine with
this load generator, so their CPU time per request is shown too. Needs Linux and the bench extra.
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
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np
from measuring import Server, cpu_seconds, megabytes, serving

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop

USERS, ITEMS, EVENTS = 100_000, 40_000, 1_000_000
CONNECTIONS = 32
WRITERS, EVENTS_A_SECOND = 16, 50
MEMORY_REQUESTS = 200_000

Maker = Callable[[], bytes]


class Case(NamedTuple):
    server: Server
    make: Maker
    write: Maker | None = None  # requests that arrive beside them, at a steady rate


class Speed(NamedTuple):
    rate: float
    p50: float
    p99: float
    cpu_microseconds: float


def get(url: str) -> Maker:
    return lambda: f"GET {url.format(random.randint(1, USERS))} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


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


def measure(case: Case, seconds: float) -> Speed:
    port, end = case.server.port, time.perf_counter() + seconds

    def more() -> bool:
        return time.perf_counter() < end

    async def run() -> list[list[float]]:
        readers = [client(port, case.make, more) for _ in range(CONNECTIONS)]
        writers = [client(port, case.write, more, WRITERS / EVENTS_A_SECOND) for _ in range(WRITERS) if case.write]
        return await asyncio.gather(*readers, *writers)

    before = cpu_seconds(case.server.pid)
    latencies = np.concatenate(asyncio.run(run())[:CONNECTIONS]) * 1e3
    time.sleep(0.5)  # what the server writes behind its answers counts too
    cpu = cpu_seconds(case.server.pid) - before
    return Speed(len(latencies) / seconds, *np.percentile(latencies, [50, 99]), 1e6 * cpu / len(latencies))


def measure_in_turns(cases: dict[str, Case], seconds: float, rounds: int) -> dict[str, Speed]:
    for case in cases.values():
        measure(case, 0.5)  # warm up
    runs = [[measure(case, seconds) for case in cases.values()] for _ in range(rounds)]
    speeds = {name: Speed(*medians) for name, medians in zip(cases, np.median(runs, axis=0), strict=True)}
    for name, (rate, p50, p99, cpu) in speeds.items():
        print(f"{name:32} {rate:6,.0f} requests/s  p50 {p50:5.1f} ms  p99 {p99:5.1f} ms  {cpu:6,.0f} us of CPU each")
    return speeds


def serve_implicit(listener: socket.socket) -> None:
    import uvicorn
    from fastapi import Body, FastAPI
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit advises
    pairs = generate_shop(USERS, ITEMS, EVENTS).events.select("user_id", "item_id").to_numpy()
    likes = csr_matrix((np.ones(len(pairs), np.float32), pairs.T), shape=(USERS + 1, ITEMS + 1))
    model = AlternatingLeastSquares(iterations=1, num_threads=1)
    model.fit(likes, show_progress=False)
    app = FastAPI()

    def answer(items: np.ndarray, scores: np.ndarray) -> dict[str, list[dict[str, int | float]]]:
        return {"items": [{"item_id": i, "score": s} for i, s in zip(items.tolist(), scores.tolist(), strict=True)]}

    @app.get("/threads/recommend/{user}")
    def in_threads(user: int, k: int = 10) -> dict[str, list[dict[str, int | float]]]:
        return answer(*model.recommend(user, likes[user], N=k))

    @app.get("/async/recommend/{user}")
    async def in_the_loop(user: int, k: int = 10) -> dict[str, list[dict[str, int | float]]]:
        return in_threads(user, k)

    @app.post("/recommend")
    async def for_visitor(history: list[int] = Body(embed=True)) -> dict[str, list[dict[str, int | float]]]:  # noqa: B008
        own = csr_matrix((np.ones(len(history), np.float32), history, [0, len(history)]), shape=(1, ITEMS + 1))
        return answer(*model.recommend(0, own, recalculate_user=True))

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that it cleans up
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


@contextmanager
def implicit_server() -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = get_context("spawn").Process(target=serve_implicit, args=[listener])
        process.start()
        port = listener.getsockname()[1]
    try:
        urlopen(f"http://127.0.0.1:{port}/async/recommend/1", timeout=300).close()
        yield Server(port, process.pid, "")
    finally:
        process.terminate()
        process.join()


def memory_is_flat(server: Server, makers: list[Maker]) -> bool:
    async def run(requests: int) -> None:
        left = iter(range(requests, 0, -1))
        mixed = (client(server.port, makers[n % len(makers)], lambda: bool(next(left, 0))) for n in range(CONNECTIONS))
        await asyncio.gather(*mixed)

    sizes = []
    for _ in range(11):  # the first round warms up
        asyncio.run(run(MEMORY_REQUESTS // 10))
        sizes.append(megabytes("VmRSS", server.pid))
    print(f"MB resident after every {MEMORY_REQUESTS // 10:,} requests:", *(f"{size:.0f}" for size in sizes))
    return sizes[-1] < 1.01 * sizes[0]


def meets_targets(speeds: dict[str, Speed]) -> bool:
    quicker = max("implicit, def", "implicit, async def", key=lambda name: speeds[name].rate)
    met = [speeds["known users, events arriving"].p99 < 20]
    for ours, other, target in [
        ("known users", quicker, 3),
        ("visitors", "implicit, visitors", 1.5),
        ("a recorded placement", "known users", 0.8),
    ]:
        ratio = speeds[ours].rate / speeds[other].rate
        by_cpu = speeds[other].cpu_microseconds / speeds[ours].cpu_microseconds
        print(f"{ours} against {other}: {ratio:.2f} times the requests ({by_cpu:.2f} by CPU time), target {target}")
        met.append(ratio >= target)
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, help="Keep the trained model here, and use it again.")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    random.seed(0)

    with TemporaryDirectory() as folder:
        shop = generate_shop(USERS, ITEMS, EVENTS)
        model = arguments.model or Path(folder, "shop.nvhcf")
        if not model.exists():
            NVHCF(epochs=1).fit(*shop).save(model)  # more epochs would not change the cost of serving
        # Drawn from the log, so that busy users and bestsellers, which cost most, come as often as they do there.
        pairs = shop.events.select("user_id", "item_id").sample(20_000, seed=0).to_dicts()
        event = post("/events", lambda: {"events": [random.choice(pairs)]})
        visitor = post("/recommend", lambda: {"history": [pair["item_id"] for pair in random.sample(pairs, 5)]})
        known, placement = get("/recommend/{}?k=10"), get("/placements/for_you?user_id={}&k=10")

        with serving(model, Path(folder, "journal")) as ours:
            if arguments.memory:
                return int(not memory_is_flat(ours, [known, known, placement, visitor]))
            with implicit_server() as other:
                cases = {
                    "implicit, def": Case(other, get("/threads/recommend/{}?k=10")),
                    "implicit, async def": Case(other, get("/async/recommend/{}?k=10")),
                    "implicit, visitors": Case(other, visitor),
                    "known users": Case(ours, known),
                    "a recorded placement": Case(ours, placement),
                    "visitors": Case(ours, visitor),
                    "known users, events arriving": Case(ours, known, event),
                    "only posting events": Case(ours, event),
                }
                return int(not meets_targets(measure_in_turns(cases, arguments.seconds, arguments.rounds)))


if __name__ == "__main__":
    sys.exit(main())
