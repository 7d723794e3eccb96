"""Half a sweep of weighted alternating least squares, for the models that pull their factors towards features."""

import numpy as np
from scipy.sparse import csr_array

from nvhcf.arrays import Array, Floats, Ints
from nvhcf.compiled import inlined, kernel
from nvhcf.sparse.solvers import conjugate_gradients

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
    conjugate_gradients(hessian_product, own, residual, _STEPS)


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
