"""Doing the fits that a folder lacks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from time import process_time

import polars as pl
from filelock import Timeout

from nvhcf.data.dataset import Dataset, read_dataset
from nvhcf.reproduction.corpus import Corpus
from nvhcf.reproduction.plan import Cell
from nvhcf.reproduction.protocols import PROTOCOLS, Protocol
from nvhcf.reproduction.store import Result, Store


def run(
    cells: list[Cell], corpora: Mapping[str, Corpus], store: Store, threads: int | None, say: Callable[[str], None]
) -> None:
    """A first pass skips what another process is working on, and a second waits for it."""

    @cache
    def protocol(data: str, name: str) -> Protocol:
        return PROTOCOLS[name](corpora[data])

    @cache
    def dataset(data: str, name: str, timed: bool) -> Dataset:
        events, users, items = protocol(data, name).train
        return read_dataset(events if timed else events.drop("timestamp", strict=False), users, items)

    def fit(cell: Cell) -> Result:
        train = dataset(cell.data, cell.protocol, store.is_timed(cell))
        tests = protocol(cell.data, cell.protocol).tests
        started = process_time()
        model = cell.model.make(threads=threads, **store.settings(cell) or {}).fit(train)
        fitted = process_time()
        scores = pl.concat(test(model).with_columns(test=pl.lit(name)) for name, test in tests.items())
        return Result(scores, fitted - started, process_time() - fitted)

    for wait in (False, True):
        for number, cell in enumerate(cells, 1):
            if (path := store.path(cell)) is None or path.exists():
                continue
            with suppress(Timeout), store.claim(path, wait):
                if not path.exists():
                    store.write(path, result := fit(cell))
                    say(f"[{number}/{len(cells)}] {cell.data} {cell.model.key} {path.stem}: {_summary(result)}")


def _summary(result: Result) -> str:
    means = result.scores.group_by("test", maintain_order=True).agg(pl.col("NDCG@5").mean())["NDCG@5"]
    seconds = result.fit_seconds + result.test_seconds
    return f"NDCG@5 {', '.join(f'{mean:.3f}' for mean in means)} in {seconds:.1f} s"
