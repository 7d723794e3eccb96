"""Time and memory of a call, a command or a server. Memory figures need Linux with glibc."""

import ctypes
import gc
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import NamedTuple

# The peak that the kernel reports of a child begins at its parent's size, so a command tells its own.
_COMMAND = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from nvhcf.cli import main
main()
"""
_TORCHRUN = (
    "-m torch.distributed.run --no-python --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
)


class Server(NamedTuple):
    port: int
    pid: int
    key: str

    def ask(self, method: str, url: str, body: object = None) -> None:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content-Type": "application/json", "X-API-Key": self.key}
            connection.request(method, url, body and json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        if response.status != 200:
            raise RuntimeError(f"{method} {url}: {response.status} {content!r}")


def megabytes(field: str, pid: int | str = "self") -> float:
    return _field(Path(f"/proc/{pid}/status").read_text(), field)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def restart_peak(pid: int | str = "self") -> float:
    """Returns the resident memory, from which VmHWM now starts."""
    if pid == "self":  # or what an earlier call has freed would be used again unnoticed
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return megabytes("VmRSS", pid)


def median_seconds(call: Callable[[int], object], runs: int, budget: float = float("inf")) -> float:
    """Of `call(0)`, `call(1)` and so on: `runs` of them, or as many as start within `budget` seconds."""
    times: list[float] = []
    while len(times) < runs and sum(times) < budget:
        started = time.perf_counter()
        call(len(times))
        times.append(time.perf_counter() - started)
    return median(times)


def run_command(arguments: str, folder: Path, ranks: int = 1, **variables: str) -> float:
    """Returns its peak memory in megabytes: under torchrun, that of the largest rank."""
    torchrun = [sys.executable, *_TORCHRUN.split(), f"--nproc-per-node={ranks}"] if ranks > 1 else []
    command = [*torchrun, sys.executable, "-c", _COMMAND, *arguments.split()]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"nvhcf {arguments} failed: {done.stderr}")
    return _field(done.stderr, "VmHWM")


@contextmanager
def serving(model: Path, journal: Path) -> Iterator[Server]:
    command = [sys.executable, "-m", "nvhcf", "serve", str(model), "--port", "0", "--journal", str(journal)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (link := re.search(r"127\.0\.0\.1:(\d+)/#key=(\S+)", said)):
                said += (line := process.stderr.readline())
                if not line:
                    raise RuntimeError(said)
            yield Server(int(link[1]), process.pid, link[2])
        finally:
            process.kill()


def _field(status: str, name: str) -> float:
    return max(map(int, re.findall(rf"{name}:\s+(\d+) kB", status))) * 1024 / 1e6
