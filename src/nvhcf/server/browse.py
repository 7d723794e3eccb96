"""What the model stores of users and items, for looking them up."""

import re
from collections.abc import Sequence
from typing import Annotated, NotRequired

import numpy as np
import polars as pl
from pydantic import Field
from typing_extensions import TypedDict

from nvhcf.arrays import Ints
from nvhcf.data.columns import Side, name_key, title_column
from nvhcf.data.features.reading import Reader
from nvhcf.journal.records import Features
from nvhcf.runtime.members import Members
from nvhcf.server.bodies import MAX_IDS, Length, UrlId
from nvhcf.server.jsonable import json_rows
from nvhcf.server.search import Words
from nvhcf.server.served import Served

_COMMON_VALUES = 50
_PICTURE_NAME = re.compile("image|img|picture|photo|thumb|poster|cover")
_PICTURE_FILE = r"(?i)\.(avif|gif|jpe?g|png|svg|webp)(\?|$)"


class Search(Length):
    id: list[UrlId] = Field([], max_length=MAX_IDS, description="These ids, in this order. Repeatable.")
    search: str = Field(
        "", max_length=200, description="Or else those with all these words in their id or text, the best match first."
    )


class Column(TypedDict):
    name: str
    type: str
    values: Annotated[list[str], Field(description="The commonest, of a category.")]
    separators: NotRequired[Annotated[str, Field(description="Of tags: any of these characters divides them.")]]


class Table(TypedDict):
    count: int
    title: Annotated[str | None, Field(description="The column by which people know a row.")]
    picture: Annotated[str | None, Field(description="The column with the address of a row's picture.")]
    columns: list[Column]


class About(TypedDict):
    users: Table
    items: Table
    model: str


def about(served: Served) -> About:
    return About(users=_describe(served.members("user")), items=_describe(served.members("item")), model=served.version)


def find(served: Served, side: Side, search: Search) -> list[Features]:
    if search.id:
        return rows_of(served, side, search.id)
    members = served.members(side)
    exact = members.ids.lookup([search.search.strip()])
    best = dict.fromkeys([*exact[exact >= 0], *_best_matches(served, side, Words(search.search), search.k)])
    return _as_dicts(members, np.array(list(best)[: search.k], np.int32))


def rows_of(served: Served, side: Side, ids: Sequence[str]) -> list[Features]:
    """The stored rows of those ids that the model knows, in order."""
    members = served.members(side)
    rows = members.ids.lookup(list(ids))
    return _as_dicts(members, rows[rows >= 0])


def events_of(served: Served, user: str, k: int) -> list[Features]:
    events = latest_events(served, user).head(k)
    return json_rows(events, user_id=served.members("user").ids, item_id=served.members("item").ids)


def latest_events(served: Served, user: str, weighed: bool = False) -> pl.DataFrame:
    """All of a user's events, the latest first."""
    events = served.model.events(served.known("user", [user]), weighed=weighed).reverse()
    return events.sort("timestamp", descending=True, nulls_last=True, maintain_order=True)


def count_values(column: pl.Series) -> pl.DataFrame:
    """Each value or tag with the count of its rows, the commonest first."""
    values = column.explode(empty_as_null=False) if column.dtype == pl.List else column
    counts = values.drop_nulls().cast(pl.String).alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])


def _best_matches(served: Served, side: Side, words: Words, k: int) -> list[int]:
    """The closest names come first, and among them whoever has the most likes."""
    members = served.members(side)
    table = members.table()
    ids = pl.nth(0).cast(pl.String)
    texts = [pl.nth(n) for n, dtype in enumerate(table.dtypes) if dtype == pl.String]
    tags = [pl.nth(n).list.join(" ") for n, dtype in enumerate(table.dtypes) if dtype == pl.List]
    rows = table.select(pl.int_range(pl.len(), dtype=pl.Int32).filter(words.occur_in(ids, *texts, *tags))).to_series()

    title = _title_of(members)
    names = table[title or table.columns[0]].gather(rows).cast(pl.String)
    counts = served.count_likes(side, rows.to_numpy())
    matches = pl.DataFrame({"row": rows, "name": names, "likes": counts})
    order = [words.distance_to(pl.col("name")), -pl.col("likes").cast(pl.Int64), "row"]
    return matches.sort(order)["row"].head(k).to_list()


def _as_dicts(members: Members, rows: Ints) -> list[Features]:
    ids = members.ids.take(rows).alias(f"{members.noun}_id")
    table = pl.DataFrame([ids, *(column for column in members.rows(rows) if column.name != ids.name)])
    return json_rows(table, **{ids.name: members.ids})


def _describe(members: Members) -> Table:
    table = members.features()
    columns = [_describe_column(table[name], reader) for name, reader in members.encoder.readers.items()]
    picture = next((column.name for column in table if _holds_pictures(column)), None)
    return Table(count=len(members.ids), title=_title_of(members), picture=picture, columns=columns)


def _describe_column(stored: pl.Series, reader: Reader) -> Column:
    column = Column(name=stored.name, type=reader.type, values=[])
    if reader.type == "category":
        column["values"] = sorted(count_values(stored)["value"].head(_COMMON_VALUES))
    if reader.type == "tags":
        column["separators"] = reader.separators
    return column


def _title_of(members: Members) -> str | None:
    single = {name: reader.type for name, reader in members.encoder.readers.items() if not reader.dtype.is_nested()}
    return title_column(single) or next((name for name, type in single.items() if type == "text"), None)


def _holds_pictures(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(100)
    links = sample.filter(sample.str.contains("^https?://"))
    is_named_so = bool(_PICTURE_NAME.search(name_key(column.name)))
    return 2 * len(links) > len(sample) and (is_named_so or links.str.contains(_PICTURE_FILE).all())
