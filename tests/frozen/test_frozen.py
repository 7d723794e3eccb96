"""Files of every format version open whole, and give the answers that they gave when they were written."""

import json
import shutil
from pathlib import Path

import pytest
from frozen.freeze import client_of, contents, lists, served

from nvhcf import NVHCF
from nvhcf.runtime.archive import VERSION


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / str(request.param), tmp_path / "copy")


@pytest.fixture
def answers(folder):
    """Processors round differently."""
    text = (folder / "answers.json").read_text(encoding="utf-8")
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), rel=1e-4, abs=1e-4))


@pytest.mark.parametrize("name", ["default", "paper"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_model_file_opens_whole_and_gives_the_same_lists(folder, answers, name, mapped):
    model = NVHCF.load(folder / f"{name}.nvhcf", mapped=mapped, journal=False)
    assert contents(model) == answers["contents"]
    assert lists(model) == answers[name]


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_model_file_can_be_trained_on_and_saved_again(folder, answers, name):
    NVHCF.load(folder / f"{name}.nvhcf", journal=False).fit_partial(epochs=1).save(folder / "next.nvhcf")
    assert contents(NVHCF.load(folder / "next.nvhcf")) == answers["contents"]


def test_a_journal_is_replayed_whole(folder, answers):
    with client_of(folder / "default.nvhcf", folder / "default.nvhcf.journal") as client:
        assert served(client) == answers["served"]
