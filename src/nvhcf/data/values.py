"""Numbers and times as people write them.

Blanks and the usual words for "missing" become nulls. Any other unreadable value is an error, or a null with
`strict=False`. A spelling with two readings is settled by the rest of its column or by an option, never by a guess.
"""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from nvhcf.arrays import Array
from nvhcf.data.faults import value_error
from nvhcf.errors import InputError

TIME = pl.Datetime("us")
FLAG_WORDS = dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], True) | dict.fromkeys(
    ["false", "no", "n", "f", "0", "0.0"], False
)

_MISSING = r"(?i)^\s*(|-+|\u2013|\u2014|\?|n/?a|n\.a\.|nan|nat|null|none|unknown|<na>|\\N|#n/a|#name\?|#[a-z/0]+!)\s*$"

_UNIT = r"\p{Sc}|%| \p{L}+$"
_POINT_NUMBER = r"(?i)^[+-]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)(e[+-]?\d+)?$"
_COMMA_NUMBER = r"(?i)^[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?|,\d+)(e[+-]?\d+)?$"

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_STAMP = (
    r"^(?<year>\d{4}|\d\d)[-/.](?<month>\d\d?|[a-z]{3})[-/.](?<day>\d\d?)"
    r"(?:(?:t|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hours>\d\d?):?(?<zone_minutes>\d\d)?)?)?$"
)
_HABITS = [
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r" ?(\([\w ]+\)|\[[\w/+-]+\])$", ""),  # JavaScript and Java name the zone after its offset
    (r"^([a-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$", "${1} ${2} ${4} ${3}"),  # C's ctime, Unix's date
    (r"([+-]\d{4}) [\w+-]+( m=\S+)?$", "${1}"),  # Go names the zone after its offset
    (r"^(\d\d)/?([a-z]{3})/?(\d{4}):", "${1}-${2}-${3} "),  # Apache, SAS
    (r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3}t${4}:${5}:${6}"),  # ISO 8601's basic format
    (r" (\d\d)\.(\d\d)\.(\d\d)", " ${1}:${2}:${3}"),  # Oracle
    (r"^([a-z]{3})  (\d)", "${1} ${2}"),  # SQL Server
    (r"^/date\((\d+)([+-]\d{4})?\)/$", "${1}"),  # .NET
    (" at ", " "),
]
# Those that mean one offset only, so neither CST nor IST.
_ZONES = {"cet": "+1", "cest": "+2", "eet": "+2", "eest": "+3", "msk": "+3", "jst": "+9", "kst": "+9", "aest": "+10"}
_ZONES |= {"aedt": "+11", "est": "-5", "edt": "-4", "cdt": "-5", "mst": "-7", "mdt": "-6", "pst": "-8", "pdt": "-7"}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(?:(Z)|([+-]\d\d:?\d\d))?)?")
_SPREADSHEET_1970, _SPREADSHEET_2064 = 25_569, 60_000


def parse_numbers(series: pl.Series, decimal_comma: bool | None = None, *, strict: bool = True) -> pl.Series:
    """Read a column as Float64. `decimal_comma` settles `1,234`; NaN and infinities pass through."""
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return series.cast(pl.Float64)
    text = as_text(series)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count() and not decimal_comma:
        return numbers
    numbers = _by_distinct(text, lambda distinct: _written_numbers(distinct, decimal_comma))
    if decimal_comma is None and (unclear := text.str.contains(",", literal=True) & numbers.is_not_null()).any():
        other_reading = _by_distinct(text, lambda distinct: _written_numbers(distinct, True))
        found = uses_decimal_comma(text)
        if found is None and (unclear := unclear & (other_reading != numbers)).any():
            raise value_error(text, unclear, "may have a decimal or a thousands comma", _settle("decimal_comma"))
        numbers = other_reading if found else numbers
    if strict and (bad := unread(text, numbers)).any():
        raise value_error(text, bad, "is not a number")
    return numbers


def parse_times(series: pl.Series, day_first: bool | None = None, *, strict: bool = True) -> pl.Series:
    """Read a column as naive UTC times. `day_first` settles `01/02/2024`; numbers count from 1970."""
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype in (pl.Datetime, pl.Date, pl.Null):
        return series.cast(TIME)
    if series.dtype.is_numeric():
        times = _counted_times(series.cast(pl.Float64))
    else:
        series = as_text(series)
        times = _plain_times(series)
        if times.null_count() > series.null_count():
            times = _any_times(series, day_first)
    if strict and times.null_count() > series.null_count() and (bad := unread(series, times)).any():
        raise value_error(series, bad, "is not a date", "Write it like 2024-01-31 or 2024-01-31 13:45:00.")
    return times


