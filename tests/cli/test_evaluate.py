"""`evaluate`, `tune` and the promotion check of `train`."""

import json
import re
import shutil
import tomllib
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from nvhcf import NVHCF, Settings, tune

QUICK = "--epochs", 4, "--dim", 16


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(events, name="events.parquet"):
    events.write_parquet(name)
    return name


def test_a_saved_split_trains_another_system_whose_lists_score_the_same(nvhcf, small_shop):
    log = saved(small_shop.events)
    printed = nvhcf("evaluate", log, *QUICK, "--save-split", "parts", "--json", "first.json").stdout
    nvhcf("train", "parts", *QUICK, "--out", "theirs.nvhcf")
    nvhcf("recommend", "theirs.nvhcf", "--user-list", "parts/test.parquet", "--out", "theirs.csv")
    nvhcf("evaluate", log, "--lists", "theirs.csv", "--lists-only", "--json", "second.json")

    ours, theirs = (json.loads(Path(name).read_text())["scores"][0] for name in ("first.json", "second.json"))
    assert theirs == pytest.approx(ours | {"recommender": "theirs.csv"})
    assert re.search(rf"^nvhcf +{ours['mean']:.4f}", printed, re.MULTILINE)


def test_outputs_never_replace_inputs_or_each_other(refusal, small_shop):
    log = saved(small_shop.events)
    assert "Choose another --report" in refusal("evaluate", log, "--report", log)
    assert "is an input" in refusal(
        "evaluate", log, "--lists", saved(small_shop.events, "l.parquet"), "--json", "l.parquet"
    )
    assert "name the same file" in refusal("evaluate", log, "--report", "out", "--json", "./out")
    Path("notes.txt").write_text(notes := "These are my notes, and no database.\n" * 9)
    assert "cannot be used as a study" in refusal("tune", log, "--out", "best.toml", "--study", "notes.txt")
    assert Path("notes.txt").read_text() == notes


def test_the_promotion_check_has_a_floor(nvhcf, small_shop):
    train = "train", saved(small_shop.events), *QUICK, "--out", "shop.nvhcf", "--max-drop", 0.02
    assert "Failed: NDCG@10" in nvhcf(*train, "--min-ndcg", 0.9, status=3).stderr
    assert not Path("shop.nvhcf").exists()
    assert "Passed: NDCG@10" in nvhcf(*train, "--min-ndcg", 0.01).stderr
    assert len(NVHCF.load("shop.nvhcf").events()) == len(small_shop.events)


def test_a_log_too_short_for_the_promotion_check_is_told_what_to_leave_out(refusal, log):
    message = refusal("train", saved(log.head(1)), "--out", "shop.nvhcf", "--min-ndcg", 0.1)
    assert "Leave out --min-ndcg" in message


def test_the_promotion_check_trains_on_the_chosen_device(refusal, log, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no CUDA GPU" in refusal("train", saved(log), "--out", "shop.nvhcf", "--min-ndcg", 1, "--device", "cuda")


@pytest.mark.parametrize("columns", [["user_id", "item_id", "timestamp"], ["user_id", "item_id"]], ids=len)
def test_a_present_model_gains_nothing_from_having_seen_the_test(nvhcf, log, columns):
    train = "train", saved(log.select(columns)), *QUICK, "--out", "shop.nvhcf", "--max-drop", 0
    assert "no shop.nvhcf to compare with" in nvhcf(*train).stderr
    ours, theirs = re.search(
        r"is ([\d.]+), against ([\d.]+) for the present model trained", nvhcf(*train).stderr
    ).groups()
    assert ours == theirs


@pytest.mark.parametrize("share", [0.6, 0.85])
def test_a_present_model_is_tested_as_it_is_on_newer_events(nvhcf, log, share):
    options = *QUICK, "--out", "shop.nvhcf"
    nvhcf("train", saved(log.sort("timestamp").head(int(share * len(log)))), *options)
    assert "newer than any it holds" in nvhcf("train", saved(log), *options, "--max-drop", 0.02).stderr


@pytest.mark.parametrize("harm", ["history lost", "stale export", "ids mixed up", "poor settings"])
def test_a_worse_model_leaves_the_file_alone(nvhcf, small_shop, shop_folder, shop_model, harm):
    events, path = small_shop.events, shutil.copy(shop_model, "shop.nvhcf")
    Path("poor.toml").write_text("dim = 1\nepochs = 1\nneighbours = 0\nuser_prior = false\nitem_prior = false")
    arguments = {
        "history lost": [saved(events.tail(len(events) // 4), "tail.parquet"), *QUICK],
        "stale export": [saved(events.head(len(events) // 4), "head.parquet"), *QUICK],
        "ids mixed up": [saved(events.with_columns(item_id=pl.int_range(pl.len()).shuffle(seed=0) % 200)), *QUICK],
        "poor settings": [shop_folder, "--config", "poor.toml"],
    }
    assert "Refused" in nvhcf("train", *arguments[harm], "--out", path, "--max-drop", 0.02, status=3).stderr
    assert Path(path).read_bytes() == shop_model.read_bytes()


def test_tuning_resumes_and_train_reads_its_file(nvhcf, log):
    events = saved(log.head(1500).rename({"user_id": "who"}))
    command = "tune", events, "--user-column", "who", "--epochs", 1, "--dim", 8, "--out", "best.toml"
    first, second = (nvhcf(*command, "--trials", trials).stderr for trials in (2, 4))
    assert re.findall(r"Trial (\d)", first + second) == ["1", "2", "3", "4"]
    assert "Trial 1" in nvhcf(*command, "--seed", 1, "--minutes", 1e-6, "--study", "best.toml.study").stderr

    best = tomllib.loads(Path("best.toml").read_text())
    nvhcf("train", events, "--config", "best.toml", "--out", "shop.nvhcf")
    assert NVHCF.load("shop.nvhcf").settings == Settings(**best)
    assert (best["user_column"], best["dim"], "neighbours" in best) == ("who", 8, True)


@pytest.mark.parametrize("options", [(), ("--dim", 128)])
def test_tuning_searches_the_papers_dim_unless_it_is_given(nvhcf, log, options):
    command = "tune", saved(log.head(300)), "--paper", "--epochs", 1, "--trials", 1, "--out", "best.toml"
    said = nvhcf(*command, *options).stderr
    assert ("with dim=" in said) == (not options)
    assert "with the untuned settings" in said  # which the one trial is


def test_tuning_never_sees_the_test_part_and_ends_when_all_is_tried(small_shop):
    events, settings = small_shop.events.tail(1500), Settings(epochs=1, dim=8, half_life_days=None)
    since = events["timestamp"].max() - timedelta(days=5)
    spoilt = events.with_columns(item_id=pl.when(pl.col("timestamp") >= since).then(1).otherwise("item_id"))
    first, second = (tune(each, settings=settings, since=since) for each in (events, spoilt))
    assert first == second
    assert 1 < first.trials <= 6
    assert first.ndcg >= first.untuned_ndcg
