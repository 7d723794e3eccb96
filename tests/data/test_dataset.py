import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nvhcf.data.dataset import read_dataset
from nvhcf.data.files.frames import to_frame
from nvhcf.data.files.tables import read_table
from nvhcf.data.report import DataReport
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError

LOG = {"user_id": [1, 1, 2, 3], "item_id": ["a", "b", "c", "d"]}
ITEMS = {"item_id": ["d", "c", "b", "a", "new"], "brand": ["x", "x", "y", "y", "y"]}


@pytest.mark.parametrize(("make", "kind"), [(pl.DataFrame, "polars"), (pd.DataFrame, "pandas"), (pa.table, "arrow")])
def test_frames_of_each_library_go_in_and_come_out(make, kind):
    dataset = read_dataset(make(LOG), None, make(ITEMS))
    assert dataset.schema.frame_kind == kind
    assert dataset.item_rows.ids.to_list() == ["a", "b", "c", "d", "new"]
    assert dataset.item_rows.table["brand"].to_list() == ["y", "y", "x", "x", "y"]
    frame = to_frame({"user_id": np.array(LOG["user_id"]), "item_id": pl.Series(LOG["item_id"])}, kind)
    assert (type(frame), read_table(frame).to_dict(as_series=False)) == (type(make(LOG)), LOG)


def test_pandas_indexes_categories_and_mixed_objects():
    frame = pd.DataFrame(
        {
            "mixed": [1, "x", np.nan],
            "kind": pd.Categorical(["a", None, "b"]),
            "count": pd.array([1, None, 2**62 + 1], dtype="Int64"),
            "tags": [["a", 1], np.nan, "b"],
            "vector": [np.array([1.0, 2.5]), (3, 4), None],
        },
        index=pd.Index([7, 8, 9], name="sku"),
    )
    assert read_table(frame).rows() == [
        (7, "1", "a", 1, ["a", "1"], [1.0, 2.5]),
        (8, "x", None, None, None, [3.0, 4.0]),
        (9, None, "b", 2**62 + 1, ["b"], None),
    ]


@pytest.mark.parametrize("table", [42, np.zeros((2, 2)), [(1, 2), (3, 4)], {"user": [1], "item": [1, 2]}])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(InputError, match=r"interactions: .*table"):
        read_dataset(table)


def test_wild_and_missing_features_stay_finite():
    items = ITEMS | {"price": [0, 9.99, 1e9, float("nan"), 5], "nothing": [None] * 5}
    dataset = read_dataset(LOG, {"user_id": [1, 2, 8, 9], "segment": ["A", "B", "A", "B"]}, items)
    assert np.isfinite(dataset.item_rows.matrix.data).all()
    assert np.diff(dataset.user_rows.matrix.indptr).tolist() == [1, 1, 0, 1, 1]
    unseen = dataset.schema.read_features({"item_id": "z", "brand": "unheard of"}, "item")
    assert (unseen.matrix.shape, unseen.matrix.nnz) == ((1, dataset.schema.item_encoder.width), 0)


def test_later_rows_are_encoded_as_at_fit():
    dataset = read_dataset(LOG, None, ITEMS)
    with pytest.warns(DataWarning, match="'colour'"):
        later = dataset.schema.read_features({"SKU": ["d", "a"], "Brand": ["x", "y"], "colour": [1, 2]}, "item")
    assert later.ids.to_list() == ["a", "d"]
    assert np.array_equal(later.matrix.toarray(), dataset.item_rows.matrix[[0, 3]].toarray())
    bare = dataset.schema.read_features({"item_id": ["p", "q"]}, "item")
    assert (bare.table.rows(), bare.matrix.shape[0]) == ([(None,), (None,)], 2)


def test_several_tables_and_several_rows_an_id():
    tags = {
        "item_id": ["a", "a", "a", "b", "b", "c"],
        "user_id": [1, 2, 2, 1, 2, 3],
        "tag": [20, 20, 10, 10, 30, 30],
        "price": [1.5, 2.5, 3.5, 9.0, 9.0, 4.0],
        "brand": ["y", "y", "y", "y", "y", "z"],
    }
    dataset = read_dataset(LOG, None, [ITEMS, tags])
    assert dataset.item_rows.table.head(4).to_dict(as_series=False) == {
        "brand": ["y", "y", "x", "x"],
        "tag": [["10", "20"], ["10", "30"], ["30"], None],
        "price": [2.5, 9.0, 4.0, None],
        "brand (2)": ["y", "y", "z", None],
    }
    later = dataset.schema.read_features({"item_id": ["a", "a"], "tag": [20, 10]}, "item")
    assert later.table["tag"].to_list() == [["10", "20"]]