def as_times(seconds: Array) -> pl.Series:
    """Epoch seconds as a column of times, with null for NaN."""
    return pl.Series("timestamp", np.round(seconds * 1e6), nan_to_null=True).cast(pl.Int64, strict=False).cast(TIME)


def uses_decimal_comma(text: pl.Series) -> bool | None:
    """What a column's own values say about its decimal mark, if they say one thing."""
    bare = _bare_numbers(text.unique())
    point, comma = bare.str.contains(_POINT_NUMBER), bare.str.contains(_COMMA_NUMBER)
    return _verdict(yes=comma & ~point, no=point & ~comma)


def is_day_first(text: pl.Series) -> bool | None:
    """What a column's own values say about the order of day and month, if they say one thing."""
    first, second = _day_and_month(_tidy(text.unique()))
    return _verdict(yes=first > 12, no=second > 12)


def as_text(series: pl.Series) -> pl.Series:
    """A column of single values as strings."""
    if series.dtype == pl.String:
        return series
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise InputError(f"Column {series.name!r} holds {series.dtype}. Give one plain value a row.")
    return series.cast(pl.String)


def unread(written: pl.Series, parsed: pl.Series) -> pl.Series:
    """Which rows hold something, other than a word for "missing", that did not parse."""
    return parsed.is_null() & ~is_missing(written)


def is_missing(series: pl.Series) -> pl.Series:
    return as_text(series).str.contains(_MISSING).fill_null(True)


def _settle(option: str) -> str:
    flag = option.replace("_", "-")
    return f"Set {option} to true or false (--{flag}, --no-{flag})."


def _verdict(yes: pl.Series, no: pl.Series) -> bool | None:
    return None if yes.any() == no.any() else yes.any()


def _by_distinct(text: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    distinct = text.drop_nulls().unique()
    parsed = parse(distinct)
    return text.replace_strict(distinct, parsed, default=None, return_dtype=parsed.dtype).cast(parsed.dtype)


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def _bare_numbers(text: pl.Series) -> pl.Series:
    """Strip spaces between thousands and the column's one unit, and put any kind of minus sign in front."""
    text = _tidy(text)
    units = text.str.extract(_UNIT, 0).drop_nulls()
    if units.n_unique() == 1 and (not units[0].startswith(" ") or 2 * len(units) > len(text)):
        text = text.str.replace(units[0], "", literal=True).str.strip_chars()
    return (
        text.str.replace("^(?:[-\u2212] ?(.+)|\\((.+)\\)|(.+)-)$", "-${1}${2}${3}")
        .str.replace_all("[ '\u2019](\\d{3})\\b", "${1}")
        .str.replace(r"^(-?)\s+", "${1}")
    )


def _written_numbers(text: pl.Series, decimal_comma: bool | None) -> pl.Series:
    bare = pl.lit(_bare_numbers(text))
    point = pl.when(bare.str.contains(_POINT_NUMBER)).then(bare.str.replace_all(",", "", literal=True))
    comma = pl.when(bare.str.contains(_COMMA_NUMBER)).then(bare.str.replace_many([".", ","], ["", "."]))
    readings = [comma, point, bare] if decimal_comma else [point, comma, bare]
    return pl.select(pl.coalesce(readings).cast(pl.Float64, strict=False)).to_series()


def _counted_times(numbers: pl.Series) -> pl.Series:
    """Epoch seconds, or the finer unit that their size implies; or spreadsheet days; or dates like 20240131."""
    low, high = numbers.min(), numbers.max()
    if not isinstance(low, float) or not isinstance(high, float):
        return numbers.cast(TIME, strict=False)
    if low >= 1900_01_01 and high <= 2100_12_31:
        dates = numbers.cast(pl.Int64, strict=False).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if dates.null_count() == numbers.null_count():
            return dates.cast(TIME)
    if low >= 1950_01_01_000000 and high <= 2100_12_31_240000:
        times = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)
        if times.null_count() == numbers.null_count():
            return times
    count = pl.col(numbers.name)
    if low >= _SPREADSHEET_1970 and high <= _SPREADSHEET_2064:
        micros = ((count - _SPREADSHEET_1970) * 86_400e3).round() * 1e3
    elif max(-low, high) < 1e11:
        micros = count * 1e6
    else:
        size = count.abs()
        micros = count * pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1.0)
        micros = micros.fill_null(pl.when(size < 1e20).then(count / 1e3))
    return numbers.to_frame().select(micros.round().cast(pl.Int64, strict=False).cast(TIME)).to_series()


