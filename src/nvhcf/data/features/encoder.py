"""A feature table to a sparse matrix, with one block of unit length for each column that is worth learning from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self, get_args

import polars as pl
from scipy.sparse import csr_array

from nvhcf.data.columns import named
from nvhcf.data.faults import Fault, read_each
from nvhcf.data.features.detection import Detector
from nvhcf.data.features.entries import Entries, assemble, parts
from nvhcf.data.features.reading import Reader
from nvhcf.data.features.scales import Flag, Knots
from nvhcf.data.features.terms import MAX_TERMS, Terms
from nvhcf.data.features.types import Block, ColumnReport, FeatureType
from nvhcf.data.features.vectors import Vectors
from nvhcf.errors import InputError

MAX_WIDTH = 1_000_000

Encoding = Terms | Knots | Flag | Vectors
_ENCODINGS = {encoding.__name__: encoding for encoding in get_args(Encoding)}


class _Fitted(NamedTuple):
    report: ColumnReport
    reader: Reader | None = None
    blocks: tuple[tuple[Encoding, list[Entries]], ...] = ()


@dataclass(frozen=True)
class FeatureEncoder:
    """All that is fixed about one feature table at fit: how each column is read, and how it is encoded."""

    readers: dict[str, Reader]
    encodings: list[tuple[str, Encoding]]
    report: list[ColumnReport]

    @classmethod
    def fit(
        cls,
        table: pl.DataFrame,
        types: Mapping[str, FeatureType] | None = None,
        text_model: str | None = None,
        *,
        rows: int | None = None,
        day_first: bool | None = None,
        decimal_comma: bool | None = None,
    ) -> tuple[Self, csr_array]:
        """Type and encode a table that has one row an id and no id column. `rows` is for a table without columns."""
        types = _check_types(types or {}, table.columns)
        detectors = [Detector(series, decimal_comma, day_first) for series in table]
        fitted = read_each(lambda own: _fit_column(own, types.get(own.series.name), text_model), detectors)
        columns = dict(zip(table.columns, fitted, strict=True))
        blocks = [(name, *block) for name, column in columns.items() for block in column.blocks]
        encoder = cls(
            {name: column.reader for name, column in columns.items() if column.reader},
            [(name, encoding) for name, encoding, _ in blocks],
            [column.report for column in columns.values()],
        )
        if encoder.width > MAX_WIDTH:
            widest = max(encoder.blocks, key=lambda block: block.stop - block.start)
            raise InputError(
                f"The table encodes to {encoder.width:,} features; the limit is {MAX_WIDTH:,}. "
                f"Set the type of some columns, such as {widest.name!r}, to 'filter' or 'ignore'."
            )
        placed = [(block.start, entries) for block, (*_, entries) in zip(encoder.blocks, blocks, strict=True)]
        return encoder, assemble(placed, table.height if rows is None else rows, encoder.width)

    def transform(self, table: pl.DataFrame, rows: int | None = None) -> csr_array:
        """Encode further rows. Missing columns, nulls and unseen values give empty blocks."""
        given = {series.name: series for series in table}
        typed = {name: self.readers[name].read(given[name]) for name in dict(self.encodings) if name in given}
        placed = [
            (block.start, [encoding.encode(part) for part in parts(typed[name])])
            for block, (name, encoding) in zip(self.blocks, self.encodings, strict=True)
            if name in typed
        ]
        return assemble(placed, table.height if rows is None else rows, self.width)

    def typed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with exactly the columns and dtypes of `schema`, for storing and filtering."""
        given = {series.name: series for series in table}

        def read(name: str) -> pl.Series:
            reader = self.readers[name]
            return reader.read(given[name]) if name in given else reader.nulls(name, table.height)

        return pl.DataFrame(read_each(read, self.readers)) if self.readers else table.drop(table.columns)

    def strays(self, table: pl.DataFrame, typed: pl.DataFrame) -> list[Fault]:
        """The values of `table`, such as "on request" among prices, that are missing in `typed`."""
        lenient = [name for name, reader in self.readers.items() if reader.lenient and name in table.columns]
        return [fault for name in lenient for fault in self.readers[name].strays(table[name], typed[name])]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: reader.dtype for name, reader in self.readers.items()})

    @property
    def width(self) -> int:
        return self.blocks[-1].stop if self.blocks else 0

    @cached_property
    def blocks(self) -> list[Block]:
        """In matrix order. An embedded text column has two: its words, then a "vector" block."""
        stops = accumulate(encoding.width for _, encoding in self.encodings)
        return [
            Block(name, "vector" if isinstance(code, Vectors) else self.readers[name].type, stop - code.width, stop)
            for (name, code), stop in zip(self.encodings, stops, strict=True)
        ]

    def labels(self) -> list[str]:
        """A name like "genre=Comedy" for each matrix column."""
        return [f"{name}={label}" for name, encoding in self.encodings for label in encoding.labels()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "readers": [[name, asdict(reader)] for name, reader in self.readers.items()],
            "encodings": [
                [name, type(encoding).__name__, {key.name: getattr(encoding, key.name) for key in fields(encoding)}]
                for name, encoding in self.encodings
            ],
            "report": [column._asdict() for column in self.report],
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        return cls(
            {name: Reader(**reader) for name, reader in state["readers"]},
            [(name, _ENCODINGS[kind](**encoding)) for name, kind, encoding in state["encodings"]],
            [ColumnReport(**column) for column in state["report"]],
        )


def _check_types(types: Mapping[str, FeatureType], columns: list[str]) -> dict[str, FeatureType]:
    """The overrides under the table's own spelling of each name."""
    checked = {}
    for name, type in types.items():
        if type not in get_args(FeatureType):
            raise InputError(
                f"{type!r} is no type for column {name!r}. Use one of: {', '.join(get_args(FeatureType))}."
            )
        if (column := named(columns, name)) is None:
            raise InputError(f"A type is set for {name!r}, which is not among the feature columns {columns}.")
        checked[column] = type
    return checked


def _fit_column(detector: Detector, chosen: FeatureType | None, text_model: str | None) -> _Fitted:
    name, dtype = detector.series.name, detector.series.dtype
    if chosen == "ignore":
        return _Fitted(ColumnReport(name, "ignore", "not stored", "its type is set to ignore"))
    inner = dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype
    if inner.is_nested() or inner in (pl.Object, pl.Binary):
        if chosen:
            raise InputError(f"Column {name!r} holds {dtype}, which cannot be a {chosen}. Flatten it or ignore it.")
        return _Fitted(ColumnReport(name, "ignore", "not stored", f"it holds {dtype}, not plain values or lists"))

    reader, useless = detector.detect() if chosen is None or chosen == "filter" else (detector.reader(chosen), None)
    series = reader.read(detector.series)
    useless = "its type is set to filter" if chosen == "filter" else _why_uninformative(series) or useless
    blocks = [] if useless else [block for block in _fit_blocks(series, reader, text_model) if block[0].width]
    if not blocks:
        reason = useless or "no value is shared by some rows and not by all"
        return _Fitted(ColumnReport(name, "filter", f"stored as {reader.type}", reason), reader)
    details = [_describe(encoding) for encoding, _ in blocks]
    if missing := _count_missing(series):
        details.append(f"{missing:,} missing")
    return _Fitted(ColumnReport(name, reader.type, ", ".join(details)), reader, tuple(blocks))


def _count_missing(series: pl.Series) -> int:
    return len(series) - int(series.is_finite().sum()) if series.dtype == pl.Float64 else series.null_count()


def _why_uninformative(series: pl.Series) -> str | None:
    if _count_missing(series) == len(series):
        return "it is empty"
    if not series.has_nulls() and (series == series.head(1)).all():
        return "every row has the same value"
    return None


def _fit_blocks(series: pl.Series, reader: Reader, text_model: str | None) -> list[tuple[Encoding, list[Entries]]]:
    match reader.type:
        case "text" if text_model:
            return [Terms.fit(series, "text"), Vectors.fit(series, text_model)]
        case "category" | "tags" | "text":
            return [Terms.fit(series, reader.type)]
        case "vector":
            return [Vectors.fit(series)]
        case _:
            scale = Flag.fit(series) if reader.type == "flag" else Knots.fit(series)
            return [(scale, [scale.encode(part) for part in parts(series)])]


def _describe(encoding: Encoding) -> str:
    match encoding:
        case Terms(type=type, width=width):
            noun = {"category": "values", "tags": "tags", "text": "words"}[type]
            return f"the {width:,} commonest {noun}" if width == MAX_TERMS else f"{width:,} {noun}"
        case Knots():
            labels = encoding.labels()
            return f"{len(labels)} steps from {labels[0]} to {labels[-1]}"
        case Flag():
            return f"marked where {encoding.labels()[0]}"
        case Vectors(text_model=model, width=width, centre=centre):
            reduced = f" reduced to {width}" if width < len(centre) else ""
            return f"{len(centre)} numbers{f' from {model}' if model else ''}{reduced}"
