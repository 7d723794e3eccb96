import json
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nvhcf.data.features import encoder, entries, terms
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.data.features.words import spaced_words
from nvhcf.errors import InputError


def fit(values, type=None):
    return FeatureEncoder.fit(pl.DataFrame({"x": values}), {"x": type} if type else {})


def encode(fitted, *values):
    return fitted.transform(pl.DataFrame({"x": values})).toarray()


def test_each_block_has_unit_length_or_is_empty(catalogue):
    fitted, matrix = FeatureEncoder.fit(catalogue)
    assert (matrix.dtype, matrix.indices.dtype, matrix.has_canonical_format) == (np.float32, np.int32, True)
    assert matrix.shape == (len(catalogue), fitted.width) == (len(catalogue), len(set(fitted.labels())))
    for block in fitted.blocks:
        lengths = np.linalg.norm(matrix[:, block.start : block.stop].toarray(), axis=1)
        assert lengths == pytest.approx(catalogue["on_sale"].to_numpy() * 1 if block.type == "flag" else 1, abs=1e-6)


def test_every_way_of_asking_gives_the_same_rows(catalogue, monkeypatch):
    fitted, matrix = FeatureEncoder.fit(catalogue)
    reloaded = FeatureEncoder.from_dict(json.loads(json.dumps(fitted.to_dict(), allow_nan=False, sort_keys=True)))
    assert reloaded == fitted
    assert (reloaded.transform(reloaded.typed(catalogue)) != matrix).nnz == 0
    assert (reloaded.transform(catalogue[5]) != matrix[[5]]).nnz == 0
    assert reloaded.transform(catalogue.clear()).shape == (0, fitted.width)
    monkeypatch.setattr(entries, "PART_ROWS", 7)
    assert (FeatureEncoder.fit(catalogue)[1] != matrix).nnz == (fitted.transform(catalogue) != matrix).nnz == 0


def test_row_order_does_not_matter(catalogue):
    order = np.random.default_rng(1).permutation(len(catalogue))
    (fitted, matrix), (shuffled, shuffled_matrix) = FeatureEncoder.fit(catalogue), FeatureEncoder.fit(catalogue[order])
    assert shuffled == fitted
    assert (shuffled_matrix != matrix[order]).nnz == 0


def test_awkward_values_give_finite_rows():
    table = pl.DataFrame({"price": [0.0, 9.99, 1e9, math.nan], "blank": [None] * 4, "brand": ["a", "b", "a", None]})
    fitted, matrix = FeatureEncoder.fit(table)
    assert matrix.toarray().tolist() == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 1, 0], [0] * 5]
    assert fitted.report[1].left_out == "it is empty"
    assert fitted.transform(pl.DataFrame({"price": [math.inf], "brand": ["new"], "other": [1]})).nnz == 0


def test_missing_columns_and_rows_are_empty(catalogue):
    fitted, _ = FeatureEncoder.fit(catalogue)
    for table in (catalogue.clear(3), pl.DataFrame({"other": [1, 2, 3]})):
        assert fitted.typed(table).schema == fitted.schema
        assert fitted.transform(table).toarray().tolist() == [[0] * fitted.width] * 3


def test_tables_without_columns_or_rows(catalogue):
    fitted, matrix = FeatureEncoder.fit(pl.DataFrame(), rows=3)
    assert matrix.shape == fitted.transform(catalogue.head(3)).shape == (3, 0)
    assert [FeatureEncoder.fit(catalogue.head(rows))[1].shape for rows in (0, 1)] == [(0, 0), (1, 0)]


def test_near_numbers_share_knots_whatever_the_outliers():
    fitted, _ = fit([*map(float, range(1, 101)), 1e9, -1e9])
    rows = encode(fitted, 50.0, 52.0, 58.0, 90.0, 95.0, 1e9)
    assert 1 > rows[0] @ rows[1] > rows[0] @ rows[2] > rows[0] @ rows[3] == 0
    assert 0 < rows[3] @ rows[5] < rows[4] @ rows[5]


def test_a_value_that_most_rows_share_leaves_knots_for_the_rest():
    fitted, _ = fit([0] * 1000 + list(range(1, 41)))
    rows = encode(fitted, 0, 10, 40)
    assert rows[0] @ rows[1] == rows[1] @ rows[2] == 0


