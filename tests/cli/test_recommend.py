import io
import shutil
import subprocess
import sys
from importlib import import_module

import polars as pl
import pytest

import nvhcf as library


@pytest.fixture
def recommend(nvhcf, shop_model):
    return lambda *arguments: pl.read_csv(io.StringIO(nvhcf("recommend", shop_model, *arguments).stdout))


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr(import_module("nvhcf.cli.asking"), "on_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", "200")


def genres(lists, shop):
    return lists.join(shop.items, on="item_id")["genre"].to_list()


def test_piped_output_is_the_librarys_answer(recommend, shop_model):
    lists = recommend("--user", 42, "--user", 7, "-k", 4)
    expected = library.NVHCF.load(shop_model).recommend([42, 7], k=4)
    assert lists.columns == ["user_id", "item_id", "rank", "score"]
    assert lists.drop("score").rows() == expected.drop("score").rows()
    assert lists["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-5)


@pytest.mark.parametrize(
    ("suffix", "read"), [("parquet", pl.read_parquet), ("csv", pl.read_csv), ("jsonl", pl.read_ndjson)]
)
def test_all_users_go_to_a_file(nvhcf, recommend, shop_model, small_shop, tmp_path, suffix, read):
    out = tmp_path / f"top.{suffix}"
    assert nvhcf("recommend", shop_model, "--all", "-k", 3, "--out", out).stdout == ""
    assert len(read(out)) == 3 * len(small_shop.users)
    assert read(out).drop("score").rows() == recommend("--all", "-k", 3).drop("score").rows()


def test_a_terminal_gets_a_table_with_names(nvhcf, shop_model, small_shop, terminal):
    [item] = library.NVHCF.load(shop_model).recommend([42], k=1)["item_id"]
    assert small_shop.items["name"][item - 1] in nvhcf("recommend", shop_model, "--user", 42).stdout


def test_a_terminal_is_told_when_it_sees_only_the_start(nvhcf, shop_model, terminal):
    result = nvhcf("recommend", shop_model, "--all")
    assert len(result.stdout.splitlines()) < 600
    assert "--out" in result.stderr


def test_names_stay_text_on_a_terminal(nvhcf, shop_folder, small_shop, tmp_path, terminal):
    items = small_shop.items.select("item_id", title="[bold]\x1b[2J:smile: " + pl.col("name"))
    items.write_parquet(tmp_path / "items.parquet")
    nvhcf("train", shop_folder, "--items", tmp_path / "items.parquet", "--epochs", 1, "--out", tmp_path / "m")
    table = nvhcf("recommend", tmp_path / "m", "--user", 1).stdout
    assert "[bold]" in table
    assert ":smile:" in table
    assert "\x1b[2J" not in table


def test_a_visitor_is_served_from_a_profile(recommend, small_shop, tmp_path):
    lists = recommend("--feature", "segment=Music", "--details")
    assert genres(lists, small_shop).count("Music") > 5
    assert set(lists["source"]) == {"features"}
    (profiles := tmp_path / "profiles.csv").write_text("user_id,segment\nguest,Music\n")
    assert recommend("--user-list", profiles, "--profiles", profiles)["item_id"].equals(lists["item_id"])


def test_a_visitor_is_served_from_a_history(nvhcf, recommend, shop_model, small_shop, tmp_path):
    liked = [*small_shop.items.filter(genre="Pets")["item_id"][:3], "no-such-item"]
    options = [f"--liked={item}" for item in liked]
    lists = recommend(*options)
    assert genres(lists, small_shop).count("Pets") > 5
    assert not set(lists["item_id"]) & set(liked)
    warning = nvhcf("recommend", shop_model, *options).stderr
    assert warning.startswith("Warning: ")
    assert "no-such-item" in warning
    (history := tmp_path / "history.csv").write_text("user_id,item_id\n" + "".join(f"g,{item}\n" for item in liked))
    assert recommend("--user", "g", "--history", history)["item_id"].equals(lists["item_id"])


def test_a_mistyped_user_is_pointed_out(nvhcf, shop_model):
    result = nvhcf("recommend", shop_model, "--user", "4z", "--user", 42)
    assert "4z" in result.stderr
    assert "42" not in result.stderr
    assert len(result.stdout.splitlines()) == 21


def test_filters_apply_before_the_cut(recommend, small_shop):
    user, seen = small_shop.events.unique("user_id", keep="none").sort("user_id").row(0)[:2]
    denied, *others = [item for item in range(1, 6) if item != seen][:4]
    options = ["--user", user, "--exclude", denied, *(f"--item={item}" for item in (seen, denied, *others))]
    assert set(recommend(*options)["item_id"]) == set(others)
    assert set(recommend(*options, "--keep-seen")["item_id"]) == {seen, *others}


@pytest.mark.parametrize(
    "text", ["3\n5\n8\n", "item_id\n3\n5\n8\n", "\ufeffSKU\r\n3\r\n5\r\n8\r\n\r\n", "stock;sku\n1;3\n1;5\n1;8\n"]
)
def test_a_list_of_ids_is_read_with_or_without_a_header(recommend, tmp_path, text):
    (ids := tmp_path / "ids.txt").write_bytes(text.encode())
    assert set(recommend("--user", 1, "--keep-seen", "--item-list", ids)["item_id"]) == {3, 5, 8}
    rest = recommend("--user", 1, "--keep-seen", "-k", 200, "--exclude-list", ids)
    assert set(rest["item_id"]) == set(range(1, 201)) - {3, 5, 8}


def test_pairs_are_excluded_for_their_user_only(recommend, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("user_id,item_id\n1,3\n")
    lists = recommend("-u", 1, "-u", 2, "--item", 3, "--keep-seen", "--exclude-pairs", pairs)
    assert lists.select("user_id", "item_id").rows() == [(2, 3)]


def test_an_empty_answer_still_has_its_header(nvhcf, shop_model):
    result = nvhcf("recommend", shop_model, "--user", 1, "--item", 3, "--exclude", 3)
    assert result.stdout == "user_id,item_id,rank,score\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--user"),
        (["--all", "--user", 1], "--user and --all"),
        (["--user", 1, "--exclude", 2, "--exclude-pairs", "pairs.csv"], "--exclude and --exclude-pairs"),
        (["--feature", "segment"], "NAME=VALUE"),
        (["--all", "--liked", 3], "one user"),
        (["--all", "--out", "top.docx"], "parquet"),
    ],
)
def test_a_mistaken_request_is_refused_before_the_model_is_read(refusal, arguments, cause):
    assert cause in refusal("recommend", "absent.nvhcf", *arguments)


