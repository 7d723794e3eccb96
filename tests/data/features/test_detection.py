import io
from datetime import datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.errors import InputError


def fit(values, name="x", **options):
    return FeatureEncoder.fit(pl.DataFrame({name: values}), **options)[0]


def test_a_catalogue_is_typed_without_configuration(catalogue):
    encoder, _ = FeatureEncoder.fit(catalogue)
    assert [block.type for block in encoder.blocks] == ["number", "category", "tags", "text", "flag", "date", "vector"]
    assert encoder.blocks[0].stop <= 10
    assert {column.name: column.left_out for column in encoder.report if column.left_out} == {
        "currency": "every row has the same value",
        "ref": "each row has its own code",
        "page": "each row has its own link",
    }
    assert encoder.typed(catalogue).columns == catalogue.columns


@pytest.mark.parametrize("tags", ["{}|{}", "{}, {}", "{};{}", '["{}", "{}"]', "['{}', '{}']"])
@pytest.mark.parametrize("european", [False, True])
def test_a_frame_and_its_csv_give_the_same_matrix(catalogue, tags, european):
    before, between, after = tags.split("{}")
    flat = catalogue.with_columns(
        moods=before + pl.col("moods").list.join(between) + after,
        photo=pl.col("photo").cast(pl.List(pl.String)).list.join(" " if european else ","),
    )
    style = {"decimal_comma": True, "date_format": "%d.%m.%Y"} if european else {}
    text = pl.read_csv(io.StringIO(flat.write_csv(separator=";", **style)), separator=";", infer_schema=False)
    (typed, expected), (written, matrix) = FeatureEncoder.fit(catalogue), FeatureEncoder.fit(text)
    assert written.labels() == typed.labels()
    assert (matrix != expected).nnz == 0
    assert written.typed(text).equals(typed.typed(catalogue))
    assert (written.transform(catalogue) != expected).nnz == (typed.transform(text) != expected).nnz == 0


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("area", ["01234", "90210", "90210", "10115"], "category"),
        ("Zip Code", [90210, 10115, 90210, 75001], "category"),
        ("brandId", [3.0, 7.0, 3.0, float("nan")], "category"),
        ("size", ["38", "40", "42", "44", "46", "48", "50", "52", "54", "56"] * 3 + ["XL"], "category"),
        ("sex", ["F", "F", None], "category"),
        ("opens", [time(9), time(9), time(10)], "category"),
        ("maker", ["Acme, Inc.", "Acme, Inc.", "Zed", "Zed", "Orbit", "Orbit"], "category"),
        ("kind", ["家电", "图书", "家电", "图书"], "category"),
        ("kind", pl.Series(["a", "b", "a"], dtype=pl.Categorical), "category"),
        ("price", ["$1,299.00", "$5.50", "n/a"], "number"),
        ("price", [Decimal("1.50"), Decimal("2.25")], "number"),
        ("year", ["1995", "1996", "2001"], "number"),
        ("length", [timedelta(minutes=3), timedelta(minutes=5)], "number"),
        ("new", ["Yes", "no", " YES", "n/a"], "flag"),
        ("new", [0, 1, 0], "flag"),
        ("seen", ["01-Jan-1995", "14-Feb-1996", None], "date"),
        ("seen", [datetime(2024, 1, 1), datetime(2024, 1, 2)], "date"),
        ("friends", [[1, 2], [2, 3], [1, 4]], "tags"),
        ("friends", ["1|2", "2|3|4", "1"], "tags"),
        ("path", ["Home > Kitchen", "Home > Garden", "Toys > Garden", "Home"], "tags"),
        ("genre", ["Action|Comedy", "Drama", "Comedy"], "tags"),
        ("counts", [[0, 0, 3], [1, 0, 1], [2, 2, 0]], "vector"),
        ("film", ["Matrix, The", "Mask, The", "Toy Story", "Love Story", "Fly, The"], "text"),
        ("product", ["Blue shirt, large", "Red shirt, large", "Blue hat, small", "Red hat, small"], "text"),
        ("name", ["Blue tent", "Blue tent", "Red tent", "Red tent", "Red mug"], "text"),
        ("product", ["红色纯棉衬衫男士", "蓝色纯棉衬衫女士", "红色羊毛围巾冬季"], "text"),
        ("slug", ["red-shoe", "red-hat", "blue-hat", "blue-cap", "tan-cap"], "text"),
        ("title", [f"Item {number}" for number in range(20)], "filter"),
        ("ean", [4006381333931 + number for number in range(20)], "filter"),
        ("Unnamed: 0", list(range(20)), "filter"),
        ("contact", [f"user{number}@shop.example" for number in range(20)], "filter"),
        ("blank", ["", " ", None], "filter"),
        ("blank", [float("nan")] * 3, "filter"),
        ("blank", [[], [], None], "filter"),
        ("same", [["a"], ["a"]], "filter"),
        ("same", [[0.5, 1.5], [0.5, 1.5]], "filter"),
        ("taggedAt", [["1706708700", "1706708701"], ["1706708700"], ["1706708702"]], "filter"),
        ("meal_time", [["lunch", "dinner"], ["lunch"], ["dinner"]], "tags"),
        ("nested", [{"a": 1}, {"a": 2}], "ignore"),
    ],
)
def test_the_type_of_a_column(name, values, expected):
    assert fit(values, name).report[0].type == expected


