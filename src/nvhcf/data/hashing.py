"""Numbering the distinct values of a long column by their hashes, several times quicker than `unique` and a join.

polars' hashes change between its releases, so none leaves this module.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.compiled import inlined, kernel
from nvhcf.data.threads import spread

Hashes = NDArray[np.uint64]
Positions = NDArray[np.int32]

_BLOCK = 2**20


def number_by_hash(column: pl.Series) -> tuple[pl.Series, Positions] | None:
    """The distinct values, sorted, and each row's position among them. None if two values share a hash."""
    hashes = column.hash()
    distinct = column.gather(hashes.arg_unique()).sort()
    if distinct.dtype == pl.String:
        distinct = distinct + ""  # a compact copy, which stays in the cache and lets the column go
    keys = distinct.hash().to_numpy()
    table = _table(keys, 1 << (3 * len(keys)).bit_length())
    codes = np.empty(len(column), np.int32)

    def number_exactly(start: int) -> bool:
        rows = slice(start, start + _BLOCK)
        _look_up(hashes[rows].to_numpy(), keys, table, codes[rows])
        return distinct.gather(codes[rows].view(np.uint32)).equals(column[rows])

    exact = spread(number_exactly, range(0, len(column), _BLOCK), len(column))
    return (distinct, codes) if all(exact) else None


@kernel
def _table(keys: Hashes, slots: int) -> Positions:
    """Open addressing: each key's position is in the first free slot from the one that its bits name."""
    table = np.full(slots, -1, np.int32)
    for position in range(len(keys)):
        table[_slot(keys[position], keys, table)] = position
    return table


@kernel
def _look_up(hashes: Hashes, keys: Hashes, table: Positions, codes: Positions) -> None:
    for row in range(len(hashes)):
        codes[row] = table[_slot(hashes[row], keys, table)]


@inlined
def _slot(key: np.uint64, keys: Hashes, table: Positions) -> int:
    last = len(table) - 1
    slot = int(np.int64(key)) >> 20 & last
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & last
    return slot