def test_a_misspelt_feature_lists_the_real_ones(refusal, shop_model):
    assert "'age', 'country', 'segment'" in refusal("recommend", shop_model, "--feature", "segmnt=Music")


def test_an_input_is_not_overwritten(refusal, shop_model, tmp_path):
    (history := tmp_path / "history.csv").write_text("item_id\n3\n")
    assert "input" in refusal("recommend", shop_model, "--user", 1, "--history", history, "--out", history)


def test_a_missing_cut_off_or_foreign_model_is_named(refusal, shop_model, shop_folder, tmp_path):
    (tmp_path / "cut.nvhcf").write_bytes(shop_model.read_bytes()[:-100])
    for path in (tmp_path / "absent.nvhcf", tmp_path / "cut.nvhcf", shop_folder / "items.csv"):
        assert path.name in refusal("recommend", path, "--user", 1)


def test_a_closed_pipe_is_no_error(shop_model):
    command = [sys.executable, "-m", "nvhcf", "recommend", shop_model, "--all", "-k", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"user_id,item_id,rank,score\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_the_model_file_is_enough_in_a_new_process(nvhcf, nvhcf_process, shop_folder, small_shop, tmp_path):
    data, path = shutil.copytree(shop_folder, tmp_path / "data"), tmp_path / "shop.nvhcf"
    nvhcf("train", data, "--epochs", 2, "--out", path)
    (profiles := tmp_path / "profiles.csv").write_text("user_id,segment\nguest,Music\n")
    request = ["recommend", path, "--user", 42, "--user", "guest", "--profiles", profiles, "--details"]
    before = nvhcf(*request).stdout
    shutil.rmtree(data)
    assert nvhcf_process(*request) == before
    lists = pl.read_csv(io.StringIO(before))
    assert lists["source"].unique(maintain_order=True).to_list() == ["history", "features"]
    assert not set(lists.filter(user_id="42")["item_id"]) & set(small_shop.events.filter(user_id=42)["item_id"])
