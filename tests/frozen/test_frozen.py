"""Files of every format version open whole, and give the answers that they gave when they were written.

Format 1 is the exception in two ways. Its default model is trained again, and three kinds of list have changed since.
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from frozen.freeze import client_of, contents, lists, served

from nvhcf import NVHCF

VERSIONS = sorted(path.name for path in Path(__file__).parent.iterdir() if path.name.isdecimal())
CHANGED_SINCE_1 = {"filtered", "similar", "audience"}  # by buy_again's score, retired items and the users' activity


@pytest.fixture(params=VERSIONS)
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / request.param)


def read_answers(folder):
    """Processors round differently."""
    text = (folder / "answers.json").read_text(encoding="utf-8")
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), rel=1e-4, abs=1e-4))


def in_order(tables):
    """The order of a user's events at one time is not part of the format."""
    keys = ("user_id", "timestamp", "item_id", "event")
    return tables | {"events": sorted(tables["events"], key=lambda row: [row[key] for key in keys])}


def pairs(rows):
    return {(row["user_id"], row["item_id"]) for row in rows}


@pytest.mark.parametrize("name", ["default", "paper"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_model_file_opens_whole_and_gives_the_same_lists(folder, name, mapped, caplog):
    answers, model = read_answers(folder), NVHCF.load(folder / f"{name}.nvhcf", mapped=mapped, journal=False)
    assert in_order(contents(model)) == in_order(answers["contents"])
    assert (model.settings.dim, model.settings.half_life_days, model.settings.item_types) == (
        4,
        90,
        {"shelf": "filter"},
    )
    similar = model.similar_items("é1", k=5, among=model.item_ids).to_dicts()
    now, then = lists(model), answers[name]
    if folder.name != "1":
        assert now == then
    elif name == "paper":
        assert all(now[kind] == then[kind] for kind in then.keys() - CHANGED_SINCE_1)
        assert similar == then["similar"]
    else:
        assert "trained again" in caplog.text
        assert {kind: len(rows) for kind, rows in now.items()} == {kind: len(rows) for kind, rows in then.items()}
        assert pl.DataFrame(now["known"])["score"].is_finite().all()
        assert not pairs(now["known"]) & pairs(answers["contents"]["events"])
        assert len(pairs(now["known"]) & pairs(then["known"])) > 0.25 * len(then["known"])  # a tenth by chance


@pytest.mark.parametrize("name", ["default", "paper"])
def test_a_model_file_can_be_trained_on_and_saved_again(folder, name):
    NVHCF.load(folder / f"{name}.nvhcf", journal=False).fit_partial(epochs=1).save(folder / "next.nvhcf")
    assert in_order(contents(NVHCF.load(folder / "next.nvhcf"))) == in_order(read_answers(folder)["contents"])


def test_a_journal_is_replayed_whole(folder):
    with client_of(folder / "default.nvhcf", folder / "default.nvhcf.journal") as client:
        now, then = served(client), read_answers(folder)["served"]
        events = {user: client.get(f"/users/{user}/events?k=1").json().get("events") for user in (2, 4, "newcomer")}
        [item] = client.get("/items?id=new&id=é2").json()["items"]
    assert now["retry"] == then["retry"]
    assert [answer.get("source") for answer in now.values()] == [answer.get("source") for answer in then.values()]
    assert [[event["item_id"] for event in own or []] for own in events.values()] == [["é5"], [], ["é6"]]
    assert (item["item_id"], item["price"]) == ("new", 19.5)
    if folder.name != "1":
        assert now == then
