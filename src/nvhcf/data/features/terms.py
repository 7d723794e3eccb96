"""Categories, tags and text: counts of terms, weighted by TF-IDF. One term a row makes that one-hot."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from typing import Literal, Self

import numpy as np
import polars as pl

from nvhcf.data.features.entries import Entries, Floats, Indices, parts, unit_rows
from nvhcf.data.features.words import normalise, split_words
from nvhcf.errors import InputError

TermType = Literal["category", "tags", "text"]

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
        spellings, found = _number_terms(series, type)
        keys, term_of = (spellings, np.arange(len(spellings))) if type == "text" else _merge_spellings(spellings)
        tallies = [_tally(rows, term_of[numbers]) for rows, numbers in found]
        holders = np.bincount(np.concatenate([terms for _, terms, _ in tallies]), minlength=len(keys))

        fewest = 1 if type == "category" and len(keys) <= _FEW_CATEGORIES else 2
        # A word that every text has says nothing, but a lone tag or category differs from having none.
        most = series.count() - 1 if type == "text" else len(series) - 1
        kept = np.array(sorted(((holders >= fewest) & (holders <= most)).nonzero()[0], key=keys.__getitem__), int)
        kept = kept[np.sort(np.argsort(-holders[kept], kind="stable")[:MAX_TERMS])]

        shown = kept if type == "text" else _commonest_spellings(spellings, term_of, found)[kept]
        weights = 1 + np.log((1 + series.count()) / (1 + holders[kept]))
        fitted = cls(type, [spellings[number] for number in shown.tolist()], weights.round(5).tolist())
        column_of = np.full(len(keys), -1)
        column_of[kept] = np.arange(len(kept))
        del tallies
        return fitted, [fitted._weigh(rows, column_of[term_of[numbers]]) for rows, numbers in found]

    @property
    def width(self) -> int:
        return len(self.terms)

    def labels(self) -> list[str]:
        return self.terms

    def encode(self, series: pl.Series) -> Entries:
        terms, rows = _split(series, self.type)
        keys = terms if self.type == "text" else map(_key, terms)
        return self._weigh(rows, np.fromiter(map(self._column_of.get, keys, repeat(-1)), np.int64, len(terms)))

    def _weigh(self, rows: Indices, columns: Indices) -> Entries:
        known = columns >= 0
        rows, columns = rows[known], columns[known]
        if self.type == "category":
            return Entries(rows, columns, np.ones(len(rows), np.float32))
        rows, columns, counts = _tally(rows, columns)
        return unit_rows(rows, columns, (1 + np.log(counts)) * self._weights[columns])

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return dict(zip(self.terms if self.type == "text" else map(_key, self.terms), count()))

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)


def _key(label: str) -> str:
    """What spellings of one label share: letter case and spacing do not count."""
    return " ".join(normalise(label).casefold().split())


def _split(series: pl.Series, type: TermType) -> tuple[list[str], Indices]:
    """The terms of a typed column, and the row of each."""
    values = series.to_list()
    rows = np.fromiter(map(bool, values), bool, len(values)).nonzero()[0]
    values = list(filter(None, values))
    if type == "category":
        return values, rows
    if type == "tags":
        return list(chain.from_iterable(values)), rows.repeat(list(map(len, values)))
    words, positions = split_words(values)
    return words, rows[positions]


def _number_terms(series: pl.Series, type: TermType) -> tuple[list[str], list[tuple[Indices, Indices]]]:
    """The distinct terms, and for each part of the column the row and number of every term in it."""
    number_of: defaultdict[str, int] = defaultdict(count().__next__)
    found: list[tuple[Indices, Indices]] = []
    for part in parts(series):
        terms, rows = _split(part, type)
        found.append((rows.astype(np.int16), np.fromiter(map(number_of.__getitem__, terms), np.int32, len(terms))))
        if len(number_of) > MAX_DISTINCT_TERMS:
            raise InputError(
                f"Column {series.name!r} has more than {MAX_DISTINCT_TERMS:,} distinct terms. "
                "Set its type to 'filter' or 'ignore' in user_types or item_types."
            )
    return list(number_of), found


def _merge_spellings(spellings: list[str]) -> tuple[list[str], Indices]:
    number_of: defaultdict[str, int] = defaultdict(count().__next__)
    term_of = np.fromiter(map(number_of.__getitem__, map(_key, spellings)), np.int64, len(spellings))
    return list(number_of), term_of


def _commonest_spellings(spellings: list[str], term_of: Indices, found: list[tuple[Indices, Indices]]) -> Indices:
    uses = np.bincount(np.concatenate([numbers for _, numbers in found]), minlength=len(spellings))
    order = np.lexsort((pl.Series(spellings, dtype=pl.String).rank().to_numpy(), -uses, term_of))
    return order[np.diff(term_of[order], prepend=-1) > 0]


def _tally(rows: Indices, terms: Indices) -> tuple[Indices, Indices, Indices]:
    """The distinct (row, term) pairs in order, and how often each occurs."""
    pairs = rows.astype(np.int64) << 32 | terms
    pairs.sort()
    is_edge = np.ones(len(pairs) + 1, bool)
    is_edge[1:-1] = pairs[1:] != pairs[:-1]
    edges = is_edge.nonzero()[0]
    pairs = pairs[edges[:-1]]
    return pairs >> 32, pairs & 0xFFFFFFFF, edges[1:] - edges[:-1]
