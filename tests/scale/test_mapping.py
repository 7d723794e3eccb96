"""A model that lives in its file."""

import hashlib
import os
import shutil
import tracemalloc

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file

from nvhcf import NVHCF, ModelFileError
from nvhcf.data import ids
from nvhcf.runtime import archive
from nvhcf.runtime.mapping import CAN_MAP
from nvhcf.runtime.storage import packed

pytestmark = pytest.mark.skipif(not CAN_MAP, reason="files are never mapped on this system")


@pytest.fixture
def path(default, tmp_path):
    default.save(tmp_path / "model")
    os.utime(tmp_path / "model", (0, 0))  # a write within the same tick of the clock would keep the time
    return tmp_path / "model"


def change(model):
    model.update({"user_id": [1, 5000], "item_id": [900, 2]}, {"user_id": [5000, 3], "segment": ["A", "B"]})
    return model.update(item_features={"item_id": [901], "genre": ["B"]})


def test_a_mapped_model_changes_as_any_other_and_its_file_does_not(model, tmp_path):
    model.save(path := tmp_path / "model")
    before, mapped = hashlib.sha256(path.read_bytes()).digest(), NVHCF.load(path, mapped=True)
    for step in (change, lambda each: each.remove(users=[4], items=[7])):
        for each in (mapped, model):
            step(each)
        for rules in ({"details": True}, {"filter_seen": ["purchase"]}):
            assert mapped.recommend(**rules).equals(model.recommend(**rules))
    assert hashlib.sha256(path.read_bytes()).digest() == before


@pytest.mark.parametrize("mapped", [True, False])
def test_the_first_update_moves_no_large_array(path, mapped):
    model = NVHCF.load(path, mapped=mapped)
    before = {name: array for name, array in packed(model._state).items() if "parquet" not in name}
    after = packed(change(model)._state)
    longer = [name for name, array in before.items() if after[name].size > array.size and array.nbytes > 20_000]
    assert {"interactions.events.value", "scorer.signals.latent.user_means", "interactions.likes.columns.index"} <= set(
        longer
    )
    assert [name for name in longer if after[name].ctypes.data != before[name].ctypes.data] == []


def test_the_file_may_be_saved_over_or_deleted(default, path):
    model = NVHCF.load(path, mapped=True)
    change(NVHCF.load(path, mapped=True)).save(path)
    assert model.recommend().equals(default.recommend())
    assert 901 in NVHCF.load(path).item_ids
    path.unlink()
    assert model.recommend().equals(default.recommend())


@pytest.mark.parametrize("keep", [0, 1])
def test_overwriting_in_place_is_an_error_for_a_mapped_model_and_nothing_to_another(default, path, monkeypatch, keep):
    small = NVHCF.load(path)
    monkeypatch.setattr(archive, "MAPPED_FROM", 1000)
    large, copied = NVHCF.load(path), NVHCF.load(path, mapped=False)
    batches = large.recommend_batches()
    path.write_bytes(bytes(keep * path.stat().st_size))
    for call in (large.recommend, lambda: next(batches), lambda: change(large), lambda: large.save(path)):
        with pytest.raises(ModelFileError, match="overwritten"):
            call()
    assert small.recommend().equals(default.recommend())
    assert copied.recommend().equals(default.recommend())


def test_a_model_that_trained_on_needs_its_file_no_more(path):
    model = NVHCF.load(path, mapped=True).fit_partial(epochs=1)
    before = model.recommend(details=True)
    path.write_bytes(b"")
    assert model.recommend(details=True).equals(before)
    change(model).save(path)


def test_a_damaged_file_is_refused_when_mapped(path):
    content = path.read_bytes()
    for damaged in (content[: len(content) // 2], content[:-1], content[:-9] + b"x" * 9, content + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises(ModelFileError, match="cut off, altered"):
            NVHCF.load(path, mapped=True)


def test_save_holds_no_copy_of_the_model_and_leaves_replaced_rows_out(path):
    model = change(NVHCF.load(path))
    model.save(path)  # compiles
    tracemalloc.start()
    model.save(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    arrays = load_file(path)  # the library of the format reads it too
    assert len(arrays["interactions.events.index"]) == len(model.events()) < len(model._state.events.index)
    assert NVHCF.load(shutil.copy(path, f"{path}2")).recommend(details=True).equals(model.recommend(details=True))


@pytest.mark.parametrize("dtype", [pl.Int32, pl.UInt64, pl.String])
def test_many_ids_are_found_by_search_as_few_are_by_hash(monkeypatch, dtype):
    known = pl.Series(range(0, 300, 3)).cast(dtype).sort().append(pl.Series([7, 1]).cast(dtype))
    asked = [0, "3", "6.0", "06", 4, 7, "1", 297, 298, -3, 2**63, 10**30, "x", "é", "e\u0301", 5]
    found = []
    for many in (10**6, 10):
        monkeypatch.setattr(ids, "_MANY", many)
        id_map = ids.IdMap(known)
        found.append([id_map.lookup(asked), id_map.add([5, 3]), id_map.add([8]), list(id_map.column([0, 102, 103]))])
        found[-1] += [id_map.add(["é"]), id_map.lookup(asked), id_map.series.to_list()]
    assert len(id_map._sorted)
    np.testing.assert_equal(*found)
