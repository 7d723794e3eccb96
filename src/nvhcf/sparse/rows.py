"""Sparse matrices in which a change costs what it touches."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Flags, Floats, Ints, grown, under, within
from nvhcf.compiled import kernel
from nvhcf.sparse.csr import indptr_of

Parts = tuple[Array, Array, Array, Array]  # start, stop, index, value: how compiled loops see `Rows`


class Rows:
    """Like CSR, but each row has its own start and stop. A replaced row moves to the end of the pool."""

    def __init__(self, indptr: Ints, index: Ints, value: Array) -> None:
        self.start, self.stop = indptr[:-1].astype(np.int64), indptr[1:].astype(np.int64)
        self.index: Array = index.astype(np.int32, copy=False)
        self.value = value
        self._dead = 0  # entries of the pool that belong to no row
        self._limit: Array | None = None  # how far each row that `amend` has moved may grow where it is

    @classmethod
    def restored(cls, stored: Mapping[str, Array]) -> Self:
        """From what `stored` gave, with no copy."""
        rows = cls(np.zeros(1, np.int64), stored["index"], stored["value"])
        rows.start, rows.stop = stored["start"], stored["stop"]
        rows._dead = len(rows.index) - int(rows.stop.sum() - rows.start.sum())
        return rows

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(matrix.indptr, matrix.indices, matrix.data)

    @classmethod
    def without_zeros(cls, indptr: Ints, index: Ints, value: Floats) -> Self:
        if value.all():
            return cls(indptr, index, value)
        is_kept = value != 0
        return cls(indptr_of(is_kept)[indptr], index[is_kept], value[is_kept])

    @classmethod
    def repeated(cls, index: Ints, value: Array, count: int) -> Self:
        """So many times the same row, to be read only."""
        return cls(np.array([0, len(index)]), index, value).take(np.zeros(count, np.int64))

    @classmethod
    def empty(cls, rows: int = 0) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    def __len__(self) -> int:
        return len(self.start)

    @property
    def parts(self) -> Parts:
        return self.start, self.stop, self.index, self.value

    @property
    def entries(self) -> int:
        return len(self.index) - self._dead

    def lengths(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.stop[rows] - self.start[rows]

    def take(self, rows: Ints | slice) -> Self:
        """Some rows, to be read only. They share the pool, and keep their entries when rows here are assigned."""
        taken = object.__new__(type(self))
        taken.start, taken.stop, taken.index, taken.value = self.start[rows], self.stop[rows], self.index, self.value
        return taken

    def __matmul__(self, dense: Floats) -> Floats:
        return _product(*self.parts, dense)

    def select(self, rows: Ints | slice = slice(None)) -> tuple[Ints, Ints, Array]:
        """The CSR arrays of some rows."""
        start, indptr = self.start[rows], indptr_of(self.lengths(rows))
        return indptr, gathered(self.index, start, indptr), gathered(self.value, start, indptr)

    def arrays(self) -> dict[str, Array]:
        """The constructor's arguments."""
        return dict(zip(("indptr", "index", "value"), self.select(), strict=True))

    def stored(self) -> dict[str, Array]:
        return dict(zip(("start", "stop", "index", "value"), self.parts, strict=True))

    def matrix(self, rows: Ints | slice, width: int) -> csr_array:
        indptr, index, value = self.select(rows)
        narrow = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
        return csr_array((value, index, narrow), shape=(len(indptr) - 1, width))

    def grow(self, rows: int) -> None:
        self.start, self.stop = grown(self.start, rows), grown(self.stop, rows)
        self._limit = None if self._limit is None else grown(self._limit, rows)

    def assign(self, rows: Ints, indptr: Ints, index: Ints, value: Array) -> None:
        self._dead += int(self.lengths(rows).sum())
        end = self._extend(len(index))
        self.index[end:], self.value[end:] = index, value
        self.start[rows], self.stop[rows] = indptr[:-1] + np.int64(end), indptr[1:] + np.int64(end)
        if self._limit is not None:
            self._limit[rows] = 0
        self._tidy()

    def amend(self, rows: Ints, indptr: Ints, index: Ints, value: Floats) -> None:
        """Set these entries of sorted rows, where 0 removes one. A row gets slack, so adding to its end is cheap."""
        self._limit = np.zeros(len(self), np.int64) if self._limit is None else self._limit
        before, most = self.lengths(rows), self.lengths(rows) + np.diff(indptr)
        is_cramped = self.start[rows] + most > self._limit[rows]
        places = indptr_of((most + most // 8)[is_cramped])
        end, target = self._extend(int(places[-1])), self.start[rows]
        target[is_cramped], self._limit[rows[is_cramped]] = end + places[:-1], end + places[1:]
        _merge(*self.parts, rows, target, indptr, index, value)
        self._dead += int(places[-1] + before.sum() - self.lengths(rows).sum())
        self._tidy()

    def only(self, rows: Flags, columns: Flags) -> Self:
        """A copy without the other rows and columns, in which those that stay are numbered anew."""
        position = np.where(columns, columns.cumsum() - 1, -1).astype(np.int32)
        return type(self)(*_renumbered(self.start[rows], self.stop[rows], self.index, self.value, position))

    def contains(self, columns: Ints) -> Flags:
        """Whether row n has each of `columns[n]`. The rows must be sorted."""
        return _contains(*self.parts[:3], columns)

    def column(self, column: int) -> Floats:
        """Each row's value there. The rows must be sorted."""
        return _column(*self.parts, column)

    def _extend(self, entries: int) -> int:
        """Returns where the new entries of the pool begin."""
        end = len(self.index)
        self.index, self.value = grown(self.index, end + entries), grown(self.value, end + entries)
        return end

    def _tidy(self) -> None:
        if self._dead > len(self.index) // 2 + len(self):
            indptr, self.index, self.value = self.select()
            self.start[:], self.stop[:], self._dead, self._limit = indptr[:-1], indptr[1:], 0, None


@kernel
def gathered(pool: Array, start: Ints, indptr: Ints) -> Array:
    """The runs that begin at `start`, one after the other."""
    runs = np.empty(indptr[-1], pool.dtype)
    for row in range(len(start)):
        for n in range(indptr[row + 1] - indptr[row]):
            runs[np.uint64(indptr[row] + n)] = pool[np.uint64(start[row] + n)]
    return runs


@kernel
def _product(start: Ints, stop: Ints, index: Ints, value: Floats, dense: Floats) -> Floats:
    product = np.zeros((len(start), dense.shape[1]), np.float32)
    for row in range(len(start)):
        for entry in range(start[row], stop[row]):
            weight, other = value[entry], index[entry]
            for column in range(dense.shape[1]):
                product[row, column] += weight * dense[other, column]
    return product


@kernel
def _merge(
    start: Ints, stop: Ints, index: Ints, value: Floats, rows: Ints, target: Ints, indptr: Ints, new: Ints, to: Floats
) -> None:
    """Each row comes to begin at its `target`. One that stays is rewritten only from its first change on."""
    for n, row in enumerate(rows):
        first = start[row]
        if target[n] == first:
            first += np.searchsorted(index[first : stop[row]], new[indptr[n]])
        old, was = index[first : stop[row]].copy(), value[first : stop[row]].copy()
        at, end = 0, target[n] + first - start[row]
        for change in range(indptr[n], indptr[n + 1] + 1):
            is_real = change < indptr[n + 1]  # the last turn copies the rest
            while at < len(old) and (not is_real or old[at] < new[change]):
                index[end], value[end], at, end = old[at], was[at], at + 1, end + 1
            if is_real:
                at += at < len(old) and old[at] == new[change]
                index[end], value[end] = new[change], to[change]
                end += to[change] != 0
        start[row], stop[row] = target[n], end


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
def _contains(start: Ints, stop: Ints, index: Ints, columns: Ints) -> Flags:
    found = np.zeros(columns.shape, np.bool_)
    for row in range(len(start)):
        own = index[start[row] : stop[row]]
        for n, column in enumerate(columns[row]):
            place = np.searchsorted(own, column)
            found[row, n] = place < len(own) and own[place] == column
    return found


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

    def __init__(self, rows: Rows, width: int, columns: Rows | None = None) -> None:
        self.rows, self.width, self._columns = rows, width, columns

    @classmethod
    def restored(cls, stored: Mapping[str, Array]) -> Self:
        rows, columns = Rows.restored(within("rows", stored)), Rows.restored(within("columns", stored))
        return cls(rows, len(columns), columns)

    def stored(self) -> dict[str, Array]:
        return under("rows", self.rows.stored()) | under("columns", self.columns.stored())

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(Rows.of(matrix), matrix.shape[1])

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(Rows.empty(size), size, Rows.empty(size))

    def __copy__(self) -> Self:
        return type(self)(copy(self.rows), self.width, copy(self._columns))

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
        transposed = None if self._columns is None else self._columns.only(columns, rows)
        return type(self)(self.rows.only(rows, columns), int(columns.sum()), transposed)

    def put_rows(self, rows: Ints, new: Rows) -> None:
        """Replace the sorted, distinct `rows` by those of `new`, which are sorted too."""
        if self._columns is not None:
            _mirror(self.rows, self._columns, rows, new)
        self.rows.assign(rows, *new.select())

    def put_columns(self, columns: Ints, transposed: Rows) -> None:
        _mirror(self.columns, self.rows, columns, transposed)
        self.columns.assign(columns, *transposed.select())


def _mirror(own: Rows, other: Rows, rows: Ints, new: Rows) -> None:
    """Make in `other`, the transpose of `own`, the change that replacing `rows` by `new` makes in `own`."""
    if not len(own.index) and len(rows) == len(own):  # the first filling
        transposed = new.matrix(slice(None), len(other)).T.tocsr()
        other.assign(np.arange(len(other)), transposed.indptr, transposed.indices, transposed.data)
        return
    row, column, value = _differences(*own.take(rows).parts, *new.parts)
    if len(row):
        order = np.argsort(column, kind="stable")
        touched, counts = np.unique(column, return_counts=True)
        other.amend(touched, indptr_of(counts), rows[row[order]].astype(np.int32), value[order])


@kernel
def _differences(
    start: Ints, stop: Ints, index: Ints, value: Floats, new_start: Ints, new_stop: Ints, new: Ints, new_value: Floats
) -> tuple[Ints, Ints, Floats]:
    """The row, column and new value of each entry that changes, where 0 removes one."""
    size, end = (stop - start).sum() + (new_stop - new_start).sum(), 0
    rows, columns, values = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    for row in range(len(start)):
        one, other = start[row], new_start[row]
        while one < stop[row] or other < new_stop[row]:
            had = other == new_stop[row] or (one < stop[row] and index[one] <= new[other])
            has = one == stop[row] or (other < new_stop[row] and new[other] <= index[one])
            rows[end], columns[end] = row, new[other] if has else index[one]
            values[end] = new_value[other] if has else 0
            end += not (had and has and value[one] == new_value[other])
            one, other = one + had, other + has
    return rows[:end], columns[:end], values[:end]
