"""A user's past, a page at a time, with what the model made of each event."""

import polars as pl
from typing_extensions import TypedDict

from nvhcf.journal.records import Features
from nvhcf.server.browse import latest_events
from nvhcf.server.jsonable import json_rows
from nvhcf.server.served import Served

_WEIGHT = pl.col("weight")
_VERDICT = (
    pl.when(_WEIGHT > 0).then(pl.lit("liked")).when(_WEIGHT < 0).then(pl.lit("disliked")).otherwise(pl.lit("seen"))
)


class History(TypedDict):
    verdicts: dict[str, int]  # of all the user's events
    events: list[Features]


def history_of(served: Served, user: str, offset: int, k: int) -> History:
    events = latest_events(served, user, weighed=True).select("item_id", "timestamp", "event", verdict=_VERDICT)
    counts = events["verdict"].value_counts(sort=True)
    page = json_rows(events.slice(offset, k), item_id=served.members("item").ids)
    return History(verdicts=dict(counts.iter_rows()), events=page)
