"""A few of an evaluation's lists, each with what was known of its user and what happened next."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from nvhcf.data.columns import title_column
from nvhcf.evaluation.figures import Figures
from nvhcf.evaluation.replay import Replay

_SHOWN = 10
_QUANTILES = {"A good list": 0.9, "A typical list": 0.5}  # of NDCG


class Entry(NamedTuple):
    label: str
    rank: int | None = None
    is_hit: bool = False
    note: str = ""


class Column(NamedTuple):
    heading: str
    total: int
    entries: list[Entry]


@dataclass(frozen=True)
class Example:
    title: str
    user: Any
    ndcg: float
    profile: dict[str, str]
    columns: list[Column]


def choose_examples(figures: Figures, scenario: str, rival: str) -> list[Example]:
    """Lists are chosen by their place among all, so that the examples are no kinder than the figures."""
    experiment = figures.exam
    asked = experiment.lists.filter(scenario=scenario).select(experiment.keys)
    truth = experiment.truth.join(asked, on=experiment.keys, how="semi")
    ranked = experiment.score(figures.answers[figures.subject], truth).sort("ndcg", *experiment.keys)
    places = {int(quantile * len(ranked)): title for title, quantile in _QUANTILES.items()}
    titles = _item_titles(figures)
    return [_example(figures, title, ranked[place], rival, titles) for place, title in places.items()]


def _example(figures: Figures, title: str, row: pl.DataFrame, rival: str, titles: pl.DataFrame) -> Example:
    experiment = figures.exam
    keys = row.select(experiment.keys)

    def of_list(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.join(keys, on=experiment.keys, how="semi", maintain_order="left")

    truth = of_list(experiment.truth)["item_id"]
    is_hit = pl.col("item_id").is_in(truth.implode()).fill_null(False)
    columns = [_column("Liked before, latest first", _liked_before(figures, keys), titles)]
    offered = []
    for name in (figures.subject, rival):
        lists = of_list(figures.answers[name]).select("item_id", "rank", is_hit=is_hit)
        offered.append(lists.filter("is_hit")["item_id"])
        shown = lists.filter((pl.col("rank") <= _SHOWN) | pl.col("is_hit"))
        columns.append(Column(f"Offered by {name}", len(lists), _entries(shown, titles)))
    hits_first = pl.concat([*offered, truth]).unique(maintain_order=True)
    columns.append(_column("Liked afterwards", hits_first.to_frame(), titles))
    return Example(title, row["user_id"].item(), row["ndcg"].item(), _profile(figures, keys), columns)


def _liked_before(figures: Figures, keys: pl.DataFrame) -> pl.DataFrame:
    experiment = figures.exam
    events = experiment.history(keys).filter("is_like")
    events = events.sort(pl.col("^timestamp$"), "item_id", descending=True, nulls_last=True)
    items = events.select("item_id").unique(maintain_order=True)
    if not isinstance(experiment, Replay):
        return items
    question = experiment.question(keys)
    current = question.current.join(keys, on="user_id", how="semi")["item_id"]
    where = "in the basket" if question.scenario == "basket" else "on the screen"
    return items.with_columns(note=pl.when(pl.col("item_id").is_in(current.implode())).then(pl.lit(where)))


def _column(heading: str, items: pl.DataFrame, titles: pl.DataFrame) -> Column:
    return Column(heading, len(items), _entries(items.head(_SHOWN), titles))


def _entries(items: pl.DataFrame, titles: pl.DataFrame) -> list[Entry]:
    label = pl.coalesce("title", pl.col("item_id").cast(pl.String), pl.lit("(not in the data)"))
    titled = items.join(titles, on="item_id", how="left", maintain_order="left").with_columns(label=label)
    rows = titled.drop("item_id", "title").iter_rows(named=True)
    return [Entry(**{field: value for field, value in row.items() if value is not None}) for row in rows]


def _item_titles(figures: Figures) -> pl.DataFrame:
    """item_id and title, from the item table or else from the log."""
    tables = figures.exam.data.tables
    for table in (figures.exam.split.train.items, tables.events):
        if table is not None and (name := title_column(table.select(pl.col(pl.String)).columns)):
            return table.select("item_id", title=name).drop_nulls().unique("item_id", keep="last")
    return figures.exam.truth.clear().select("item_id", title=pl.lit(None, pl.String))


def _profile(figures: Figures, keys: pl.DataFrame) -> dict[str, str]:
    """From the user's latest event, if the log has columns that describe users, and from the user table."""
    experiment = figures.exam
    events = experiment.history(keys)
    events = events.sort(pl.col("^timestamp$"), "item_id").select(experiment.settings.user_columns or ())
    rows = events.tail(1).to_dicts()
    if experiment.split.train.users is not None:
        rows += experiment.split.train.users.join(keys, on="user_id", how="semi").drop("user_id").to_dicts()
    values = {name: value for row in rows for name, value in row.items()}
    return {name: _text(value) for name, value in values.items() if value not in (None, "", [])}


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
