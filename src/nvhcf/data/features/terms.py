"""Categories, tags and text: counts of terms, weighted by TF-IDF. One term a row makes that one-hot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from typing import Literal, Self

import numpy as np
import polars as pl

from nvhcf.data.features.entries import Entries, Floats, Indices, parts, unit_rows
from nvhcf.data.features.words import fold, spaced_words
from nvhcf.errors import InputError

TermType = Literal["category", "tags", "text"]
Found = list[tuple[Indices, Indices]]  # for each part of a column, the row and the number of every term in it

MAX_TERMS = 50_000  # a column keeps its commonest terms
MAX_DISTINCT_TERMS = 5_000_000  # beyond this a column is refused
_FEW_CATEGORIES = 32  # up to here a category that one row has is kept, as the next row may well share it


@dataclass(frozen=True)
class Terms:
    type: TermType
    terms: list[str]
    weights: list[float]

    @classmethod
    def fit(cls, series: pl.Series, type: TermType) -> tuple[Self, list[Entries]]:
        """Learn the vocabulary and encode the column, splitting it only once."""
        names, found = _number_words(series) if type == "text" else _number_labels(series, type)
        holders, filled_rows = np.zeros(len(names), np.int64), 0
        for rows, terms in found:
            holders += np.bincount(_tally(rows, terms)[1], minlength=len(names))
            filled_rows += int(np.count_nonzero(np.bincount(rows)))

        fewest = 1 if type == "category" and len(names) <= _FEW_CATEGORIES else 2
        # A word that every text has says nothing, but a lone tag or category differs from having none.
        most = (filled_rows if type == "text" else len(series)) - 1
        kept = (
            pl.DataFrame({"name": names, "holders": holders, "term": np.arange(len(names))})
            .filter(pl.col("holders").is_between(fewest, most))
            .sort("holders", "name", descending=[True, False])
            .head(MAX_TERMS)
        )
        weights = 1 + np.log((1 + filled_rows) / (1 + kept["holders"].to_numpy()))
        fitted = cls(type, kept["name"].to_list(), weights.round(5).tolist())
        column_of = np.full(len(names), -1, np.int32)
        column_of[kept["term"].to_numpy()] = np.arange(len(kept))
        return fitted, [fitted._weigh(rows, column_of[terms]) for rows, terms in found]

    @property
    def width(self) -> int:
        return len(self.terms)

    def labels(self) -> list[str]:
        return self.terms

    def encode(self, series: pl.Series) -> Entries:
        if self.type == "text":
            words, rows = spaced_words(series)
            keys: Iterable[str] = words.split()
        else:
            values = series.to_list()
            rows = np.fromiter(map(bool, values), bool, len(values)).nonzero()[0]
            labels = list(filter(None, values))
            if self.type == "tags":
                rows, labels = rows.repeat(list(map(len, labels))), list(chain.from_iterable(labels))
            keys = label_keys(labels)
        return self._weigh(rows, np.fromiter(map(self._column_of.get, keys, repeat(-1)), np.int64, len(rows)))

    def _weigh(self, rows: Indices, columns: Indices) -> Entries:
        known = columns >= 0
        rows, columns = rows[known], columns[known]
        if self.type == "category":
            return Entries(rows, columns, np.ones(len(rows), np.float32))
        rows, columns, counts = _tally(rows, columns)
        return unit_rows(rows, columns, (1 + np.log(counts)) * self._weights[columns])

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return dict(zip(self.terms if self.type == "text" else label_keys(self.terms), count()))

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)


def label_keys(labels: Iterable[str]) -> Iterator[str]:
    """What the spellings of one label share: letter case, spacing and a final full stop do not count."""
    return map(" ".join, map(str.split, map(str.removesuffix, fold(labels), repeat("."))))


def _number_words(series: pl.Series) -> tuple[pl.Series, Found]:
    vocabulary = pl.Categories.random()  # our own, not the process-wide one; it lasts while a series uses it
    numbered = []
    for part in parts(series):
        spaced, rows = spaced_words(part)
        words = pl.Series([spaced]).str.split(" ").explode()
        words = words.filter(words != "").cast(pl.Categorical(vocabulary))
        numbered.append((rows.astype(np.int16), words))
        _check_distinct(series.name, int(words.to_physical().to_numpy().max(initial=0)) + 1)
    return vocabulary.to_series(), [(rows, words.to_physical().to_numpy()) for rows, words in numbered]


def _number_labels(series: pl.Series, type: TermType) -> tuple[pl.Series, Found]:
    """Spellings of one label get one number, and the commonest of them names it."""
    sizes = series.list.len().fill_null(0) if type == "tags" else series.is_not_null().cast(pl.UInt32)
    labels = (series.explode() if type == "tags" else series).drop_nulls().rename("label")
    spellings = labels.value_counts().sort("count", "label", descending=[True, False])["label"]
    _check_distinct(series.name, len(spellings))
    number_of: defaultdict[str, int] = defaultdict(count().__next__)
    term_of = np.fromiter(map(number_of.__getitem__, label_keys(spellings.to_list())), np.int32, len(spellings))
    terms = labels.replace_strict(spellings, pl.Series(term_of)).cast(pl.Int32).to_numpy()
    rows = [np.arange(len(part), dtype=np.int16).repeat(part.to_numpy()) for part in parts(sizes)]
    found: Found = list(zip(rows, np.split(terms, np.cumsum(list(map(len, rows)))[:-1]), strict=True))
    return spellings.gather(np.unique(term_of, return_index=True)[1]), found


def _check_distinct(column: str, distinct: int) -> None:
    if distinct > MAX_DISTINCT_TERMS:
        raise InputError(
            f"Column {column!r} has more than {MAX_DISTINCT_TERMS:,} distinct terms. "
            "Set its type to 'filter' or 'ignore' in user_types or item_types."
        )


def _tally(rows: Indices, terms: Indices) -> tuple[Indices, Indices, Indices]:
    """The distinct (row, term) pairs in order, and how often each occurs."""
    pairs = rows.astype(np.int64) << 32 | terms
    pairs.sort()
    is_edge = np.ones(len(pairs) + 1, bool)
    is_edge[1:-1] = pairs[1:] != pairs[:-1]
    edges = is_edge.nonzero()[0]
    pairs = pairs[edges[:-1]]
    return pairs >> 32, pairs & 0xFFFFFFFF, edges[1:] - edges[:-1]
