"""What a log's ratings mean: their scale, and the mark for "not rated"."""

import numpy as np
import polars as pl

from nvhcf.data.events.logs import Floats
from nvhcf.data.faults import value_error
from nvhcf.data.settings import option
from nvhcf.data.values import parse_numbers
from nvhcf.errors import InputError

LOWEST_RATING = -1
LIKED_FROM = 0.75  # of the top of a rating scale
_SCALES = (1, 5, 10, 100)


def like_threshold(ratings: Floats, column: str) -> float | None:
    """The start of the top quarter of the scale, if the ratings clearly lie on a usual one."""
    if not len(ratings) or np.isnan(high := np.fmax.reduce(ratings)):
        return None
    low = np.fmin.reduce(ratings)
    for smaller, top in zip((-np.inf, *_SCALES), _SCALES, strict=False):
        if LIKED_FROM * top <= high <= top and low >= LOWEST_RATING:
            # A few stray 10s do not make five stars a scale of ten.
            beyond_smaller = np.count_nonzero(ratings > smaller) / np.count_nonzero(ratings > 0)
            if beyond_smaller >= 0.05:
                return LIKED_FROM * top
    raise InputError(
        f"Column {column!r} has ratings from {low:g} to {high:g}, which is not clearly a scale up to 1, 5, 10 or 100. "
        f"Set {option('like_threshold')} to the lowest rating that is a like, or {option('rating_column')} to 'none'."
    )


def refuse_off_scale(column: pl.Series, threshold: float, unrated: list[float]) -> None:
    """Training works the scale out from the ratings, so one that is off it would stop the next training."""
    ratings = parse_numbers(column, strict=False)
    top = threshold / LIKED_FROM
    if (bad := ~ratings.is_between(LOWEST_RATING, top) & ~ratings.is_in(unrated)).any():
        raise value_error(ratings, bad, "is off the scale", f"A rating must be from {LOWEST_RATING} to {top:g}.")


def unrated_marks(ratings: Floats, threshold: float) -> list[float]:
    """Nobody can give -1 points, or 0 stars of five. On a longer scale 0 is a mark if it is far commoner than 1."""
    low = np.fmin.reduce(ratings, initial=np.inf)
    if threshold <= 1 or low < LOWEST_RATING:
        return []
    if np.fmax.reduce(ratings, initial=-np.inf) <= 5:
        return [-1.0, 0.0]
    if low != 0:
        return [-1.0]
    lowest_real = ratings[ratings > 0].min()
    is_mark = np.count_nonzero(ratings == 0) > 2 * np.count_nonzero(ratings == lowest_real) + 10
    return [-1.0, 0.0] if is_mark else [-1.0]
