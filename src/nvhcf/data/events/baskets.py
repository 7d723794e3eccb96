"""Baskets: the lines of a log that belong to one order."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from nvhcf.data.ids import NULL_WORDS, factorize, id_keys
from nvhcf.data.values import as_text


def basket_ids(column: pl.Series) -> pl.Series:
    """The orders' ids as integers or text, with null for a line that has none."""
    if column.dtype.is_integer():
        return column
    return as_text(column).replace(["", *NULL_WORDS], None)


def hash_baskets(ids: pl.Series) -> NDArray[np.uint32]:
    """A hash of each id that is the same in every process and release. 0 stands for no basket."""
    distinct, codes = factorize(ids)
    keys = id_keys(distinct).cast(pl.String).cast(pl.Binary)
    hashes = np.fromiter(map(xxh32_intdigest, keys.to_list()), np.uint32, len(keys))
    return np.append(np.maximum(hashes, 1), np.uint32(0))[codes]
