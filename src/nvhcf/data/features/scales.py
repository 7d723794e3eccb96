"""Numbers, dates and flags."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nvhcf.data.features.entries import Entries, Floats, unit_rows

KNOTS = 10


@dataclass(frozen=True)
class Knots:
    """A value is shared between the two knots around it, and stays at the last knot beyond them."""

    knots: list[float]
    is_date: bool

    @classmethod
    def fit(cls, series: pl.Series) -> Self:
        values = _floats(series)
        values = values[np.isfinite(values)]
        knots = distinct = np.unique(values)
        if len(distinct) > KNOTS + 2:
            # The middles of the deciles, so that no outlier becomes a knot.
            knots = _middles(values, KNOTS)
            if len(knots) <= KNOTS // 2:  # most rows share a value, such as a discount of 0
                knots = np.union1d(knots, _middles(distinct, KNOTS - len(knots)))
        return cls((knots + 0.0).tolist(), series.dtype == pl.Datetime)

    @property
    def width(self) -> int:
        return len(self.knots)

    def labels(self) -> list[str]:
        if self.is_date:
            times = np.array(self.knots, np.int64).astype("datetime64[us]")
            return [str(time).removesuffix("T00:00:00") for time in np.datetime_as_string(times, unit="s")]
        return [f"{knot:.10g}" for knot in self.knots]

    def encode(self, series: pl.Series) -> Entries:
        values = _floats(series)
        rows = np.isfinite(values).nonzero()[0]
        share, lower = np.modf(np.interp(values[rows], self.knots, np.arange(self.width)))
        shares = np.array([1 - share, share]).T
        at, side = (shares > 1e-9).nonzero()
        return unit_rows(rows[at], lower[at] + side, shares[at, side])


@dataclass(frozen=True)
class Flag:
    """One column, set for the rarer value: of twenty genre flags, the few that are on should speak."""

    rarer: bool

    @classmethod
    def fit(cls, series: pl.Series) -> Self:
        on = int(series.sum())
        off = series.count() - on
        return cls(off == 0 or 0 < on <= off)

    @property
    def width(self) -> int:
        return 1

    def labels(self) -> list[str]:
        return [str(self.rarer).lower()]

    def encode(self, series: pl.Series) -> Entries:
        rows = (np.array(series.to_list(), float) == self.rarer).nonzero()[0]
        return Entries(rows, np.zeros_like(rows), np.ones(len(rows), np.float32))


def _floats(series: pl.Series) -> Floats:
    """Numbers, or microseconds since 1970, with NaN for null."""
    return np.asarray(series.to_physical().to_numpy(), np.float64)


def _middles(values: Floats, count: int) -> Floats:
    return np.unique(np.quantile(values, (np.arange(count) + 0.5) / count, method="inverted_cdf"))
