"""Sparse matrices and arrays in which a change costs what it touches."""

from copy import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Floats, Ints
from nvhcf.compiled import kernel

Parts = tuple[Array, Array, Array, Array]  # start, stop, index, value: how compiled loops see `Rows`


def grown(array: Array, length: int) -> Array:
    """`array` with zero rows added up to `length`. Room is reserved behind it, so that growing is cheap on average."""
    if length <= len(array):
        return array
    room = array.base
    is_prefix = isinstance(room, np.ndarray) and room.strides == array.strides and room.ctypes.data == array.ctypes.data
    if not (isinstance(room, np.ndarray) and is_prefix and len(room) >= length):
        room = np.zeros((length + length // 4 + 16, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
    room[len(array) : length] = 0
    return room[:length]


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


class Rows:
    """Like CSR, but each row has its own start and stop. A replaced row moves to the end of the pool."""

    def __init__(self, indptr: Ints, index: Ints, value: Array) -> None:
        self.start, self.stop = indptr[:-1].astype(np.int64), indptr[1:].astype(np.int64)
        self.index: Array = index.astype(np.int32, copy=False)
        self.value = value
        self._dead = 0

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(matrix.indptr, matrix.indices, matrix.data)

    @classmethod
    def empty(cls, rows: int = 0) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def parts(self) -> Parts:
        return self.start, self.stop, self.index, self.value

    def lengths(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.stop[rows] - self.start[rows]

    def select(self, rows: Ints | slice = slice(None)) -> tuple[Ints, Ints, Array]:
        """The CSR arrays of some rows."""
        lengths = self.lengths(rows)
        indptr = indptr_of(lengths)
        entries = (self.start[rows] - indptr[:-1]).repeat(lengths) + np.arange(indptr[-1])
        return indptr, self.index[entries], self.value[entries]

    def arrays(self) -> dict[str, Array]:
        """The constructor's arguments."""
        return dict(zip(("indptr", "index", "value"), self.select(), strict=True))

    def matrix(self, rows: Ints | slice, width: int) -> csr_array:
        indptr, index, value = self.select(rows)
        narrow = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
        return csr_array((value, index, narrow), shape=(len(indptr) - 1, width))

    def grow(self, rows: int) -> None:
        self.start, self.stop = grown(self.start, rows), grown(self.stop, rows)

    def assign(self, rows: Ints, indptr: Ints, index: Ints, value: Array) -> None:
        end = len(self.index)
        self._dead += int(self.lengths(rows).sum())
        self.index, self.value = grown(self.index, end + len(index)), grown(self.value, end + len(index))
        self.index[end:], self.value[end:] = index, value
        self.start[rows], self.stop[rows] = indptr[:-1] + np.int64(end), indptr[1:] + np.int64(end)
        if self._dead > len(self.index) // 2 + len(self):
            indptr, self.index, self.value = self.select()
            self.start[:], self.stop[:], self._dead = indptr[:-1], indptr[1:], 0

    def put(self, rows: Ints, matrix: csr_array) -> None:
        self.assign(rows, matrix.indptr, matrix.indices, matrix.data)

    def only(self, rows: Flags, columns: Flags) -> Self:
        """A copy without the other rows and columns, in which those that stay are numbered anew."""
        position = np.where(columns, columns.cumsum() - 1, -1).astype(np.int32)
        return type(self)(*_renumbered(self.start[rows], self.stop[rows], self.index, self.value, position))

    def column(self, column: int) -> Floats:
        """Each row's value there. The rows must be sorted."""
        return _column(*self.parts, column)


@kernel
def _renumbered(start: Ints, stop: Ints, index: Ints, value: Array, position: Ints) -> tuple[Ints, Ints, Array]:
    size, indptr = (stop - start).sum(), np.zeros(len(start) + 1, np.int64)
    new_index, new_value, end = np.empty(size, np.int32), np.empty(size, value.dtype), 0
    for row in range(len(start)):
        for entry in range(start[row], stop[row]):
            new_index[end], new_value[end] = position[index[entry]], value[entry]
            end += new_index[end] >= 0
        indptr[row + 1] = end
    return indptr, new_index[:end], new_value[:end]


@kernel
def _column(start: Ints, stop: Ints, index: Ints, value: Floats, column: int) -> Floats:
    found = np.zeros(len(start), np.float32)
    for row in range(len(start)):
        entry = start[row] + np.searchsorted(index[start[row] : stop[row]], column)
        if entry < stop[row] and index[entry] == column:
            found[row] = value[entry]
    return found


class TwoWay:
    """A matrix that can be read by row and by column, each with sorted indices."""

    def __init__(self, rows: Rows, width: int) -> None:
        self.rows, self.width = rows, width
        self._columns: Rows | None = None

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(Rows.of(matrix), matrix.shape[1])

    @property
    def columns(self) -> Rows:
        if self._columns is None:
            self._columns = Rows.of(self.matrix().T.tocsr())
        return self._columns

    def matrix(self, rows: Ints | slice = slice(None)) -> csr_array:
        return self.rows.matrix(rows, self.width)

    def grow(self, rows: int, width: int) -> None:
        self.rows.grow(rows)
        self.width = width
        if self._columns is not None:
            self._columns.grow(width)

    def only(self, rows: Flags, columns: Flags | None = None) -> Self:
        columns = np.ones(self.width, np.bool_) if columns is None else columns
        rest = type(self)(self.rows.only(rows, columns), int(columns.sum()))
        rest._columns = None if self._columns is None else self._columns.only(columns, rows)
        return rest

    def put_rows(self, rows: Ints, matrix: csr_array) -> None:
        """Replace the sorted, distinct `rows`."""
        if self._columns is not None:
            _mirror(self.rows, self._columns, rows, matrix)
        self.rows.put(rows, matrix)

    def put_columns(self, columns: Ints, transposed: csr_array) -> None:
        _mirror(self.columns, self.rows, columns, transposed)
        self.columns.put(columns, transposed)


def _mirror(own: Rows, other: Rows, rows: Ints, matrix: csr_array) -> None:
    """Make in `other`, the transpose of `own`, the change that replacing `rows` by `matrix` makes in `own`."""
    if not len(own.index) and len(rows) == len(own):  # the first filling
        other.put(np.arange(len(other)), matrix.T.tocsr())
        return
    change = abs(own.matrix(rows, len(other)) - matrix)
    touched = np.unique(change.indices[change.data != 0])
    if not len(touched):
        return
    old = other.matrix(touched, len(own))
    new = matrix[:, touched].T.tocsr()
    new = csr_array((new.data, rows[new.indices], new.indptr), shape=old.shape)
    other.put(touched, kept(old, ~np.isin(old.indices, rows)) + new)


def pair_products(left: Floats, left_rows: Ints, right: Floats, right_rows: Ints) -> Floats:
    """The dot product of each pair of rows, in pieces that stay in the cache."""
    products = np.empty(len(left_rows), np.float32)
    for start in range(0, len(products), 1024):
        piece = slice(start, start + 1024)
        np.einsum("nd,nd->n", left[left_rows[piece]], right[right_rows[piece]], out=products[piece])
    return products
