"""The paper's three data sets, as likes with side information."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import polars as pl

from nvhcf.data.columns import find, listed, named
from nvhcf.data.datasets import load_dataset
from nvhcf.data.files.tables import Tables, read_table
from nvhcf.data.ids import IdMap
from nvhcf.errors import InputError
from nvhcf.evaluation.splits import PAIR

TITLES = {"ml-100k": "ML-100K", "ml-1m": "ML-1M", "lastfm-2k": "Lastfm"}

_LOWEST_LIKE = 4
_FILMS = {
    "interactions": [*PAIR, "rating", "timestamp"],
    "users": ["user_id", "gender", "age", "occupation", "zip"],
    "items": ["item_id", "title", "year", "genres"],
}
_ARTISTS = {"interactions": PAIR, "users": ["user_id", "friends"], "items": ["item_id", "tags"]}


@dataclass(frozen=True)
class Corpus:
    name: str
    likes: Tables
    touched: pl.DataFrame  # every pair with an event, liked or not

    def statistics(self) -> dict[str, str]:
        events, users, items = self.likes.events, *(self.touched[key].n_unique() for key in PAIR)
        features = {
            f"{side} features": ", ".join(table.columns[1:])
            for side, table in (("user", self.likes.users), ("item", self.likes.items))
            if table is not None
        }
        counts = {"users": users, "items": items, "events": len(self.touched), "likes": len(events)}
        sparsity = f"{1 - len(events) / (users * items):.2%}"
        return {name: f"{count:,}" for name, count in counts.items()} | {"sparsity": sparsity} | features

    def fingerprint(self) -> str:
        tables = [table for table in (*self.likes, self.touched) if table is not None]
        return sha256("".join(table.write_ndjson() for table in tables).encode()).hexdigest()


def load_corpus(name: str, folder: Path | None = None, plots: Path | None = None) -> Corpus:
    """Download the data set, or read `folder/name` as `nvhcf datasets` writes it. `plots` has item_id and plot."""
    wanted = _ARTISTS if name == "lastfm-2k" else _FILMS
    if folder is None:
        tables = [
            table.select(wanted[role])
            for role, table in zip(wanted, load_dataset(name), strict=True)
            if table is not None
        ]
    else:
        tables = [_stored(folder / name / f"{role}.parquet", columns) for role, columns in wanted.items()]
    events, users, items = (table.sort(pl.col("^(user|item)_id$")) for table in tables)
    items = items.join(events, on="item_id", how="semi", maintain_order="left")
    if plots:
        items = items.join(_read_plots(plots, items["item_id"]), on="item_id", how="left", maintain_order="left")
    likes = events.filter(pl.col("rating") >= _LOWEST_LIKE).drop("rating") if "rating" in events.columns else events
    return Corpus(name, Tables(likes, users, items), events.select(PAIR))


def _stored(path: Path, columns: list[str]) -> pl.DataFrame:
    remedy = f"Write it with: nvhcf datasets {path.parent.name} --out {path.parent}"
    if not path.is_file():
        raise InputError(f"There is no {path}. {remedy}")
    table = read_table(path)
    if missing := [column for column in columns if column not in table.columns]:
        raise InputError(f"{path} has no column {listed(missing)}. {remedy}")
    return table.select(columns)


def _read_plots(path: Path, films: pl.Series) -> pl.DataFrame:
    table = read_table(path)
    key = find(table.columns, "item")
    plot = named(table.columns, "plot")
    if not (key and plot):
        raise InputError(f"{path} needs the columns item_id and plot. It has {listed(table.columns)}.")
    rows = IdMap(films).lookup(table[key])
    plots = pl.DataFrame({"item_id": films.gather(rows[rows >= 0]), "plot": table[plot].filter(rows >= 0)}).unique()
    if plots.is_empty():
        raise InputError(f"{path}: No id in column {key!r} is a film of the data set. Use MovieLens's own ids.")
    if twice := plots.filter(pl.col("item_id").is_duplicated())["item_id"].unique().sort().to_list():
        raise InputError(f"{path} has several plots for the films {listed(twice)}. Keep one for each.")
    return plots
