"""What a column of a log holds, whatever it is called. A frame and its CSV get the same answers."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from nvhcf.data.values import FLAG_WORDS, as_text, is_missing, parse_numbers, parse_times

_SAMPLE = 200
_NEARLY_ALL = 0.9
_FEW_VALUES = 250
_ENOUGH_REPEATS = 30
_EPOCHS = [(6e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # 1989 to 2039, in seconds or finer
_DIGIT_DATES = [(1950_01_01, 2039_12_31), (1950_01_01_000000, 2039_12_31_240000)]
_SPREADSHEET_DAYS = 32_000, 51_000
_LIFETIME = 30 * 365  # days


@dataclass(frozen=True)
class Contents:
    series: pl.Series

    @property
    def name(self) -> str:
        return self.series.name

    @property
    def filled(self) -> float:
        return len(self._values) / max(len(self.series), 1)

    @cached_property
    def labels(self) -> list[str]:
        """The distinct values, if they are few."""
        if self._sample.n_unique() > _SAMPLE // 2 + 10 or self._values.n_unique() > _FEW_VALUES:
            return []
        return sorted(as_text(self._values.unique()).to_list())

    @cached_property
    def is_yes_or_no(self) -> bool:
        answers = {FLAG_WORDS.get(label.lower()) for label in self.labels}
        return answers == {True, False} or set(self.labels) in ({"-1", "1"}, {"-1.0", "1.0"})

    @cached_property
    def holds_numbers(self) -> bool:
        return not self.series.dtype.is_temporal() and _mostly(parse_numbers(self._sample, False, strict=False))

    @cached_property
    def numbers(self) -> pl.Series:
        """The values, or none unless they are numbers."""
        if not self.holds_numbers:
            return pl.Series(dtype=pl.Float64)
        return parse_numbers(self._values, False, strict=False).drop_nulls().drop_nans()

    @property
    def span(self) -> tuple[float, float]:
        numbers = self.numbers.to_numpy()
        return (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)

    def is_rating_scale(self, top: int) -> bool:
        """Whole or half points that reach the top quarter of a scale up to `top`, and do not all lie in it."""
        low, high = self.span
        return -1 <= low < 0.75 * top <= high <= top and bool((self.numbers * 2 % 1 == 0).all())

    @property
    def looks_counted(self) -> bool:
        """Counts and positions are mostly 1 or 2, and rarely large, as ratings never are."""
        return (self.numbers <= 1).sum() > 3 * (self.numbers > self.span[1] / 2).sum()

    def holds_times(self, named_so: bool) -> bool:
        """Small numbers can be a spreadsheet's days only under the name of a time."""
        if self.series.dtype in (pl.Date, pl.Datetime):
            return len(self._values) > 0
        if not self.holds_numbers:
            return _mostly(self.times)
        sample = parse_numbers(self._sample, False, strict=False).drop_nulls()
        ranges = [*_EPOCHS, *_DIGIT_DATES, *[_SPREADSHEET_DAYS] * named_so]
        return any(_mostly(sample.set(~sample.is_between(*ends), None)) for ends in ranges) and _mostly(self.times)

    @cached_property
    def times(self) -> pl.Series:
        """Of a sample. Whichever way an unclear date is read, it parses."""
        day_first, month_first = (parse_times(self._sample, order, strict=False) for order in (True, False))
        return day_first if day_first.count() > month_first.count() else month_first

    @property
    def spans_a_lifetime(self) -> bool:
        days = self.times.drop_nulls().dt.epoch("d").to_numpy()
        return bool(days.max() - days.min() > _LIFETIME)

    @cached_property
    def _values(self) -> pl.Series:
        if self.series.dtype.is_nested() or self.series.dtype in (pl.Object, pl.Binary, pl.Duration, pl.Null):
            return pl.Series(dtype=pl.String)
        values = self.series.drop_nulls()
        if values.dtype.is_float():
            return values.drop_nans()
        if values.dtype == pl.String and is_missing(values.gather_every(1 + len(values) // _SAMPLE)).any():
            return values.filter(~is_missing(values))
        return values

    @cached_property
    def _sample(self) -> pl.Series:
        return self._values.gather_every(1 + len(self._values) // _SAMPLE)


def is_fixed_by(frame: pl.DataFrame, key: str, other: str, column: str) -> bool:
    """Whether `column` has one value for each id in `key`, though the ids meet many different ones in `other`."""
    if any(frame[name].dtype.is_nested() for name in (key, other, column)):
        return False
    for size in (2_000, 100_000, len(frame)):  # the first rows nearly always settle it
        rows = frame.head(size).select(key, other, column).drop_nulls()
        if rows.select(key, column).n_unique() > rows[key].n_unique():
            return False
    return rows.select(key, other).n_unique() - rows[key].n_unique() >= _ENOUGH_REPEATS


def _mostly(parsed: pl.Series) -> bool:
    return parsed.count() >= max(_NEARLY_ALL * len(parsed), 1)