def test_few_distinct_numbers_each_get_a_column():
    fitted, matrix = fit([1, 2, 2, 2, 2, 5])
    assert fitted.labels() == ["x=1", "x=2", "x=5"]
    assert matrix.data.tolist() == [1] * 6


def test_spellings_of_a_label_are_one():
    fitted, matrix = fit(["Sci Fi", "Sci Fi", " sci  fi", "\uff33CI FI", "Drama", "Drama."])
    assert fitted.labels() == ["x=Sci Fi", "x=Drama"]
    assert matrix.indices.tolist() == [0, 0, 0, 0, 1, 1]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.lists(st.sampled_from("abcdefg"), max_size=6), min_size=2), st.sampled_from(["text", "tags"]))
def test_tf_idf_matches_the_plain_formula(documents, type):
    fitted, matrix = fit([" ".join(words) if type == "text" else words for words in documents], type)
    holders, filled = Counter(word for words in documents for word in set(words)), sum(map(bool, documents))
    everyone = filled if type == "text" else len(documents)
    kept = [label.removeprefix("x=") for label in fitted.labels()]
    assert set(kept) == {word for word, count in holders.items() if 1 < count < everyone}
    for words, row in zip(documents, matrix.toarray(), strict=True):
        weights = [
            (1 + math.log(words.count(word))) * (1 + math.log((1 + filled) / (1 + holders[word])))
            if word in words
            else 0
            for word in kept
        ]
        assert row == pytest.approx(np.divide(weights, math.hypot(*weights) or 1), abs=1e-5)


def test_unknown_tags_leave_no_trace_of_their_number():
    fitted, _ = fit([["a", "b"], ["a"], ["b"], []])
    few, many = encode(fitted, ["a"], ["a", "x", "y", "z", None, " "])
    assert few.tolist() == many.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße, CAFE\u0301\u2014\uff21\uff22 x_1\0y", "strasse café ab x 1 y"),
        ("Красный ШАРФ", "красный шарф"),
        ("हिन्दी किताब", "हिन्दी किताब"),
        ("كتاب، جديد", "كتاب جديد"),
        ("USB充电器。茶", "usb 充 电 器 茶 充电 电器"),
        ("ชา", "ช า ชา"),
    ],
)
def test_words_in_any_script(text, expected):
    words, rows = spaced_words(pl.Series([None, text, ""]))
    assert words.split() == expected.split()
    assert set(rows) == {1}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.none() | st.text(st.sampled_from("ab ,|[]\"'1.0\t\x1f茶é") | st.characters(codec="utf-8")), min_size=1)
)
def test_any_text_is_encoded_the_same_at_fit_and_later(texts):
    table = pl.DataFrame({name: pl.Series(texts * 2, dtype=pl.String) for name in ("text", "tags", "category")})
    fitted, matrix = FeatureEncoder.fit(table, {name: name for name in table.columns})
    assert (fitted.transform(table) != matrix).nnz == (fitted.transform(fitted.typed(table)) != matrix).nnz == 0
    assert (fitted.transform(table.tail(1)) != matrix[[-1]]).nnz == 0


def test_the_vocabulary_keeps_the_commonest_terms(monkeypatch):
    monkeypatch.setattr(terms, "MAX_TERMS", 2)
    assert fit(list("aabbbccccdd"))[0].labels() == ["x=c", "x=b"]


@pytest.mark.parametrize("type", ["text", "category"])
def test_too_many_terms_are_refused(monkeypatch, type):
    monkeypatch.setattr(terms, "MAX_DISTINCT_TERMS", 2)
    with pytest.raises(InputError, match="'x' has more than 2 distinct terms"):
        fit(list("abc"), type)


def test_too_wide_a_table_is_refused(monkeypatch):
    with pytest.raises(InputError, match="5,000 numbers; the limit is 4,096"):
        fit([[0.5] * 5000, [1.5] * 5000])
    monkeypatch.setattr(encoder, "MAX_WIDTH", 2)
    with pytest.raises(InputError, match="3 features; the limit is 2"):
        fit(list("aabbcc"))
