"""The feature tables of one side, however many and however long, as one table with one row an id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from nvhcf.data.columns import Side, listed, missing_column, name_key, named, usual
from nvhcf.data.features.types import FeatureType
from nvhcf.data.files.layout import Hints, Source, count
from nvhcf.data.files.tables import Table, blaming, id_column, read_source, several
from nvhcf.data.ids import IdMap, factorize, spelt_once
from nvhcf.data.settings import DataSettings, option
from nvhcf.data.values import parse_numbers
from nvhcf.errors import InputError

_ROW = "\0row"  # no table has a column of this name
_BARE_IDS = ("id", "key")
_MOSTLY_ONE_ROW = 1.1  # rows an id, up to which repeats are taken for mistakes


@dataclass(frozen=True)
class KeyedTable:
    """A feature table with one row for each of `ids`, which are sorted."""

    source: Source
    key: str
    ids: pl.Series
    frame: pl.DataFrame
    gathered: list[str]  # columns in which an id's several values became a list
    without_id: int


def read_keyed(
    tables: Table,
    side: Side,
    settings: DataSettings,
    known_keys: Sequence[str],
    types: Mapping[str, FeatureType],
    logged: pl.Series | None = None,
) -> list[KeyedTable]:
    """`known_keys` are names to look for first. The log's ids, `logged`, choose between equally likely columns."""
    chosen = getattr(settings, f"{side}_key")
    known = [chosen, *known_keys] if chosen else known_keys
    hints = keyed_hints(side, settings, known)
    sources = [read_source(table, hints, f"{side}_features") for table in several(tables)]
    if chosen and logged is not None and not any(named(source.frame.columns, chosen) for source in sources):
        with blaming(sources[0].name):
            raise missing_column(f"column {chosen!r}", sources[0].frame.columns, f"{side}_key", f"{side}_header")
    keyed = []
    for source in sources:
        with blaming(source.name):
            keyed.append(_one_row_an_id(source, key_column(source, side, known, logged), side, types))
    return keyed


def keyed_hints(side: Side, settings: DataSettings, known_keys: Sequence[str]) -> Hints:
    names = getattr(settings, f"{side}_header")

    def is_header(row: Sequence[str]) -> bool:
        # In a file said to have no header, a word such as "film" is more likely to be data.
        return any(not names or name_key(key).endswith(("id", "sku")) for key in _keys(row, side, known_keys))

    return Hints(names, is_header, settings.encoding)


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


def _keys(columns: Sequence[str], side: Side, known: Sequence[str]) -> list[str]:
    for name in (*known, f"{side}_id"):
        if column := name if name in columns else named(columns, name):
            return [column]
    return [*usual(tuple(columns), side), *(column for column in columns if name_key(column) in _BARE_IDS)]


def key_column(source: Source, side: Side, known: Sequence[str], logged: pl.Series | None) -> str:
    columns = source.frame.columns
    keys = _keys(columns, side, known)
    if not keys:
        raise missing_column(f"column of {side} ids", columns, f"{side}_key", f"{side}_header")
    if len(keys) > 1 and logged is not None:
        log = IdMap(logged)
        keys = [key for key in keys if (log.lookup(source.frame[key]) >= 0).any()] or keys
    if len(keys) > 1:
        raise InputError(f"Each of {listed(keys)} could hold the {side} ids. Set {option(f'{side}_key')}.")
    return keys[0]


def _one_row_an_id(source: Source, key: str, side: Side, types: Mapping[str, FeatureType]) -> KeyedTable:
    written = id_column(source, key)
    frame = _flattened(source.frame.drop(key))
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


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested JSON objects as columns named like `size.width`."""
    if not any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes):
        return frame
    columns = []
    for column in frame:
        fields = column.struct.unnest() if column.dtype == pl.Struct else None
        columns += [column] if fields is None else [field.alias(f"{column.name}.{field.name}") for field in fields]
    return _flattened(pl.DataFrame(columns))


def _gather(
    frame: pl.DataFrame, ids: pl.Series, side: Side, types: Mapping[str, FeatureType], notes: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Fold an id's rows into one: a column keeps the value that they share, or else gets all their values."""
    names = frame.columns[1:]
    chosen = {name: types[given] for name in names if (given := named(types, name))}
    is_long = len(names) == 1 or frame.n_unique() > _MOSTLY_ONE_ROW * len(ids)
    folded = frame.select(_ROW).unique()
    gathered, of_rows = [], []
    for name in names:
        values = frame.select(_ROW, name).drop_nulls().unique()
        varies = values[_ROW].is_duplicated()
        if varies.any() and name not in chosen and not is_long:
            raise InputError(
                f"The id {ids[values.filter(varies)[_ROW].sort()[0]]!r:.60} has several rows, which disagree in column "
                f"{name!r}. Keep one row, or set the column's type in {side}_types (--{side}-types), such as to 'tags'."
            )
        if varies.any() and name not in chosen and len(names) > 1 and _describes_the_row(name, side):
            of_rows.append(name)
            continue
        if varies.any():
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
    if chosen == "number" or (not chosen and not numbers.null_count() and (numbers % 1 != 0).any()):
        return values.with_columns(numbers).group_by(_ROW).agg(pl.col(name).median())
    lists = values.cast({name: pl.String}).group_by(_ROW).agg(pl.col(name).sort())
    return lists.with_columns(lists[name].list.join(" ")) if chosen == "text" else lists
