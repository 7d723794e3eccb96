import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nvhcf.data.dataset import read_dataset
from nvhcf.data.ids import IdMap, as_ids, factorize
from nvhcf.errors import InputError


@pytest.mark.parametrize("repeats", [1, 200])
def test_an_integer_id_is_found_in_any_spelling(repeats):
    ids = IdMap(pl.Series([0, 7, 10, 2**63 - 1]))
    asked = [10, "10", "10.0", "007", "x", str(2**63 - 1), 2**63 - 2, None]
    assert ids.lookup(asked * repeats).tolist() == [2, 2, 2, -1, -1, 3, -1, -1] * repeats


def test_text_ids_differ_unless_they_spell_one_number_or_one_letter():
    ids = IdMap(pl.Series(["007", "1.0", "1.10", "7", "NA", "é"]))
    assert ids.lookup([7, "007", "07", 1, "1.1", "NA", "na", "e\u0301"]).tolist() == [3, 0, -1, 1, -1, 4, -1, 5]


@pytest.mark.parametrize(
    "asked", [7, "7", 7.0, np.int8(7), (7,), {7}, range(7, 8), np.array([7.0]), pd.Series(["7"]), pa.array([7])]
)
def test_ids_come_in_any_container(asked):
    assert IdMap(pl.Series([3, 7])).lookup(asked).tolist() == [1]


def test_added_ids_keep_old_rows_and_widen_the_type_only_when_needed():
    original = pl.Series([5, 9], dtype=pl.Int32)
    ids = IdMap(original)
    assert ids.add(["9", "3", "1.0", "3"]).tolist() == [1, 3, 2, 3]
    assert ids.series.dtype == pl.Int32
    assert ids.add([2**40]).tolist() == [4]
    assert ids.series.dtype == pl.Int64
    assert ids.add(["guest", 5]).tolist() == [5, 0]
    assert ids.take(np.array([5, 0])).to_list() == ["guest", "5"]
    assert original.to_list() == [5, 9]
    with pytest.raises(InputError, match="number 2 is empty"):
        ids.add(["a", ""])


def test_integers_come_back_as_integers_whatever_other_ids_arrive():
    ids = IdMap(pl.Series("user_id", [81, 5]))
    ids.add(["visitor", "5 ", "007"])
    for later in (ids, ids.copy(), IdMap.from_frame(ids.to_frame())):
        assert list(later.column(np.array([1, 0]))) == [5, 81]
        assert list(map(later.as_given, later.series)) == [81, 5, "007", "5 ", "visitor"]
    assert ids.only(np.arange(5) < 2).series.to_list() == [81, 5]
    assert IdMap(pl.Series(["81", "visitor"])).typed_like(ids).as_given("81") == 81


def test_text_ids_stay_text_though_they_look_like_integers():
    ids = IdMap(pl.Series(["81", "A5"]))
    assert list(ids.only(np.array([True, False])).column(np.array([0]))) == ["81"] == [ids.as_given(81)]
    assert IdMap(pl.Series([81])).typed_like(ids).series.to_list() == ["81"]


def test_unusual_ids():
    token = uuid.UUID(int=1)
    assert as_ids([token]).to_list() == [str(token)]
    assert as_ids([2**64 - 1, 1]).to_list() == [2**64 - 1, 1]
    assert as_ids([2**200, 1]).to_list() == [str(2**200), "1"]
    with pytest.raises(InputError, match="a float has rounded"):
        as_ids(np.array([2.0**60]))
    with pytest.raises(InputError, match="not ids"):
        as_ids([[1, 2]])


@pytest.mark.parametrize("size", [50, 250_000])
@pytest.mark.parametrize("spell", [pl.col("n"), pl.col("n") * 10**9 - 5, pl.format("a long name {}", "n")], ids=str)
def test_factorize_matches_a_dense_rank(size, spell):
    column = pl.DataFrame({"n": np.random.default_rng(0).integers(0, size // 3, size)}).select(spell).to_series()
    distinct, codes = factorize(column)
    assert distinct.equals(column.unique().sort())
    assert np.array_equal(codes, column.rank("dense") - 1)


def test_ids_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda ids: ids.str.len_bytes().cast(pl.UInt64))
    distinct, codes = factorize(pl.Series(["b", "a", "cc"] * 70_000))
    assert (distinct.to_list(), codes[:3].tolist()) == (["a", "b", "cc"], [1, 0, 2])


def test_awkward_ids_survive_csv(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(f"user,item\n0,007\n{2**63 - 1},7\n0,NA\n17.0,a/é\n0,1E4\n", encoding="utf-8")
    dataset = read_dataset(path)
    assert dataset.users.take(dataset.events.user).to_list() == [0, 2**63 - 1, 0, 17, 0]
    assert dataset.items.take(dataset.events.item).to_list() == ["007", "7", "NA", "a/é", "1E4"]


@pytest.mark.parametrize(
    ("logged", "listed", "expected"),
    [
        ([17, 3], ["17.0", "5"], [3, 5, 17]),
        ([17.0, 3.0], [17, 5], [3, 5, 17]),
        (["17", "3"], [17, 5], ["17", "3", "5"]),
        ([17, 3], ["17", "x"], ["17", "3", "x"]),
        (["17.0", "x"], [17, 5], ["17", "5", "x"]),
    ],
)
def test_tables_that_type_ids_differently_still_join(logged, listed, expected):
    dataset = read_dataset({"user": [1, 2], "item": logged}, None, {"item": listed, "price": [1.5, 2.5]})
    assert dataset.items.series.to_list() == expected
    assert dataset.item_rows.table["price"][int(dataset.events.item[0])] == 1.5
