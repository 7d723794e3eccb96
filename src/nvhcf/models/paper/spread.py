"""The spread of a dot product whose sides are uncertain."""

import numpy as np

from nvhcf.arrays import Array, Floats, Ints


def spread_along(vectors: Array, vector_rows: Ints, scales: Array, scale_rows: Ints) -> Floats:
    """For each pair of rows, the standard deviation of a fixed vector times a Gaussian one with those scales."""
    spread = np.empty(len(vector_rows), np.float32)
    for start in range(0, len(spread), 1024):
        piece = slice(start, start + 1024)
        spread[piece] = np.linalg.norm(vectors[vector_rows[piece]] * scales[scale_rows[piece]], axis=1)
    return spread


def dot_variance(user: tuple[Array, Array], users: Ints, item: tuple[Array, Array], items: Ints) -> Floats:
    """The variance of u . v for each pair of rows, from each side's means and scales."""
    parts = spread_along(user[0], users, item[1], items), spread_along(user[1], users, item[1], items)
    variance: Floats = np.square([*parts, spread_along(item[0], items, user[1], users)]).sum(axis=0)
    return variance
