"""Numbering the distinct values of a long column in one pass, several times quicker than `unique` and a join."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.compiled import kernel


def number_by_hash(column: pl.Series) -> tuple[pl.Series, NDArray[np.int32]] | None:
    """The distinct values and each row's position among them. None in the rare case that hashes cannot tell."""
    hashes = column.hash()
    slots = 1 << (2 * int(str(hashes.approx_n_unique()))).bit_length()
    table = np.zeros((slots, 2), np.int64)
    codes, first_rows = np.empty(len(column), np.int32), np.empty(slots - 1, np.uint32)
    found = _number(hashes.to_numpy().view(np.int64), table, codes, first_rows)
    if found < 0:
        return None
    distinct = column.gather(first_rows[:found])
    if distinct.dtype == pl.String:
        distinct = distinct + ""  # a compact copy, which stays in the cache
    return (distinct, codes) if distinct.gather(codes.view(np.uint32)).equals(column) else None


@kernel
def _number(
    hashes: NDArray[np.int64], table: NDArray[np.int64], codes: NDArray[np.int32], first_rows: NDArray[np.uint32]
) -> int:
    """Open addressing. A slot of `table` holds a hash and its code plus one."""
    last, found = len(table) - 1, 0
    for row in range(len(hashes)):
        slot = hashes[row] >> 20 & last
        while table[slot, 1] and table[slot, 0] != hashes[row]:
            slot = (slot + 1) & last
        if not table[slot, 1]:
            if found == len(first_rows):
                return -1
            table[slot, 0], table[slot, 1], first_rows[found] = hashes[row], found + 1, row
            found += 1
        codes[row] = table[slot, 1] - 1
    return found
