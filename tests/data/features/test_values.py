from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nvhcf.data.values import parse_numbers, parse_times
from nvhcf.errors import InputError


def column(*values):
    return pl.Series("x", values)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1.5", "1.234", "1e3", None], [1.5, 1.234, 1000, None]),
        (["1,5", "1,234", "1.234", "1.234,5"], [1.5, 1.234, 1234, 1234.5]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1 234,5", "1\u202f234", "1'234"], [1234.5, 1234, 1234]),
        (["\u22125", "(5)", "5-", " +5 ", "\uff15"], [-5, -5, -5, 5, 5]),
        (["$1,299.00", "-$5", "7"], [1299, -5, 7]),
        (["9,99 €", "12 €"], [9.99, 12]),
        (["2 kg", "2.5 kg"], [2, 2.5]),
        (["", "n/a", "NULL", "#DIV/0!", "-", "3"], [None] * 5 + [3]),
        ([1, None], [1, None]),
        ([None], [None]),
    ],
)
def test_numbers_as_people_write_them(written, expected):
    numbers = parse_numbers(column(*written))
    assert (numbers.name, numbers.dtype, numbers.to_list()) == ("x", pl.Float64, expected)


@pytest.mark.parametrize("bad", ["about 4", "4 million", "1.2.3", "4,5,6", "4 5"])
def test_a_bad_number_is_named(bad):
    with pytest.raises(InputError, match=f"'x', row 3: '{bad}' is not a number"):
        parse_numbers(column("1", "2", bad))
    assert parse_numbers(column("1", "2", bad), strict=False).to_list() == [1, 2, None]


def test_mixed_units_are_refused():
    with pytest.raises(InputError, match="row 1"):
        parse_numbers(column("2 kg", "500 g"))


def test_an_unclear_comma_needs_the_option():
    unclear = column("950", "1,234")
    with pytest.raises(InputError, match=r"row 2: '1,234'.*decimal_comma"):
        parse_numbers(unclear)
    assert [parse_numbers(unclear, comma)[1] for comma in (True, False)] == [1.234, 1234]


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31 13:45:00",
        "2024-01-31T13:45:00Z",
        "2024-01-31T13:45:00.000",
        "2024-01-31T15:45:00+02:00",
        "2024-01-31 08:15:00 -0530",
        "2024-01-31 13:45 UTC",
        "2024/1/31 13:45",
        "31.01.2024 13:45",
        "31-01-24 13:45",
        "1/31/2024 1:45 PM",
        "31-Jan-2024 13:45",
        "January 31st, 2024, 1:45pm",
        "Wed, 31 Jan 2024 13:45:00 GMT",
        "2024年1月31日 13:45",
        "1706708700",
        " 1706708700.0",
        1706708700,
        1706708700_000,
        1706708700_000_000,
        1706708700_000_000_000,
        45322.572916667,
        datetime(2024, 1, 31, 13, 45, tzinfo=UTC),
        datetime(2024, 1, 31, 14, 45, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_times_as_people_write_them(written):
    times = parse_times(column(None, written))
    assert (times.name, times.dtype) == ("x", pl.Datetime("us"))
    assert times.to_list() == [None, datetime(2024, 1, 31, 13, 45)]


@pytest.mark.parametrize("written", ["2024-01-31", "20240131", 20240131, "31 Jan 24", date(2024, 1, 31)])
def test_dates_without_a_time(written):
    assert parse_times(column(written))[0] == datetime(2024, 1, 31)


def test_the_column_or_the_option_settles_day_and_month():
    assert parse_times(column("01/02/2024", "13/02/2024"))[0] == datetime(2024, 2, 1)
    assert parse_times(column("01/02/2024", "02/13/2024"))[0] == datetime(2024, 1, 2)
    assert parse_times(column("01/02/2024"), day_first=True)[0] == datetime(2024, 2, 1)
    assert parse_times(column("2024-03-04", "01-02-03"), day_first=True)[1] == datetime(2003, 2, 1)
    with pytest.raises(InputError, match=r"row 2: '01/02/2024'.*day_first"):
        parse_times(column("01/01/2024", "01/02/2024"))


@pytest.mark.parametrize("bad", ["2024-02-30", "soon", "2024-01-01 25:00", "31/31/2024", "1e300"])
def test_a_bad_time_is_named(bad):
    with pytest.raises(InputError, match=f"row 3: '{bad}' is not a date"):
        parse_times(column("2024-01-31", "n/a", bad))


@pytest.mark.parametrize("dtype", [pl.String, pl.Float64, pl.Int64, pl.Null])
@pytest.mark.parametrize("values", [[], [None]])
def test_empty_columns(dtype, values):
    empty = pl.Series("x", values, dtype)
    assert parse_times(empty).to_list() == parse_numbers(empty).to_list() == values


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_of_money_reads_back(cents, marks):
    written = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert parse_numbers(column(*written)).to_list() == [amount / 100 for amount in cents]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y %H:%M:%S.%f", "%d %b %Y %I:%M:%S.%f %p", "%Y-%m-%dT%H:%M:%S.%f"]),
)
def test_any_spelling_of_times_reads_back(times, layout):
    assert parse_times(column(*(time.strftime(layout) for time in times)), day_first=True).to_list() == times
