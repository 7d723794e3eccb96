"""What every encoding produces, and how the pieces become one matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

Indices = NDArray[np.integer]
Floats = NDArray[np.floating]

PART_ROWS = 4096  # work in parts that fit the cache, and whose Python strings fit in memory


class Entries(NamedTuple):
    """The non-zero cells of one block, ordered by row and then column. Each row has unit length."""

    rows: Indices
    columns: Indices
    values: Floats


def unit_rows(rows: Indices, columns: Indices, values: Floats) -> Entries:
    lengths = np.sqrt(np.bincount(rows, values * values))
    return Entries(rows.astype(np.int32), columns.astype(np.int32), (values / lengths[rows]).astype(np.float32))


def parts(series: pl.Series) -> Iterator[pl.Series]:
    """At least one slice, so that an empty column takes the same path as any other."""
    if len(series) <= PART_ROWS:
        return iter([series])
    return (series.slice(start, PART_ROWS) for start in range(0, len(series), PART_ROWS))


def assemble(blocks: Sequence[tuple[int, Sequence[Entries]]], height: int, width: int) -> csr_array:
    """Join blocks, each given as its first column and the entries of its `parts`."""
    values, indices, counts = [np.empty(0, np.float32)], [np.empty(0, np.int32)], np.zeros(height + 1, np.int64)
    for number, part in enumerate(zip(*(entries for _, entries in blocks), strict=True)):
        rows = np.concatenate([entries.rows for entries in part])
        order = rows.argsort(kind="stable")
        columns = [entries.columns + start for (start, _), entries in zip(blocks, part, strict=True)]
        values.append(np.concatenate([entries.values for entries in part], dtype=np.float32)[order])
        indices.append(np.concatenate(columns, dtype=np.int32)[order])
        row_sizes = np.bincount(rows)
        counts[1 + number * PART_ROWS :][: len(row_sizes)] = row_sizes
    arrays = np.concatenate(values), np.concatenate(indices), counts.cumsum().astype(np.int32)
    return csr_array(arrays, shape=(height, width))