def test_a_repeated_row_is_harmless_and_a_contradiction_is_an_error():
    ids = [*"abcdefghijkl", "a"]
    items = {"item_id": ids, "brand": ["x", "y"] * 6 + ["x"], "size": [1, 2] * 6 + [None]}
    assert read_dataset(LOG, None, items).item_rows.table.row(0) == ("x", 1)
    with pytest.raises(InputError, match=r"'a' has several rows.*'size'"):
        read_dataset(LOG, None, items | {"size": [1, 2] * 6 + [3]})


def test_the_log_settles_which_column_holds_the_ids():
    items = {"id": [1, 2, 3, 4, 5], "sku": ITEMS["item_id"], "brand": ITEMS["brand"]}
    assert read_dataset(LOG, None, items).items.series.to_list() == ["a", "b", "c", "d", "new"]
    renamed = {"ref": ITEMS["item_id"], "brand": ITEMS["brand"]}
    assert len(read_dataset(LOG, None, renamed).items) == 5
    with pytest.raises(InputError, match="--item-key"):
        read_dataset(LOG, None, renamed | {"other": ITEMS["item_id"][::-1]})
    assert len(read_dataset(LOG, None, renamed, DataSettings(item_key="Ref")).items) == 5


def test_a_table_that_matches_few_ids_is_never_silent():
    log = {"user_id": [1] * 20, "item_id": range(20)}
    with pytest.raises(InputError, match=r"None of the ids.*'001'"):
        read_dataset(log, None, {"item_id": ["001", "002"], "brand": ["x", "y"]})
    with pytest.warns(DataWarning, match="Only 1 of the log's 20 items"):
        read_dataset(log, None, {"item_id": [1, 97, 98, 99], "brand": ["x", "y"] * 2})


def test_the_report_tells_how_each_column_was_read():
    log = LOG | {"rating": [5, 4, 1, 5], "note\x1b[2J": list("wxyz")}
    report = read_dataset(log, None, ITEMS | {"shop": ["main"] * 5}).report
    lines = [" ".join(line.split()) for line in str(report).splitlines()]
    assert "rating rating 1 to 5; 3.75 and above is a like" in lines
    assert "note\\x1b[2J left out no role in a log" in lines
    assert "- describes 4 of the log's 4 items (100%), and 1 without events" in lines
    assert lines[-1] == report.summary().splitlines()[-1] == "3 users, 5 items, 4 events: 3 liked pairs, 1 only seen"
    assert "shop (filter only)" in report.summary()
    assert DataReport.from_dict(json.loads(json.dumps(report.to_dict()))) == report


ML_100K = {
    "event_header": ["user", "item", "rating", "timestamp"],
    "user_header": ["user", "age", "gender", "occupation", "zip"],
    "item_header": ["item", "title", "released", "video", "url", *(f"genre{number}" for number in range(19))],
}
LASTFM = "user_artists.dat", ["user_friends.dat"], ["artists.dat", "user_taggedartists.dat"]


@pytest.mark.parametrize(
    ("name", "files", "options", "rows", "liked"),
    [
        ("ml-100k", ("u.data", ["u.user"], ["u.item"]), ML_100K, [100_000, 943, 1_682], 55_375),
        ("ml-latest-small", ("ratings.csv", [], ["movies.csv", "tags.csv"]), {}, [100_836, 9_742, 3_683], 48_580),
        ("lastfm-2k", LASTFM, {}, [92_834, 25_434, 17_632, 186_479], 92_834),
    ],
)
def test_publishers_files_read_as_they_are(published, name, files, options, rows, liked):
    folder = published(name)
    users, items = ([folder / file for file in side] for side in files[1:])
    report = read_dataset(folder / files[0], users, items, DataSettings(**options)).report
    assert ([table.rows for table in report.tables], report.liked_pairs, report.warnings) == (rows, liked, [])