def _plain_times(text: pl.Series) -> pl.Series:
    """The fast way, for a column of numbers or of ISO times. It leaves nulls where it does not apply."""
    if not (first := _ISO.fullmatch(str(text.drop_nulls().first()))):
        return _counted_times(text.cast(pl.Float64, strict=False))
    gap, fraction, utc, offset = first.groups("")
    layout = "%Y-%m-%d" + (gap and f"{gap}%H:%M:%S") + (fraction and "%.f") + utc + (offset and "%z")
    iso = pl.nth(0)
    # The year must be written in full, or 01-02-03 would pass for a day in the year 1.
    times = pl.when(iso.str.slice(4, 1) == "-").then(iso.str.to_datetime(layout, time_unit="us", strict=False))
    return text.to_frame().select(times.dt.replace_time_zone(None)).to_series()


def _any_times(text: pl.Series, day_first: bool | None) -> pl.Series:
    if day_first is None and (day_first := is_day_first(text)) is None:
        tidy = _tidy(text)
        first, second = _day_and_month(tidy)
        unclear = (first != second) & (first <= 12) & (second <= 12)
        if unclear.any():
            raise value_error(text, unclear, "may have the day or the month first", _settle("day_first"))
    return _by_distinct(text, lambda distinct: _written_times(_without_programs_habits(_tidy(distinct)), day_first))


def _day_and_month(tidy: pl.Series) -> tuple[pl.Series, pl.Series]:
    first, second = (tidy.str.extract(_YEAR_LAST, group).cast(pl.Int8, strict=False) for group in (1, 2))
    return first, second


def _without_programs_habits(tidy: pl.Series) -> pl.Series:
    """Programs' default spellings of a time, as a date, a clock time and an offset."""
    for pattern, plain in _HABITS:
        tidy = tidy.str.replace(pattern, plain)
    zone = tidy.str.extract(r"[\dm] ([a-z]{3,4})$")
    offset = zone.replace_strict(_ZONES, default=None, return_dtype=pl.String)
    return (tidy.str.replace(r"[a-z]+$", "") + offset).fill_null(tidy)


def _written_times(tidy: pl.Series, day_first: bool | None) -> pl.Series:
    if day_first is None:  # every value speaks for itself
        return _written_times(tidy, True).zip_with(_day_and_month(tidy)[0] > 12, _written_times(tidy, False))
    year_first = (
        tidy.str.replace(_YEAR_LAST, "${3}-${2}-${1}" if day_first else "${3}-${1}-${2}")
        .str.replace(rf"^(\d\d?)(?:st|nd|rd|th|\.)?[- ]{_MONTH},?[- ](\d{{4}}|\d\d)\b", "${3}-${2}-${1}")
        .str.replace(rf"^{_MONTH} (\d\d?)(?:st|nd|rd|th)?,? (\d{{4}})\b", "${3}-${1}-${2}")
        .str.replace(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]", "${1}-${2}-${3}")
    )
    parts = year_first.str.extract_groups(_STAMP).struct.unnest()

    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    century = pl.when(pl.col("year").str.len_bytes() == 4).then(pl.lit("")).when(part("year") < 69).then(pl.lit("20"))
    month = pl.col("month").replace(_MONTHS, [str(number) for number in range(1, 13)])
    date = pl.format("{}{}-{}-{}", century.otherwise(pl.lit("19")), "year", month, "day")
    afternoon = pl.col("half") == "pm"
    hour = pl.when(afternoon.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * afternoon.cast(pl.Int8))
    zone = (60 * part("zone_hours") + part("zone_minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - zone) + part("second")
    on_the_clock = (part("hour") <= 24) & (part("minute") < 60) & (part("second") < 61)
    clock = pl.when(on_the_clock).then((seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")))
    times = parts.select(date.str.to_date("%Y-%m-%d", strict=False).cast(TIME) + clock).to_series()
    return times.fill_null(_counted_times(parse_numbers(tidy, False, strict=False)))
