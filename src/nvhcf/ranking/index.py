"""An inverted file of item vectors, which finds most of a user's largest dot products in a small part of a catalogue.

Vectors are first turned so that the distance between two items is the typical difference of their scores. Then k-means
spends its cells where users can tell items apart.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from sys import platform
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from nvhcf.arrays import Flags, Floats, Ints, grown
from nvhcf.errors import NVHCFError

try:
    import faiss
except ImportError:
    raise NVHCFError("An index needs faiss. Install it with: pip install faiss-cpu") from None

_ITEMS_A_CELL = 256
_MOST_CELLS = 16_384
_TRAINING_ITEMS_A_CELL = 32
_ITERATIONS = 8
_OPTIMISM = 2.5  # a cell's best item is taken to score this many standard deviations above its centre
_ITEMS_A_BLOCK = 65_536
_LANES = 8
_IS_MACOS = platform == "darwin"


class ItemIndex:
    """Faiss knows each item by a label that stays when `keep` numbers the rows anew."""

    def __init__(self, vectors: Floats, users: Floats, threads: int) -> None:
        """`users` are some vectors of the kind that will ask."""
        _refuse_two_runtimes()
        moments = users.T.astype(np.float64) @ users / len(users)
        variances, axes = np.linalg.eigh(moments + 1e-4 * np.diag(moments).mean() * np.eye(len(moments)))
        self._for_items, self._for_users = ((axes * variances**power).astype(np.float32) for power in (0.5, -0.5))
        self._width = -(-(len(moments) + 2) // _LANES) * _LANES
        self.cells = int(np.clip(len(vectors) // _ITEMS_A_CELL, 1, _MOST_CELLS))
        self.probes = 2  # cells that a search visits
        self._labels = self._rows = np.zeros(0, np.int64)  # of each row, and of each label
        with _on(threads):
            self._centres = faiss.IndexFlatIP(self._width)
            self._centres.add(self._cluster(vectors))
            self._file = faiss.IndexIVFScalarQuantizer(
                self._centres, self._width, self.cells, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT, False
            )
            self._file.is_trained = True
            self._file.set_direct_map_type(faiss.DirectMap.Hashtable)
        for start in range(0, len(vectors), _ITEMS_A_BLOCK):
            stop = min(start + _ITEMS_A_BLOCK, len(vectors))
            self.refresh(vectors[:stop], np.arange(start, stop), threads)

    def refresh(self, vectors: Floats, changed: Ints, threads: int = 1) -> None:
        """`changed` has the rows that are new, too."""
        known, issued = len(self._labels), len(self._rows)
        self._forget(changed[changed < known])
        self._labels, self._rows = grown(self._labels, len(vectors)), grown(self._rows, issued + len(vectors) - known)
        self._labels[known:], self._rows[issued:] = np.arange(issued, len(self._rows)), np.arange(known, len(vectors))
        with _on(threads):
            self._file.add_with_ids(self._padded(vectors[changed] @ self._for_items, 1, 0), self._labels[changed])

    def keep(self, items: Flags) -> None:
        self._forget(np.flatnonzero(~items))
        self._labels = self._labels[items]
        self._rows[self._labels] = np.arange(len(self._labels))

    def search(self, users: Floats, count: int) -> tuple[Ints, Floats]:
        """The best items in each user's likeliest cells, padded with -1, and their products."""
        turned = np.einsum("nd,de->ne", users, self._for_users)  # unlike BLAS, the same alone as in any batch
        queries = self._padded(turned, 0, np.linalg.norm(turned, axis=1))
        with _on(1):
            settings = faiss.SearchParametersIVF(nprobe=min(self.probes, self.cells))
            products, labels = self._file.search(queries, count, params=settings)
        return np.where(labels < 0, -1, self._rows[labels]).astype(np.int32), products

    def _cluster(self, vectors: Floats) -> Floats:
        """With its two last columns, a centre's product is largest for the nearest item and the most hopeful user."""
        size, width = min(self.cells * _TRAINING_ITEMS_A_CELL, len(vectors)), vectors.shape[1]
        sample = vectors[np.random.default_rng(0).choice(len(vectors), size, replace=False)] @ self._for_items
        means = faiss.Kmeans(width, self.cells, niter=_ITERATIONS, seed=0, min_points_per_centroid=1)
        means.train(sample)
        squares, cell = means.assign(sample)
        variance = (
            np.bincount(cell, squares.clip(0), self.cells) / np.bincount(cell, minlength=self.cells).clip(1) / width
        )
        return self._padded(means.centroids, -np.square(means.centroids).sum(axis=1) / 2, _OPTIMISM * variance**0.5)

    def _padded(self, vectors: Floats, last_but_one: Any, last: Any) -> Floats:
        padded = np.zeros((len(vectors), self._width), np.float32)
        padded[:, : vectors.shape[1]], padded[:, -2], padded[:, -1] = vectors, last_but_one, last
        return padded

    def _forget(self, rows: Ints) -> None:
        if len(rows):
            self._file.remove_ids(faiss.IDSelectorArray(self._labels[rows]))


def _refuse_two_runtimes() -> None:
    """On macOS the wheels of faiss and PyTorch each bring an OpenMP runtime, and starting the second aborts."""
    if _IS_MACOS and sum(pool["user_api"] == "openmp" for pool in threadpool_info()) > 1:
        raise NVHCFError(
            "faiss cannot run beside PyTorch's OpenMP runtime on macOS. Save the model, and load it and build the "
            "index in a process that does not train."
        )


@contextmanager
def _on(threads: int) -> Iterator[None]:
    """OpenMP's limit belongs to the calling thread."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(threads)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
