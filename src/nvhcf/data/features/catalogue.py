"""The feature tables of one side, however many and however long, as one table with one row an id."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nvhcf.data.columns import Side, listed, missing_column, name_key, named, says, usual
from nvhcf.data.faults import BadValues, Fault
from nvhcf.data.features.keys import key_column, named_keys
from nvhcf.data.features.layouts import OF_A_VARIANT, properties, with_variants
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.layout import Hints, Source, count
from nvhcf.data.files.nested import decoded, exploded
from nvhcf.data.files.tables import Table, blaming, id_column, read_source, several
from nvhcf.data.ids import IdMap, factorize, spelt_once, unite
from nvhcf.data.settings import DataSettings
from nvhcf.data.values import parse_numbers
from nvhcf.errors import DataWarning, InputError

Names = Sequence[Mapping[str, str]]  # for each table, what its columns are called once they are combined

_ROW = "\0row"  # no table has a column of this name
_MOSTLY_ONE_ROW = 1.1  # rows an id, up to which repeats are taken for mistakes
_MEASURES = "price|cost|grams|weight|qty|quantity|stock"


@dataclass(frozen=True)
class KeyedTable:
    """A feature table with one row for each of `ids`, which are sorted."""

    source: Source
    key: str
    ids: pl.Series
    frame: pl.DataFrame
    gathered: list[str]  # columns in which an id's several values became a list
    without_id: int
    from_log: bool = False


def read_sources(tables: Table, side: Side, settings: DataSettings, known_keys: Sequence[str]) -> list[Source]:
    names, chosen = getattr(settings, f"{side}_header"), getattr(settings, f"{side}_key")

    def is_header(row: Sequence[str]) -> bool:
        keys = named_keys(row, side, [chosen, *known_keys] if chosen else known_keys)
        # In a file said to have no header, a word such as "film" is more likely to be data.
        return any(not names or name_key(key).endswith(("id", "sku")) for key in keys)

    hints = Hints(names, is_header, settings.encoding)
    return [read_source(table, hints, f"{side}_features") for table in several(tables)]


def keyed_tables(
    sources: Sequence[Source],
    side: Side,
    settings: DataSettings,
    known_keys: Sequence[str],
    types: Mapping[str, FeatureType],
    logged: pl.Series | None = None,
    known: Collection[str] | None = None,
) -> list[KeyedTable]:
    """`known_keys` are names to look for first. A fit gives the `logged` ids, and a model its `known` columns."""
    chosen = getattr(settings, f"{side}_key")
    plain = []
    for source in sources:
        text = [name for name, dtype in source.frame.schema.items() if dtype == pl.String]
        as_they_are = [name for name in text if name in (known or ()) or named(types, name)]
        plain.append(replace(source, frame=decoded(source.frame, as_they_are, known), notes=[*source.notes]))
    if chosen and logged is not None and not any(named(source.frame.columns, chosen) for source in plain):
        with blaming(plain[0]):
            raise missing_column(f"column {chosen!r}", plain[0].frame.columns, f"{side}_key", f"{side}_header")
    keyed = []
    for source in plain:
        with blaming(source):
            key = key_column(source, side, known_keys, chosen, logged)
        rows = exploded(source, key) if source.frame[key].dtype == pl.List else source
        with blaming(rows):
            keyed.append(_shaped(rows, key, side, types, logged, known))
    return keyed


def _shaped(
    source: Source,
    key: str,
    side: Side,
    types: Mapping[str, FeatureType],
    logged: pl.Series | None,
    known: Collection[str] | None,
) -> KeyedTable:
    if parts := properties(source, key, known):
        tables = [one_row_an_id(replace(source, frame=part, notes=[]), key, side, types) for part in parts]
        ids = unite([table.ids for table in tables])
        gathered = [name for table in tables for name in table.gathered]
        return KeyedTable(source, key, ids, combine(tables, IdMap(ids))[0], gathered, source.frame[key].null_count())
    return one_row_an_id(with_variants(source, key, logged) if side == "item" else source, key, side, types)


@contextmanager
def locating(tables: Sequence[KeyedTable], names: Names, ids: pl.Series, otherwise: str) -> Iterator[None]:
    """As `blaming`, for work on the `combine`d table of `ids`."""
    try:
        yield
    except BadValues as error:
        raise InputError("\n".join(_located(fault, tables, names, ids) for fault in error.faults)) from None
    except InputError as error:
        raise InputError(f"{', '.join(table.source.name for table in tables) or otherwise}: {error}") from None


def warn_of_strays(faults: Sequence[Fault], tables: Sequence[KeyedTable], names: Names, ids: pl.Series) -> None:
    for fault in faults:
        warnings.warn(_located(fault, tables, names, ids), DataWarning, stacklevel=3)


def _located(fault: Fault, tables: Sequence[KeyedTable], names: Names, ids: pl.Series) -> str:
    id_ = ids.slice(fault.row, 1)
    for table, own in zip(tables, names, strict=True):
        frame = table.source.frame
        rows = np.flatnonzero(IdMap(id_).lookup(frame[table.key]) == 0)
        for name in (name for name, combined in own.items() if combined == fault.column and len(rows)):
            cells = frame[name].gather(rows).to_list() if name in frame.columns else []
            row = rows[cells.index(fault.value) if fault.value in cells else 0]
            return fault._replace(column=name).message(*table.source.place(int(row)), id_[0])
    return fault.message()


def combine(tables: Sequence[KeyedTable], ids: IdMap) -> tuple[pl.DataFrame, list[dict[str, str]]]:
    """The tables' columns side by side with a row for each of `ids`, and what each table's columns are now called."""
    columns: dict[str, pl.Series] = {}
    names: list[dict[str, str]] = [{} for _ in tables]
    for number, table in enumerate(tables):
        own_rows = pl.Series(IdMap(table.ids).lookup(ids.series)).replace(-1, None)
        earlier = list(columns)
        for own in table.frame:
            column, name = own.gather(own_rows), named(earlier, own.name) or own.name
            if name in columns:
                merged = _merged(columns[name], column)
                column, name = (column, f"{own.name} ({number + 1})") if merged is None else (merged, name)
            columns[name], names[number][own.name] = column, name
    # In the order of their names, so that the order in the files cannot change the model.
    return pl.DataFrame({name: columns[name] for name in sorted(columns, key=name_key)}), names


def _merged(first: pl.Series, second: pl.Series) -> pl.Series | None:
    """Columns of one name are one column, unless they disagree about an id."""
    if first.dtype != second.dtype:
        if first.dtype.is_nested() or second.dtype.is_nested():
            return None
        first, second = first.cast(pl.String), second.cast(pl.String)
    both = first.is_not_null() & second.is_not_null()
    return first.zip_with(first.is_not_null(), second) if first.filter(both).equals(second.filter(both)) else None


def one_row_an_id(source: Source, key: str, side: Side, types: Mapping[str, FeatureType]) -> KeyedTable:
    written = id_column(source, key)
    frame = source.frame.drop(key)
    if len(written) == 1 and not written.null_count():
        return KeyedTable(source, key, written, frame, [], 0)
    spellings, codes = factorize(written)
    ids = spelt_once(spellings)
    rows = pl.Series(_ROW, codes if ids.equals(spellings) else IdMap(ids).lookup(written))
    frame = pl.DataFrame([rows, *frame]).filter(rows >= 0)
    gathered: list[str] = []
    if len(frame) > len(ids):
        frame, gathered = _gather(frame, ids, side, types, source.notes)
    return KeyedTable(source, key, ids, frame.sort(_ROW).drop(_ROW), gathered, written.null_count())


def _gather(
    frame: pl.DataFrame, ids: pl.Series, side: Side, types: Mapping[str, FeatureType], notes: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Fold an id's rows into one: a column keeps the value that they share, or else gets all their values."""
    names = frame.columns[1:]
    chosen = {name: types[given] for name in names if (given := named(types, name))}
    by_name = {name: frame.select(_ROW, name).drop_nulls().unique() for name in names}
    varying = [name for name, values in by_name.items() if values[_ROW].is_duplicated().any()]
    has_variants = any(says(name, OF_A_VARIANT) for name in varying)
    is_long = len(names) == 1 or has_variants or frame.n_unique() > _MOSTLY_ONE_ROW * len(ids)
    if not is_long and (unclear := [name for name in varying if name not in chosen]):
        rows = by_name[unclear[0]][_ROW]
        raise InputError(
            f"The id {ids[rows.filter(rows.is_duplicated()).sort()[0]]!r:.60} has several rows, which disagree in "
            f"{listed(unclear)}. Keep one row, or set a type in {side}_types (--{side}-types), such as 'tags'."
        )
    folded = frame.select(_ROW).unique()
    gathered, of_rows = [], []
    for name, values in by_name.items():
        if name in varying and name not in chosen and len(names) > 1 and _describes_the_row(name, side):
            of_rows.append(name)
            continue
        if name in varying:
            values = _all_values(values, name, chosen.get(name))
            gathered += [name] if values[name].dtype == pl.List(pl.String) else []
        folded = folded.join(values, on=_ROW, how="left")
    notes.append(f"folded {count(len(frame), 'row')} into one for each of {count(len(ids), 'id')}")
    if of_rows:
        notes.append(f"left out {listed(of_rows)}: who added a row, and when, does not describe the {side}")
    return folded, gathered


def _describes_the_row(name: str, side: Side) -> bool:
    other_side = usual((name,), "user") if side == "item" else ()
    return bool(other_side or usual((name,), "timestamp")) or name_key(name) in ("day", "month", "year")


def _all_values(values: pl.DataFrame, name: str, chosen: FeatureType | None) -> pl.DataFrame:
    if values[name].dtype in (pl.List, pl.Array):
        values = values.explode(name).drop_nulls().unique()
    if values[name].dtype.is_nested():
        raise InputError(f"Column {name!r} holds nested values in several rows of one id. Keep one row an id.")
    numbers = parse_numbers(values[name], strict=chosen == "number")
    is_measure = not numbers.null_count() and (says(name, _MEASURES) or (numbers % 1 != 0).any())
    if chosen == "number" or (not chosen and is_measure):
        return values.with_columns(numbers).group_by(_ROW).agg(pl.col(name).median())
    lists = values.cast({name: pl.String}).group_by(_ROW).agg(pl.col(name).sort())
    return lists.with_columns(lists[name].list.join(" ")) if chosen == "text" else lists
