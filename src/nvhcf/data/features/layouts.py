"""Catalogues as shops write them: long tables of properties, and products with variants."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from nvhcf.data.columns import listed, name_key, says, usual
from nvhcf.data.files.layout import Source
from nvhcf.data.ids import IdMap

OF_A_VARIANT = r"variants?|variations?|sku|barcode|ean|gtin|options?\d?|images?|sale"
_PROPERTY = "feature|property|attribute|attr|key|field|name|spec|variable"
_MOST_PROPERTIES = 200
_FAMILIES = ("parentid", "parent", "parentsku", "postparent", "handle", "urlhandle", "itemgroupid")


def properties(source: Source, key: str, known: Collection[str] | None) -> list[pl.DataFrame] | None:
    """A long table of id, property and value, as a table of ids and values for each property. None for any other.

    Only the commonest properties get one, or those that are `known`. The others share one of `property=value` tags.
    """
    frame = source.frame
    values = [name for name in frame.columns if name != key and says(name, "value|val")]
    names = [name for name in frame.columns if name != key and name not in values and says(name, _PROPERTY)]
    if len(values) != 1 or len(names) != 1 or frame.width > 5 or frame[names[0]].dtype.is_nested():
        return None
    name, value = names[0], values[0]
    if value in known if known is not None else 2 * frame[name].n_unique() > len(frame):
        return None
    if known is None and frame[key].n_unique() == len(frame) and name_key(name) == "name":
        return None
    for time in usual(tuple(frame.columns), "timestamp")[:1]:  # a history of changes, of which the last holds
        frame = frame.filter(pl.col(time).eq_missing(pl.col(time).max().over(key, name)))
    rows = frame.select(key, pl.col(name).cast(pl.String), value).drop_nulls(name)
    ranked = rows[name].value_counts(name="\0").sort("\0", name, descending=[True, False])[name].to_list()
    common = [own for own in ranked if own in known] if known and name in known else ranked[:_MOST_PROPERTIES]
    parts = rows.filter(pl.col(name).is_in(common)).partition_by(name, as_dict=True)
    tables = [part.select(key, pl.col(value).alias(own)) for (own,), part in parts.items() if own != key]
    if len(common) < len(ranked):
        tables.append(rows.filter(~pl.col(name).is_in(common)).select(key, pl.format("{}={}", name, value).alias(name)))
    source.notes.append(f"made a column of each property in {name!r}")
    return tables


def with_variants(source: Source, key: str, logged: pl.Series | None) -> Source:
    """A shop writes a product's values on its first row, or on a row of its own, and not on those of its variants."""
    frame = source.frame
    by_key = {name_key(column.name): column for column in frame if column.name != key and not column.dtype.is_nested()}
    family = next((by_key[name] for name in _FAMILIES if name in by_key), None)
    if family is None or len(frame) < 2:
        return source
    parent = _named_parents(frame, family, key)
    if parent.count():
        inherited = [name for name in frame.columns if name != key and not says(name, "sku|id|barcode|ean|gtin")]
        source = _inheriting(source, parent, inherited)
        return source if logged is None else _at_the_logs_level(source, key, parent, logged)
    first = pl.DataFrame({"family": family}).with_row_index().select(pl.first("index").over("family")).to_series()
    is_later = family.is_not_null() & ~family.is_first_distinct()
    inherited = [c.name for c in frame.drop(key) if not c.filter(is_later).count() and not says(c.name, OF_A_VARIANT)]
    return _inheriting(source, first.set(~is_later, None), inherited)


def _named_parents(frame: pl.DataFrame, family: pl.Series, key: str) -> pl.Series:
    """The row that each row names as its parent, by its id (WooCommerce writes `id:17`) or its SKU."""
    named = family.cast(pl.String).replace("0", None).str.strip_prefix("id:")
    parent = pl.Series(dtype=pl.Int64).clear(len(frame))
    if "parent" in name_key(family.name):
        for column in frame:
            if column.name == key or name_key(column.name) in ("id", "sku"):
                rows = IdMap(column.cast(pl.String).fill_null("\0")).lookup(named)
                parent = parent.fill_null(pl.Series(rows, dtype=pl.Int64).replace(-1, None))
    return parent.set((parent == pl.int_range(len(frame), eager=True)).fill_null(False), None)


def _inheriting(source: Source, parent: pl.Series, names: list[str]) -> Source:
    frame = source.frame
    filled = [frame[name].zip_with(frame[name].is_not_null(), frame[name].gather(parent)) for name in names]
    gained = [column for column in filled if column.null_count() < frame[column.name].null_count()]
    if gained:
        source.notes.append(f"gave variants their product's {listed([column.name for column in gained], 5)}")
    return replace(source, frame=frame.with_columns(gained))


def _at_the_logs_level(source: Source, key: str, parent: pl.Series, logged: pl.Series) -> Source:
    """A log names either products or variants, and rows of the other kind must not be recommended."""
    frame = source.frame
    is_logged = IdMap(logged).lookup(frame[key]) >= 0
    is_variant = parent.is_not_null().to_numpy()
    is_parent = np.isin(np.arange(len(frame)), parent.drop_nulls().to_numpy())
    if is_logged[is_variant].any() == is_logged[is_parent].any():
        return source
    if is_logged[is_variant].any():
        source.notes.append("left out the rows of products with variants, as the log names the variants")
        return source.taken(np.flatnonzero(~is_parent))
    first_variant = np.full(len(frame), -1)
    first_variant[parent.drop_nulls().to_numpy()[::-1]] = np.flatnonzero(is_variant)[::-1]
    prices = [name for name in frame.columns if says(name, "price") and not says(name, "sale")]
    source = _inheriting(replace(source, notes=[]), pl.Series(first_variant).replace(-1, None), prices)
    notes = ["left out the rows of variants, as the log names their products"]
    return replace(source, notes=notes).taken(np.flatnonzero(~is_variant))
