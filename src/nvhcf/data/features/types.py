"""The names that the rest of the package uses to talk about feature columns."""

from typing import Literal, NamedTuple

FeatureType = Literal["category", "number", "date", "flag", "text", "tags", "vector", "filter", "ignore"]


class Block(NamedTuple):
    """The matrix columns `start:stop`, which encode one table column."""

    name: str
    type: FeatureType
    start: int
    stop: int


class ColumnReport(NamedTuple):
    """How one table column was understood. `left_out` says why the model does not learn from it."""

    name: str
    type: FeatureType
    detail: str
    left_out: str | None = None
