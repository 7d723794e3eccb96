"""Many symmetric positive definite systems at once, known only by their products."""

from collections.abc import Callable

import numpy as np

from nvhcf.arrays import Floats

_TINY = np.float32(1e-20)  # so that a system that is already solved takes steps of nothing


def conjugate_gradients(
    product: Callable[[Floats], Floats], solution: Floats, residual: Floats, steps: int, diagonal: Floats | None = None
) -> None:
    """Improve each row x of `solution` in place, where the rows of `residual` start as b - A x and are used up.

    Args:
        product: A x for each row x.
        diagonal: Of A, as a preconditioner.
    """
    direction = residual.copy() if diagonal is None else residual / diagonal
    size = _row_dots(residual, direction)
    for _ in range(steps):
        image = product(direction)
        length = size / _row_dots(direction, image)
        solution += length * direction
        residual -= length * image
        preconditioned = residual if diagonal is None else residual / diagonal
        previous_size = size
        size = _row_dots(residual, preconditioned)
        direction = preconditioned + size / previous_size * direction


def _row_dots(left: Floats, right: Floats) -> Floats:
    dots: Floats = np.einsum("nd,nd->n", left, right)[:, None] + _TINY
    return dots
