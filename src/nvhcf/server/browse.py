"""What the model stores of users and items, for looking them up."""

import numpy as np
import polars as pl

from nvhcf.data.columns import Side, title_column
from nvhcf.server.bodies import About, Column, Search, Table
from nvhcf.server.journal import Features
from nvhcf.server.served import Served

_COMMON_VALUES = 50


def about(served: Served) -> About:
    return About(users=_table(served, "user"), items=_table(served, "item"), model=served.version)


def find(served: Served, side: Side, search: Search) -> list[Features]:
    members = served.state.members(side)
    table, ids = members.table(), members.ids
    key = table.columns[0]
    if search.id:
        rows = ids.lookup(search.id)
    else:
        text = [table[key].cast(pl.String), *table.drop(key).select(pl.selectors.string())]
        matches = [
            pl.any_horizontal(column.str.contains_any([word], ascii_case_insensitive=True) for column in text)
            for word in search.search.split()
        ]
        found = pl.select(pl.all_horizontal(matches).arg_true()).to_series() if matches else range(len(table))
        exact = ids.lookup([search.search.strip()])
        rows = np.array(list(dict.fromkeys([*exact[exact >= 0], *found[: search.k]])), np.int32)[: search.k]
    return table[rows[rows >= 0]].rename({key: f"{side}_id"}).to_dicts()


def events_of(served: Served, user: str, k: int) -> list[Features]:
    """The latest first."""
    if not served.known("user", [user]):
        return []
    events = served.model.events([user]).reverse()
    return events.sort("timestamp", descending=True, nulls_last=True, maintain_order=True).head(k).to_dicts()


def _table(served: Served, side: Side) -> Table:
    members = served.state.members(side)
    table = members.features()
    columns = [
        Column(name=name, type=reader.type, values=_commonest(table[name]) if reader.type == "category" else [])
        for name, reader in members.encoder.readers.items()
    ]
    return Table(count=len(members.ids), title=title_column(members.encoder.readers), columns=columns)


def _commonest(column: pl.Series) -> list[str]:
    counts = column.alias("value").drop_nulls().value_counts()
    return sorted(counts.sort("count", "value", descending=[True, False])["value"].head(_COMMON_VALUES))
