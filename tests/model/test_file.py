import copy
import inspect
import subprocess
import sys
import textwrap

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

from nvhcf import NVHCF, ModelFileError
from nvhcf.runtime.archive import VERSION


@pytest.fixture(scope="module")
def content(default, tmp_path_factory):
    path = tmp_path_factory.mktemp("file") / "shop.nvhcf"
    default.save(path)
    return path.read_bytes()


def test_a_loaded_model_is_the_saved_one(model, tmp_path):
    model.update(
        pl.DataFrame({"user_id": [1, 5000], "item_id": [900, 2]}), item_features={"item_id": 901, "genre": "B"}
    )
    model.save(tmp_path / "model")
    loaded = NVHCF.load(tmp_path / "model")
    assert (loaded.settings, loaded.data_report, loaded.training) == (model.settings, model.data_report, model.training)
    assert loaded.item_table.equals(model.item_table)
    for _ in range(2):
        for options in ({}, {"users": "guest", "history": [1, 900], "user_features": {"segment": "A"}}):
            assert loaded.recommend(details=True, **options).equals(model.recommend(details=True, **options))
        for each in (model, loaded):
            each.update(pl.DataFrame({"user_id": [2, 5001], "item_id": [901, 7]}))


def test_a_new_process_needs_only_the_file_and_no_pytorch(default, content, tmp_path):
    def use(model):
        model.update({"user_id": [1, 5000], "item_id": [900, 2]}, item_features={"item_id": 901, "genre": "B"})
        model.remove(users=[2], items=[3]).explain(1, 4)
        return model.recommend([1, 5000, 6000], history={"user_id": 6000, "item_id": 4}, details=True)

    (tmp_path / "model").write_bytes(content)
    script = "import sys; from nvhcf import NVHCF\n" + textwrap.dedent(inspect.getsource(use))
    script += "use(NVHCF.load('model')).write_parquet('lists'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert pl.read_parquet(tmp_path / "lists").equals(use(copy.deepcopy(default)))


def test_a_cut_off_or_altered_file_is_refused(content, tmp_path):
    path, random = tmp_path / "model", np.random.default_rng(0)
    header_end = 8 + int.from_bytes(content[:8], "little")
    places = [*random.integers(0, header_end - 8, 40), *random.integers(header_end, len(content), 20)]
    altered = [content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in places]
    for damaged in [b"", content[:7], content[:header_end], content[:-1], content + b"\0", *altered]:
        path.write_bytes(damaged)
        with pytest.raises(ModelFileError, match="model"):
            NVHCF.load(path)


def test_newer_foreign_and_missing_files_are_named(content, tmp_path):
    (tmp_path / "newer").write_bytes(content.replace(b'"version":"%d"' % VERSION, b'"version":"9"'))
    save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    (tmp_path / "text").write_text("user_id,item_id\n1,2\n")
    messages = {"newer": "version 9.*Upgrade", "foreign": "not an nvhcf", "text": "not a model", "missing": "no model"}
    for name, message in messages.items():
        with pytest.raises(ModelFileError, match=message):
            NVHCF.load(tmp_path / name)


def test_a_missing_folder_is_named(default, tmp_path):
    with pytest.raises(ModelFileError, match="Cannot write"):
        default.save(tmp_path / "nowhere" / "model")
