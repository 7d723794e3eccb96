"""Time and memory of every public call, command and route, on a generated shop and on one of ten times its size.

It prints the table of docs/timings.md. The exit status is 1 if a row grows faster than its job. It needs Linux, and the
extras `tune` and `index`.
"""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

# Polars' allocator would keep what one row has freed, and the next row would seem to need nothing.
os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:50,muzzy_decay_ms:0"

from data import header, row
from measuring import median_seconds, megabytes, restart_peak
from timed_rows import ALONE, CALLS, COMMANDS, ELSEWHERE, NOT_TIMED, ROUTES, Row
from timed_shop import TimedShop

LARGE = 70_000, 15_000, 1_300_000  # users, items and events
SLACK = 2  # for noise, and for what fits the processor's caches in the small shop only
LEAST_MEGABYTES = 5  # less than this says more about the allocator than about the call
RUNS, SECONDS = 41, 0.5  # whichever ends first


class Cost(NamedTuple):
    seconds: float
    megabytes: float


Meter = Callable[[Row, TimedShop], Cost]


def in_process(timed: Row, shop: TimedShop, pid: int | str = "self") -> Cost:
    """The memory is what one run adds to the process."""
    time.sleep(0.15)  # for that allocator
    before = restart_peak(pid)
    seconds = median_seconds(lambda _: timed.run(shop), runs=1)
    added = max(megabytes("VmHWM", pid) - before, 0)
    if not timed.once:  # that run had to get all its memory from the system, which can take longer than the work
        seconds = median_seconds(lambda _: timed.run(shop), RUNS, max(SECONDS, 2 * seconds))
    return Cost(seconds, added)


def in_server(timed: Row, shop: TimedShop) -> Cost:
    return in_process(timed, shop, shop.server.pid)


def as_process(timed: Row, shop: TimedShop) -> Cost:
    """The memory is the whole process's."""
    peaks: list[float] = []
    return Cost(median_seconds(lambda _: peaks.append(timed.run(shop)), RUNS, SECONDS), max(peaks))


def compare(timed: Row, meter: Meter, small_shop: TimedShop, large_shop: TimedShop) -> bool:
    """Prints the row, and tells whether it keeps pace with its job."""
    for shop in [small_shop] if timed.once else [small_shop, large_shop]:
        timed.run(shop)  # imports, compilation and whatever the shop makes at first use
    small, large = meter(timed, small_shop), meter(timed, large_shop)
    growth = large.seconds / small.seconds
    keeps_pace = max(growth, large.megabytes / max(small.megabytes, LEAST_MEGABYTES)) <= SLACK * timed.job.growth
    row(
        title(timed),
        *(duration(cost.seconds) for cost in (small, large)),
        f"{growth:.1f}" if keeps_pace else f"**{growth:.1f}, outgrows its job**",
        f"{timed.job.growth}: {timed.job.name}",
        *(f"{cost.megabytes:,.0f}" for cost in (small, large)),
    )
    return keeps_pace


def title(timed: Row) -> str:
    return ", ".join(filter(None, [*(f"`{name}`" for name in timed.subject.split(", ")), timed.case]))


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{1e3 * seconds:.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f} ms"


def print_table(pattern: str, shops: list[TimedShop]) -> bool:
    def chosen(rows: list[Row]) -> list[Row]:
        return [timed for timed in rows if re.search(pattern, f"{timed.subject} {timed.case}")]

    header("what", "small", "large", "growth", "its job's growth", "small, MB", "large, MB")
    parts = (CALLS, in_process), (COMMANDS, as_process), (ROUTES, in_server)
    verdicts = [compare(timed, meter, *shops) for rows, meter in parts for timed in chosen(rows)]
    for timed in chosen(ALONE):
        cost = as_process(timed, shops[0])
        row(title(timed), duration(cost.seconds), "", "", "", f"{cost.megabytes:,.0f}", "")
    for subject, page in ELSEWHERE.items():
        if re.search(pattern, subject):
            row(f"`{subject}`: see {page}", *[""] * 6)
    for subject, reason in NOT_TIMED.items():
        if re.search(pattern, subject):
            row(f"`{subject}`: not timed, as {reason}", *[""] * 6)
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="Only the rows that match, such as '^GET|explain'.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the shops and models there, for another run.")
    parser.add_argument("--large", type=int, nargs=3, default=LARGE, metavar=("USERS", "ITEMS", "EVENTS"))
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = arguments.keep or Path(stack.enter_context(TemporaryDirectory()))
        sizes = [count // 10 for count in arguments.large], arguments.large
        shops = [TimedShop(folder / "x".join(map(str, size)), size, stack) for size in sizes]
        return int(not print_table(arguments.pattern, shops))


if __name__ == "__main__":
    sys.exit(main())
