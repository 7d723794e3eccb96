"""Where the scores of some lists come from. The rules in `reranking` work on any of these alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from nvhcf.arrays import Flags, Floats, Ints, pair_products
from nvhcf.data.columns import Side
from nvhcf.ranking.choosing import Lists
from nvhcf.ranking.terms import Bar
from nvhcf.runtime.query_users import Group, QueryUsers
from nvhcf.runtime.state import State
from nvhcf.sparse.heap import empty_lists, largest
from nvhcf.sparse.rows import Rows
from nvhcf.workers import serial_blas

_SCORES_A_TASK = 2**22
_VECTORS_A_BLOCK = 2048  # which stay in the cache between their two uses
_LOG_ODDS_A_COSINE = 10  # so a boost by 2 is worth 0.07 of cosine


class Source(ABC):
    """Lists are numbered from 0. Pairs of a list and an item are sorted by list."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def ids(self) -> pl.Series:
        """Whom or what each list is for."""

    @abstractmethod
    def only(self, lists: Ints) -> Self: ...

    @abstractmethod
    def top_k(self, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> Lists: ...

    @abstractmethod
    def pair_scores(self, lists: Ints, items: Ints) -> Floats: ...

    @abstractmethod
    def score_std(self, lists: Ints, items: Ints) -> Floats: ...

    @abstractmethod
    def to_logits(self, scores: Floats) -> Floats:
        """Rules are applied to log-odds."""

    @abstractmethod
    def to_scores(self, logits: Floats) -> Floats: ...


@dataclass
class UserScores(Source):
    """The model's scores, for a group of users."""

    state: State
    users: QueryUsers
    group: Group

    def __len__(self) -> int:
        return len(self.group.positions)

    def ids(self) -> pl.Series:
        return self.users.ids.gather(self.group.positions)

    def only(self, lists: Ints) -> Self:
        return self if len(lists) == len(self) else replace(self, group=self.users.group(self.group.positions[lists]))

    def top_k(self, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> Lists:
        return Lists(*self.state.scorer.top_k(self.group.profiles, k, allowed, bars))

    def pair_scores(self, lists: Ints, items: Ints) -> Floats:
        return self.state.scorer.pair_scores(self.group.profiles, lists, items)

    def score_std(self, lists: Ints, items: Ints) -> Floats:
        return self.state.scorer.score_std(self.group.profiles, lists, items)

    def to_logits(self, scores: Floats) -> Floats:
        return self.state.scorer.to_logits(scores)

    def to_scores(self, logits: Floats) -> Floats:
        return self.state.scorer.to_scores(logits)


@dataclass
class OwnCandidates(UserScores):
    """The same, where each user has a few candidates of their own."""

    candidates: Rows

    def only(self, lists: Ints) -> Self:
        return replace(super().only(lists), candidates=Rows(*self.candidates.select(lists)))

    def top_k(self, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> Lists:
        lists, items = pairs_in(self.candidates, np.arange(len(self)))
        eligible = ~is_barred(bars, lists, items)
        if allowed is not None:
            eligible &= np.isin(items, allowed)
        lists, items = lists[eligible], items[eligible]
        scores = self.pair_scores(lists, items)

        order = np.lexsort((-scores, lists))
        slots = np.arange(len(lists)) - np.searchsorted(lists, lists)
        fits = slots < k
        best = Lists(*empty_lists(len(self), k))
        best.items[lists[fits], slots[fits]] = items[order[fits]]
        best.scores[lists[fits], slots[fits]] = scores[order[fits]]
        return best


@dataclass
class _Dense(Source):
    """Scores that are cheap enough to compute for a whole side."""

    state: State
    side: Side

    @abstractmethod
    def tile(self, part: slice) -> Floats:
        """Some lists x the whole side, with -inf for what is not on offer."""

    def top_k(self, k: int, allowed: Ints | None, bars: Sequence[Bar]) -> Lists:
        width = len(self.state.members(self.side).ids)
        blank = np.full(width, -np.inf, np.float32)
        blank[slice(None) if allowed is None else allowed] = 0
        best = Lists(*empty_lists(len(self), k))

        def rank(part: slice) -> None:
            tile = self.tile(part)
            tile += blank
            for bar in bars:
                bar.add(part, tile)
            best.items[part], best.scores[part] = largest(tile, k)

        with serial_blas():
            self.state.scorer.workers.over(len(self), _SCORES_A_TASK // (width + 1) + 1, rank)
        return best


@dataclass
class Cosines(_Dense):
    """How alike the embeddings of one side are."""

    rows: Ints  # that the lists are for
    hidden: Ints  # rows that only a pin can bring in

    def __len__(self) -> int:
        return len(self.rows)

    def ids(self) -> pl.Series:
        return self.state.members(self.side).ids.take(self.rows)

    def only(self, lists: Ints) -> Self:
        return replace(self, rows=self.rows[lists])

    def tile(self, part: slice) -> Floats:
        vectors = self._vectors()
        directions = _directions(vectors[self.rows[part]])
        tile = np.empty((len(directions), len(vectors)), np.float32)
        for start in range(0, len(vectors), _VECTORS_A_BLOCK):
            block = slice(start, start + _VECTORS_A_BLOCK)
            np.multiply(directions @ vectors[block].T, _inverse_lengths(vectors[block]), out=tile[:, block])
        tile.clip(-1, 1, out=tile)
        tile[:, self.hidden] = -np.inf
        return tile

    def pair_scores(self, lists: Ints, items: Ints) -> Floats:
        vectors = self._vectors()
        others, other = np.unique(items, return_inverse=True)
        return pair_products(_directions(vectors[self.rows]), lists, _directions(vectors[others]), other).clip(-1, 1)

    def score_std(self, lists: Ints, items: Ints) -> Floats:
        """That of the logarithm of a count of the item's likes."""
        likes = self.state.scorer.interactions.likes.columns.lengths(items)
        return self.to_scores((1 / np.sqrt(1 + likes)).astype(np.float32))

    def to_logits(self, scores: Floats) -> Floats:
        return scores * _LOG_ODDS_A_COSINE

    def to_scores(self, logits: Floats) -> Floats:
        return logits * np.float32(1 / _LOG_ODDS_A_COSINE)

    def _vectors(self) -> Floats:
        return self.state.scorer.means(self.side)


@dataclass
class Counts(_Dense):
    """One list, by a count for each item. An item with none is not on offer."""

    counts: Floats

    def __len__(self) -> int:
        return 1

    def ids(self) -> pl.Series:
        return pl.Series([0])

    def only(self, lists: Ints) -> Self:
        return self

    def tile(self, part: slice) -> Floats:
        return np.where(self.counts > 0, self.counts, np.float32(-np.inf))[None]

    def pair_scores(self, lists: Ints, items: Ints) -> Floats:
        return self.counts[items]

    def score_std(self, lists: Ints, items: Ints) -> Floats:
        return np.sqrt(self.counts[items] + 1)

    def to_logits(self, scores: Floats) -> Floats:
        logits: Floats = np.log(scores.clip(np.finfo(np.float32).tiny))
        return logits

    def to_scores(self, logits: Floats) -> Floats:
        counts: Floats = np.exp(logits.clip(max=80))  # float32 ends soon after
        return counts


def pairs_in(matrix: Rows, rows: Ints) -> tuple[Ints, Ints]:
    """For each entry of these rows, the row's position among them and the column."""
    indptr, columns, _ = matrix.select(rows)
    return np.arange(len(rows)).repeat(np.diff(indptr)), columns


def is_barred(bars: Sequence[Bar], lists: Ints, items: Ints) -> Flags:
    """For each pair."""
    barred = np.zeros(len(items), np.bool_)
    for bar in bars:
        rows, row_of_list = np.unique(bar.rows, return_inverse=True)
        barred |= np.isin(_packed(row_of_list[lists], items), _packed(*pairs_in(bar.barred, rows)))
    return barred


def _packed(rows: Ints, columns: Ints) -> Ints:
    return rows.astype(np.int64) << 32 | columns


def _directions(vectors: Floats) -> Floats:
    return vectors * _inverse_lengths(vectors)[:, None]


def _inverse_lengths(vectors: Floats) -> Floats:
    inverse: Floats = 1 / np.sqrt(np.einsum("nd,nd->n", vectors, vectors) + np.float32(1e-30))
    return inverse
