"""The items with the largest products with each query vector: exactly, or nearly by a shortlist or an index."""

from typing import TYPE_CHECKING

import numpy as np

from nvhcf.arrays import Flags, Floats, Ints
from nvhcf.compiled import kernel
from nvhcf.ranking.dot import DotScores, ItemVectors
from nvhcf.ranking.terms import Bar
from nvhcf.ranking.topk import fill_lists
from nvhcf.sparse.heap import empty_lists, largest
from nvhcf.sparse.rows import Rows

if TYPE_CHECKING:
    from nvhcf.ranking.index import ItemIndex

_WORTH_A_GPU = 2**24  # scores; fewer are done before the vectors would have arrived
_NARROW = 0.5  # a filter that admits less of the catalogue is served exactly
_SPARE = 2  # an index is asked for so many times as many items, as it knows neither the offsets nor the filters


class Shortlist:
    """A few thousand items, which one matrix product scores in less time than any search takes."""

    def __init__(self, vectors: Floats, offsets: Floats, size: int) -> None:
        """Those with the highest bias, which is the last column, plus offset."""
        prior = vectors[:, -1] + offsets
        items = np.flatnonzero(np.isfinite(prior))
        items = items[np.argpartition(-prior[items], min(size, len(items) - 1))[:size]]
        self._items = items[np.lexsort((items, -prior[items]))].astype(np.int32)  # few later ones then enter a list
        self._vectors = vectors[self._items]
        self._vectors[:, -1] = prior[self._items]
        self._places = np.full(len(vectors), -1, np.int32)
        self._places[self._items] = np.arange(len(items))

    def best(self, queries: Floats, count: int, barred: Rows) -> Ints:
        tile = queries @ self._vectors.T
        _rule_out(tile, self._places, *barred.parts[:3])
        places = largest(tile, count)[0]
        return np.where(places < 0, places, self._items[places])


@kernel
def _rule_out(tile: Floats, places: Ints, start: Ints, stop: Ints, barred: Ints) -> None:
    for user in range(len(tile)):
        for item in barred[start[user] : stop[user]]:
            if places[item] >= 0:
                tile[user, places[item]] = -np.inf


class VectorSearch:
    def __init__(self, vectors: Floats) -> None:
        """The last column is a bias."""
        self.items = ItemVectors(vectors, verbatim=1)
        self.index: ItemIndex | None = None

    def refresh(self, vectors: Floats, changed: Ints) -> None:
        self.items.refresh(vectors, changed)
        if self.index:
            self.index.refresh(vectors, changed)

    def keep(self, vectors: Floats, items: Flags) -> None:
        """`vectors` are those that stay."""
        self.items = ItemVectors(vectors, verbatim=1)
        if self.index:
            self.index.keep(items)

    def best(self, queries: Floats, count: int, offsets: Floats, barred: Rows, device: str) -> Ints:
        """Queries x count, with -1 where no item is left. Each item's offset is added, and -inf rules it out."""
        if len(offsets) > (n_items := len(self.items.vectors)):  # the later ones have no vectors
            offsets, barred = (
                offsets[:n_items],
                barred.only(np.ones(len(barred), np.bool_), np.arange(len(offsets)) < n_items),
            )
        count = min(count, len(offsets))
        if self.index and np.isfinite(offsets[::16]).mean() > _NARROW:
            return self._by_index(self.index, queries, count, offsets, barred)
        if device != "cpu" and len(queries) * len(offsets) > _WORTH_A_GPU:
            from nvhcf.ranking.gpu import best_on

            return best_on(device, queries, self.items.vectors, count, offsets, barred)
        return self._exactly(queries, count, offsets, barred)

    def _exactly(self, queries: Floats, count: int, offsets: Floats, barred: Rows) -> Ints:
        best, scores = empty_lists(len(queries), count)
        bars = [Bar(np.arange(len(queries)), barred)]
        fill_lists(DotScores(queries, self.items), bars, offsets, slice(0, len(queries)), best, scores)
        return best

    def _by_index(self, index: "ItemIndex", queries: Floats, count: int, offsets: Floats, barred: Rows) -> Ints:
        found, products = index.search(queries, _SPARE * count)
        products = np.where(found < 0, -np.inf, products + offsets[found])
        indptr, items, _ = barred.select()
        users = np.arange(len(queries), dtype=np.int64) << 32
        products[np.isin(users[:, None] + found, users.repeat(np.diff(indptr)) + items, kind="sort")] = -np.inf
        order = np.argsort(-products, axis=1, kind="stable")[:, :count]
        best = np.take_along_axis(found, order, axis=1)
        short = np.flatnonzero(np.isinf(np.take_along_axis(products, order[:, -1:], axis=1)))
        if len(short):
            best[short] = self._exactly(queries[short], count, offsets, barred.take(short))
        return best
