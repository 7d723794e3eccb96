"""Half a sweep of weighted alternating least squares, for the models that pull their factors towards features.

`training.algebra.ridge` has conjugate gradients too, in PyTorch. Its other rounding would change the recorded figures.
"""

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import inlined, kernel

_STEPS = 3  # of conjugate gradients, from the last sweep's answer


def als_step(
    own: Floats, other: Floats, likes: csr_array, confidence: float, penalty: Array, linear_term: Array | float = 0
) -> None:
    """Lower sum c (r - u.v)^2 + u' penalty u - 2 u.linear_term for each row u of `own`. A zero has c = 1."""
    gram = (other.T @ other + penalty).astype(np.float32)
    residual = (confidence * (likes @ other) + linear_term).astype(np.float32)

    def hessian_product(rows: Floats) -> Floats:
        product: Floats = rows @ gram
        _add_likes(likes.indptr, likes.indices, other, np.float32(confidence - 1), rows, product)
        return product

    residual -= hessian_product(own)
    direction = residual.copy()
    squared_norm = _dots(residual, residual)
    for _ in range(_STEPS):
        product = hessian_product(direction)
        step = squared_norm / _dots(direction, product)
        own += step * direction
        residual -= step * product
        before = squared_norm
        squared_norm = _dots(residual, residual)
        direction = residual + squared_norm / before * direction


def _dots(left: Floats, right: Floats) -> Floats:
    """Row by row, and never quite zero."""
    dots: Floats = np.einsum("nd,nd->n", left, right)[:, None] + np.float32(1e-20)
    return dots


@inlined
def inner(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for d in range(len(left)):
        total += left[d] * right[d]
    return total


@kernel
def _add_likes(indptr: Ints, liked: Ints, other: Floats, extra: np.float32, rows: Floats, product: Floats) -> None:
    for row in range(len(rows)):
        for column in liked[indptr[row] : indptr[row + 1]]:
            weight = extra * inner(rows[row], other[column])
            for d in range(rows.shape[1]):
                product[row, d] += weight * other[column, d]