def test_types_can_be_overridden():
    table = pl.DataFrame({"Area": [90210, 10115, 90210], "stock": ["3", "0", "12"], "note": ["a", "b", "a"]})
    encoder, _ = FeatureEncoder.fit(table, {"area": "category", "stock": "filter", "note": "ignore"})
    assert encoder.labels() == ["Area=90210", "Area=10115"]
    assert encoder.typed(table).to_dict(as_series=False) == {"Area": ["90210", "10115", "90210"], "stock": [3, 0, 12]}
    assert encoder.transform(pl.DataFrame({"Area": ["10115.0"]})).toarray().tolist() == [[0, 1]]


@pytest.mark.parametrize("chosen", ["category", "number", "date", "flag", "text", "tags", "vector", "filter"])
def test_any_override_of_any_column_works_or_says_why(catalogue, chosen):
    for name in catalogue.columns:
        try:
            outcome = FeatureEncoder.fit(catalogue.select(name), {name: chosen})[0].report[0]
        except InputError as error:
            outcome = error
        assert repr(name) in str(outcome)


def test_mistaken_overrides_are_named():
    with pytest.raises(InputError, match=r"'prise'.*'price'"):
        fit([1, 2], "price", types={"prise": "number"})
    with pytest.raises(InputError, match=r"'numeric'.*number"):
        fit([1, 2], types={"x": "numeric"})
    with pytest.raises(InputError, match="row 2: 'cheap' is not a number"):
        fit(["1", "cheap"], types={"x": "number"})


def test_a_stray_word_does_not_turn_prices_into_categories():
    encoder = fit([f"{price}.50" for price in range(40)] + ["on request"])
    assert encoder.report[0].type == "number"


def test_later_rows_are_read_by_the_rules_of_the_fit():
    encoder, _ = FeatureEncoder.fit(pl.DataFrame({"day": ["31/01/2024", "02/03/2024"], "kg": ["1,5", "2,25"]}))
    assert encoder.typed(pl.DataFrame({"day": ["01/02/2024"], "kg": ["1.234"]})).row(0) == (datetime(2024, 2, 1), 1234)
    with pytest.raises(InputError, match="'kg', row 1: 'heavy'"):
        encoder.transform(pl.DataFrame({"kg": ["heavy"]}))


def test_unclear_spellings_name_their_option():
    with pytest.raises(InputError, match="day_first"):
        fit(["01/02/2024", "03/04/2024"])
    with pytest.raises(InputError, match=r"row 3.*decimal_comma"):
        fit([None, "950", "1,234"])
    assert fit(["01/02/2024", "03/04/2024"], day_first=True).labels() == ["x=2024-02-01", "x=2024-04-03"]
    assert fit(["950", "1,234"], decimal_comma=False).labels() == ["x=950", "x=1234"]


def test_a_vector_of_another_length_is_named():
    with pytest.raises(InputError, match=r"row 21: .* is not a vector of 2 numbers"):
        fit([[0.5, float(number)] for number in range(20)] + [[0.5]])
