"""The values of a column: which there are, and what the model makes of a typed one."""

from dataclasses import replace
from typing import Any

import polars as pl
from typing_extensions import TypedDict

from nvhcf.data.columns import Side, named
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.errors import InputError
from nvhcf.journal.records import Features
from nvhcf.server.browse import count_values
from nvhcf.server.search import Words
from nvhcf.server.served import Served

_ADVICE = {
    "number": "is not clearly a number. Write it like 1250 or 12.5.",
    "date": "is not clearly a date. Write it like 2024-01-31.",
    "flag": "is neither yes nor no.",
}


class Reading(TypedDict):
    value: Any  # as a request may send it
    unknown: list[str]  # the parts from which the model has learned nothing
    problem: str | None


def suggest(served: Served, side: Side, column: str, search: str, k: int) -> list[Features]:
    """The column's values that match the search, each with the count of its rows."""
    stored, reader = served.members(side).column(column, "column")
    if reader.type == "vector":
        return []
    words = Words(search)
    matches = count_values(stored).filter(words.occur_in(pl.col("value")))
    return matches.sort(words.distance_to(pl.col("value")), maintain_order=True).head(k).to_dicts()


def read_values(served: Served, side: Side, typed: dict[str, str]) -> dict[str, Reading]:
    encoder = served.members(side).encoder
    return {name: _read_value(encoder, name, text) for name, text in typed.items()}


def _read_value(encoder: FeatureEncoder, name: str, text: str) -> Reading:
    column = named(encoder.readers, name)
    if column is None:
        return Reading(value=None, unknown=[], problem="This model has no such column.")
    reader = replace(encoder.readers[column], lenient=False)  # a typing mistake must not pass for a missing value
    try:
        stored = reader.read(pl.Series(column, [text.strip() or None], pl.String))
    except InputError:
        stored = None
    if stored is None or (reader.type == "number" and not stored.is_finite().all()):
        advice = _ADVICE.get(reader.type, f"is not a {reader.type}.")
        return Reading(value=None, unknown=[], problem=f"“{text.strip()}” {advice}")
    return Reading(value=stored.to_list()[0], unknown=_unknown_parts(encoder, stored), problem=None)


def _unknown_parts(encoder: FeatureEncoder, stored: pl.Series) -> list[str]:
    """A part is unknown if it encodes to nothing, in a column that the model learns from."""
    is_learned = any(block.name == stored.name for block in encoder.blocks)
    if not is_learned or stored.has_nulls() or stored.dtype not in (pl.String, pl.List):
        return []
    is_tags = stored.dtype == pl.List
    parts: list[str] = stored.to_list()[0] if is_tags else stored.to_list()
    one_a_row = pl.Series(stored.name, [[part] if is_tags else part for part in parts], stored.dtype)
    entries = encoder.transform(one_a_row.to_frame()).indptr
    return [part for row, part in enumerate(parts) if entries[row] == entries[row + 1]]
