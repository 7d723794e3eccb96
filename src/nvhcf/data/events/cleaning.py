"""What an export leaves to its reader: stand-in ids, values on an order's first line, and columns with two uses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from nvhcf.data.columns import SIDES, Role, Side, says
from nvhcf.data.events.baskets import basket_ids
from nvhcf.data.events.contents import Contents
from nvhcf.data.events.identities import placeholders_among
from nvhcf.data.events.names import RETURNED, VALUE
from nvhcf.data.events.types import is_rating
from nvhcf.data.files.layout import Source
from nvhcf.data.files.tables import id_column
from nvhcf.data.settings import DataSettings
from nvhcf.data.values import FLAG_WORDS, as_text


@dataclass(frozen=True)
class Cleaning:
    placeholders: dict[Side, list[str]]  # ids that stand for none
    value_column: str | None = None  # holds a rating in rating events, and something else in the others
    returned_column: str | None = None  # says by yes or no whether a line came back
    has_baskets: bool = False

    @classmethod
    def fit(cls, frame: pl.DataFrame, columns: Mapping[Role, str], settings: DataSettings) -> Self:
        """Without placeholders, which show only once the ids have been counted."""
        rating, event = columns.get("rating"), columns.get("event")
        value_column = returned_column = None
        if event and rating and says(rating, VALUE) and any(map(is_rating, Contents(frame[event]).labels)):
            value_column = rating
        if event and says(event, RETURNED) and not settings.event_weights and Contents(frame[event]).is_yes_or_no:
            returned_column = event
        return cls({}, value_column, returned_column, "basket" in columns)

    def apply(self, source: Source, columns: Mapping[Role, str]) -> Source:
        """The same rows, each of which now stands by itself."""
        frame = source.frame
        for side in SIDES:
            if side in columns and (placeholders := self.placeholders.get(side)):
                ids = id_column(source, columns[side])
                if found := placeholders_among(ids, placeholders):
                    frame = frame.with_columns(ids.replace(found, None))
        if self.has_baskets and "basket" in columns and len(frame) > 1:
            frame = _filled_within_orders(frame, columns)
        if self.returned_column and self.returned_column == columns.get("event"):
            types = {word: "returned" if yes else "purchase" for word, yes in FLAG_WORDS.items()}
            answers = as_text(frame[self.returned_column]).str.to_lowercase().fill_null("no")
            frame = frame.with_columns(answers.replace(types))
        if self.value_column and self.value_column == columns.get("rating") and "event" in columns:
            events = as_text(frame[columns["event"]])
            is_rated = events.is_in([name for name in events.drop_nulls().unique() if is_rating(name)])
            frame = frame.with_columns(pl.when(is_rated).then(self.value_column).alias(self.value_column))
        return source if frame is source.frame else replace(source, frame=frame)


def _filled_within_orders(frame: pl.DataFrame, columns: Mapping[Role, str]) -> pl.DataFrame:
    """Shops write an order's customer, status and time on its first line."""
    roles: tuple[Role, ...] = ("user", "event", "timestamp")
    for role in roles:
        if role not in columns:
            continue
        column = frame[columns[role]]
        if column.dtype == pl.String and (column == "").any():
            column = column.replace("", None)
        if not 0 < column.null_count() < len(column):
            continue
        keys = {"order": basket_ids(frame[columns["basket"]])}
        if role != "user" and "user" in columns:  # some shops number each customer's orders from 1
            keys["user"] = frame[columns["user"]]
        written = pl.col("value").drop_nulls()
        is_clear = pl.col("order").is_not_null() & (written.n_unique().over(list(keys)) == 1)
        filled = pl.when(is_clear).then(written.first().over(list(keys))).otherwise("value")
        frame = frame.with_columns(pl.DataFrame(keys | {"value": column}).select(filled.alias(column.name)))
    return frame
