"""Row by row work on SciPy's compressed rows. `models.nn.sparse` does the like for tensors, which may be on a GPU."""

from copy import copy

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Ints


def indptr_of(lengths: Array) -> Ints:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=indptr[1:])
    return indptr


def row_lengths(matrix: csr_array) -> Ints:
    lengths: Ints = matrix.indptr[1:] - matrix.indptr[:-1]
    return lengths


def row_of_each_entry(matrix: csr_array) -> Ints:
    return np.arange(matrix.shape[0], dtype=np.int32).repeat(row_lengths(matrix))


def with_values(matrix: csr_array, values: Array) -> csr_array:
    twin = copy(matrix)  # a fifth of the time of SciPy's constructor, which a single request would run a dozen times
    twin.data = values.astype(np.float32, copy=False)
    return twin


def kept(matrix: csr_array, keep: Array) -> csr_array:
    """The entries for which `keep` is true."""
    rest = copy(matrix)
    rest.indptr = indptr_of(keep)[matrix.indptr].astype(matrix.indptr.dtype)
    rest.data, rest.indices = matrix.data[keep], matrix.indices[keep]
    return rest


def scaled(matrix: csr_array, factors: Array) -> csr_array:
    """Each row times its factor."""
    return with_values(matrix, matrix.data * factors.repeat(row_lengths(matrix)))


def unit_rows(matrix: csr_array) -> csr_array:
    rows = row_of_each_entry(matrix)
    squares = np.bincount(rows, np.square(matrix.data, dtype=np.float64), matrix.shape[0])
    return with_values(matrix, matrix.data / np.sqrt(np.maximum(squares, 1e-30))[rows])
