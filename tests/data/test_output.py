import csv
import io
import re

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nvhcf.data.files.output import printable, write_parts
from nvhcf.data.files.tables import read_table
from nvhcf.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:Some ids")

ids = st.text("=+-@'\"\\,;| \t\r\n\x1b\x00\x9b\u202e\u00a0é07a", min_size=1, max_size=6) | st.text(min_size=1)


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(ids, min_size=1, max_size=8), st.sampled_from([".csv", ".tsv"]))
def test_text_stays_text_and_comes_back_exactly(tmp_path, values, suffix):
    path = tmp_path / f"top{suffix}"
    write_parts([pl.DataFrame({"user_id": values, "item_id": values[::-1], "score": -1.5})], path)
    assert read_table(path).rows() == [(*pair, "-1.5") for pair in zip(values, values[::-1], strict=True)]
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.reader(file, delimiter="," if suffix == ".csv" else "\t"):
            assert all(cell == printable(cell) for cell in row[:2])
            assert all(re.fullmatch(r"[+-][\d.]+", cell) for cell in row[:2] if cell.lstrip().startswith(tuple("=+-@")))


def test_a_phone_number_stays_as_it_is_and_a_changed_id_is_mentioned():
    stream = io.StringIO()
    with pytest.warns(DataWarning, match="Some ids in item_id have a leading apostrophe"):
        write_parts([pl.DataFrame({"user_id": ["+447700900123"], "item_id": ["+1+1"]})], stream)
    assert stream.getvalue() == "user_id,item_id\n+447700900123,'+1+1\n"


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_parts_make_one_table_in_order(tmp_path, suffix):
    frame = pl.DataFrame({"item_id": [f"={number}" for number in range(30)], "brand": "007"})
    assert write_parts(frame.iter_slices(2), tmp_path / f"top[1]{suffix}") == 30
    assert read_table(tmp_path / f"top[1]{suffix}").equals(frame)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_stream_gets_csv():
    frame = pl.DataFrame({"@tags": [["=a", "b"]]})
    text, binary = io.StringIO(), io.BytesIO()
    write_parts([frame, frame], text)
    write_parts([frame, frame], binary)
    assert text.getvalue() == binary.getvalue().decode() == "'@tags\n'=a|b\n'=a|b\n"


@pytest.mark.parametrize("name", ["top.csv", "top.parquet"])
def test_a_failed_write_leaves_the_old_file(tmp_path, name):
    def parts():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_parts(parts(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "message"), [("top.doc", r"\.parquet"), ("gone/top.csv", "no folder")])
def test_a_bad_target_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_parts([], tmp_path / name)


def test_printable_spells_out_control_characters_only():
    assert printable("é 日本\x1b[2J\r\u202e") == "é 日本\\x1b[2J\\r\\u202e"
