"""The command line gives the library's answers."""

import io
import re
import shlex
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from nvhcf import NVHCF
from nvhcf.cli import app, asking


@pytest.fixture(autouse=True)
def _model_file(default, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    default.save("shop.nvhcf")


def run(line, status=0):
    command, *arguments = shlex.split(line)
    result = CliRunner().invoke(app, [command, "shop.nvhcf", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(
    ("line", "call"),
    [
        (
            "recommend -u 1 -u 2 --where 'price <= 50.5' --where genre=A --where genre=B "
            "--where 'brand!=brand 1' --where 'brand!='",
            lambda m: m.recommend(
                [1, 2], where={"price": {"le": 50.5}, "genre": ["A", "B"], "brand": {"not": ["brand 1", None]}}
            ),
        ),
        (
            "recommend --all -k 3 --max-per brand=1 --popularity-penalty 0.5 --diversity 0.2 --filter-seen purchase",
            lambda m: m.recommend(
                k=3, max_per={"brand": 1}, popularity_penalty=0.5, diversity=0.2, filter_seen=["purchase"]
            ),
        ),
        ("recommend -u 1 --explore 1 --seed 3", lambda m: m.recommend(1, explore=True, seed=3)),
        (
            "similar --item 4 --item 2 -k 3 --where in_stock=yes",
            lambda m: m.similar_items([4, 2], 3, where={"in_stock": True}),
        ),
        (
            "recommend -u 1 --basket 4 --boost genre=B:2.5 --pin 5=9 --offset 3 --where brand~ND --column price",
            lambda m: m.recommend(
                1,
                basket=[4],
                boost=[{"where": {"genre": "B"}, "by": 2.5}],
                pin={5: 9},
                offset=3,
                where={"brand": {"contains": "ND"}},
                columns=["price"],
            ),
        ),
        ("recommend --all --buy-again-only", lambda m: m.recommend(buy_again="only")),
        ("recommend -u 1 --rerank --item 900 --item 1 --item 2", lambda m: m.rerank(1, [900, 1, 2])),
        ("similar --item 4 --together --max-per brand=1", lambda m: m.bought_together(4, max_per={"brand": 1})),
        ("trending --days 1 --exclude 0 -k 5", lambda m: m.trending(5, days=1, exclude=[0])),
        ("similar --all -k 500", lambda m: m.similar_items(k=500)),
        ("similar --user 4", lambda m: m.similar_users(4)),
        ("similar --item 4 --audience", lambda m: m.recommend_users(4)),
        ("explain --user 1 --item 4", lambda m: m.explain(1, 4)),
        (
            "explain --liked 1 --liked 3 --feature segment=B --item 4",
            lambda m: m.explain("guest", 4, history=[1, 3], user_features={"segment": "B"}),
        ),
    ],
)
def test_a_command_agrees_with_the_library(default, line, call):
    expected = call(default)
    printed = pl.read_csv(io.StringIO(run(line).stdout), schema=expected.schema)
    assert_frame_equal(printed, expected, abs_tol=1e-5, rel_tol=0)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("recommend -u 1 --where gnere=A", "no item column 'gnere'"),
        ("recommend -u 1 --where price", "--where takes"),
        ("recommend -u 1 --where 'price=<5'", "--where takes"),
        ("recommend -u 1 --max-per brand=two", "whole number"),
        ("recommend -u 1 --keep-seen --filter-seen view", "cannot be combined"),
        ("recommend -u 1 --boost genre=B", "--boost takes"),
        ("recommend -u 1 --placement home", "no placement 'home'"),
        ("recommend -u 1 --placement together", "Use `nvhcf similar`"),
        ("similar --user 1 --pin 1=4", "only -k and --where"),
        ("similar", "--item ID"),
        ("similar --item 900", "no item '900'"),
        ("explain --item 1", "--user ID"),
        ("update", "Say what has changed"),
        ("update absent.csv", "absent.csv"),
        ("update absent.csv --epochs 2", "Add --train"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_the_model(line, cause):
    before = Path("shop.nvhcf").read_bytes()
    assert cause in run(line, status=2).stderr
    assert Path("shop.nvhcf").read_bytes() == before


def test_a_terminal_shows_titles(log, monkeypatch):
    items = {"item_id": list(range(180)), "title": [f"Thing {n}" for n in range(180)], "size": [1, 2] * 90}
    NVHCF(epochs=1).fit(log, item_features=items).save("shop.nvhcf")
    monkeypatch.setattr(asking, "on_terminal", lambda: True)
    for line in ("similar --item 1", "explain --user 1 --item 1"):
        assert re.search(r" (\d+) +Thing \1 ", run(line).stdout)


@pytest.mark.parametrize("training", ["", "--train --epochs 1"])
def test_update_adds(training):
    Path("events.csv").write_text("user_id,item_id\n900,901\n7,1\n")
    Path("items.csv").write_text("item_id,genre\n901,B\n")
    run(f"update events.csv --items items.csv {training}")
    model = NVHCF.load("shop.nvhcf")
    assert model.events(900)["item_id"].to_list() == [901]
    assert model.item_table.filter(item_id=901)["genre"].item() == "B"
    assert "would be lost" in run("update events.csv --out events.csv", status=2).stderr
