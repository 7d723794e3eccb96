"""A folder with one file for each finished fit. Files appear whole, so several processes can share it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock

from nvhcf.arrays import Array
from nvhcf.data.files.output import replacing
from nvhcf.errors import InputError
from nvhcf.reproduction.corpus import TITLES, Corpus
from nvhcf.reproduction.plan import Cell, Values, search_cells


@dataclass(frozen=True)
class Result:
    scores: pl.DataFrame  # `test` and the measures, a row for each sample or user
    fit_seconds: float  # of CPU time
    test_seconds: float


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._results: dict[Path, Result] = {}

    def admit(self, corpus: Corpus) -> None:
        """Note which data the results are of, and refuse to mix them with others."""
        path = self.folder / corpus.name / "data.json"
        fingerprint = corpus.fingerprint()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            timed = "timestamp" in corpus.likes.events.columns
            with replacing(path) as file:
                file.write(json.dumps({"sha256": fingerprint, "timed": timed, "table": corpus.statistics()}).encode())
        if self.about(corpus.name)["sha256"] != fingerprint:
            raise InputError(
                f"{path.parent} holds results on other tables. Give the same --data and --plots, or another --out."
            )

    def data_sets(self) -> list[str]:
        return [name for name in TITLES if (self.folder / name / "data.json").exists()]

    def about(self, data: str) -> Any:
        path = self.folder / data / "data.json"
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it, and run again.") from error

    def is_timed(self, cell: Cell) -> bool:
        return cell.model.timed and self.about(cell.data)["timed"]

    def settings(self, cell: Cell) -> Values | None:
        """None while the search that the cell builds on is unfinished."""
        if cell.protocol == "validation":
            return cell.values
        scores = [self.mean(each, "validation", "NDCG@5") for each in search_cells(cell.data, cell.model)]
        known = [score for score in scores if score is not None]
        if len(known) < len(scores):
            return None
        best = known.index(max(known)) if known else 0
        return {**cell.model.search[best], **cell.values}

    def path(self, cell: Cell) -> Path | None:
        """Cells that come to the same fit have the same path."""
        if (settings := self.settings(cell)) is None:
            return None
        parts = [f"{name}={value}" for name, value in cell.model.identity(settings).items()]
        name = ",".join([cell.protocol, *["timed"] * self.is_timed(cell), *parts])
        return self.folder / cell.data / cell.model.key / f"{name}.parquet"

    def result(self, cell: Cell) -> Result | None:
        if (path := self.path(cell)) is None or not path.exists():
            return None
        if path not in self._results:
            try:
                cost = json.loads(pl.read_parquet_metadata(path.read_bytes())["cpu_seconds"])
                self._results[path] = Result(pl.read_parquet(path, glob=False), *cost)
            except (pl.exceptions.PolarsError, KeyError) as error:
                raise InputError(f"{path} is damaged. Delete it, and run again.") from error
        return self._results[path]

    def values(self, cell: Cell, test: str, measure: str) -> Array | None:
        result = self.result(cell)
        return None if result is None else result.scores.filter(test=test)[measure].to_numpy()

    def mean(self, cell: Cell, test: str, measure: str) -> float | None:
        values = self.values(cell, test, measure)
        return None if values is None else float(values.mean())

    def claim(self, path: Path, wait: bool) -> FileLock:
        """The right to work on a result. It ends with the process, so a crash leaves nothing to clean up."""
        path.parent.mkdir(exist_ok=True)
        return FileLock(path.with_name(f".{path.stem}.lock"), timeout=-1 if wait else 0)

    def write(self, path: Path, result: Result) -> None:
        cost = json.dumps([result.fit_seconds, result.test_seconds])
        with replacing(path) as file:
            result.scores.write_parquet(file, metadata={"cpu_seconds": cost})

    def forget(self, cells: list[Cell]) -> None:
        for path in filter(None, [self.path(cell) for cell in cells]):
            path.unlink(missing_ok=True)
        self._results.clear()
