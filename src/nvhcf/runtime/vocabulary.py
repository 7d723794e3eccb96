"""How a side's feature encoder changes after the fit: it learns new values, and forgets those of removed users."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from nvhcf.arrays import Ints
from nvhcf.data.columns import named
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.terms import Terms
from nvhcf.data.features.types import FeatureType


def relearned(old: FeatureEncoder, table: pl.DataFrame, chosen: Mapping[str, FeatureType]) -> FeatureEncoder:
    """With the categories, tags and words that `table` has now, and any stored column that has become informative.

    Numbers and vectors keep their encodings, because the trained weights mean nothing under others.
    """
    learned = {name: old.readers[name].type for name, _ in old.encodings}
    types = {own: type_ for name, type_ in chosen.items() if (own := named(table.columns, name))}
    fresh, _ = FeatureEncoder.fit(table, types | learned)
    terms = {name: code for name, code in fresh.encodings if isinstance(code, Terms)}
    encodings = [(name, terms.get(name, code) if isinstance(code, Terms) else code) for name, code in old.encodings]
    gained = [(name, code) for name, code in fresh.encodings if name not in learned]
    retyped = {name: fresh.readers[name] for name, _ in gained if fresh.readers[name].type != old.readers[name].type}
    reports = {column.name: column for column in fresh.report if column.name in dict(gained)}
    return FeatureEncoder(old.readers | retyped, encodings + gained, [reports.get(c.name, c) for c in old.report])


def former_columns(old: FeatureEncoder, new: FeatureEncoder) -> Ints:
    """For each matrix column of `new`, the one of `old` that means the same, or -1."""
    number = {key: column for column, key in enumerate(_keys(old))}
    return np.array([number.get(key, -1) for key in _keys(new)], np.int64)


def without_terms(encoder: FeatureEncoder, columns: Ints) -> tuple[FeatureEncoder, Ints]:
    """With the terms in these matrix columns replaced by names that no value has, and which columns those were."""
    encodings, erased = list(encoder.encodings), [columns[:0]]
    for number, (block, (name, code)) in enumerate(zip(encoder.blocks, encoder.encodings, strict=True)):
        own = columns[(block.start <= columns) & (columns < block.stop)]
        if isinstance(code, Terms) and len(own):
            terms = np.array(code.terms, object)
            terms[own - block.start] = [f"\0{column}" for column in own]
            erased.append(own)
            encodings[number] = name, replace(code, terms=terms.tolist())
    return replace(encoder, encodings=encodings), np.concatenate(erased)


def _keys(encoder: FeatureEncoder) -> list[tuple[str, str, str | int]]:
    return [
        (name, type(code).__name__, label)
        for name, code in encoder.encodings
        for label in (code.terms if isinstance(code, Terms) else range(code.width))
    ]
