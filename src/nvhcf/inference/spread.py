"""How far a score may still move."""

import numpy as np

from nvhcf.arrays import Array, Floats, Ints


def dot_variance(user: tuple[Array, Array], users: Ints, item: tuple[Array, Array], items: Ints) -> Floats:
    """The variance of u . v for each pair of rows, from each side's means and scales."""
    variance = np.empty(len(users), np.float32)
    for start in range(0, len(users), 1024):
        piece = slice(start, start + 1024)
        u, of_u = (np.square(table[users[piece]], dtype=np.float32) for table in user)
        v, of_v = (np.square(table[items[piece]], dtype=np.float32) for table in item)
        variance[piece] = (of_u * (v + of_v) + u * of_v).sum(axis=1)
    return variance
