"""A removed user stays out of every file and every list, whatever is trained, swapped or restarted."""

import shutil

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.cli.journals import journal_of
from nvhcf.journal.writer import Journal


@pytest.fixture
def log(tables, tmp_path):
    tables.events.write_parquet(path := tmp_path / "log.parquet")
    return path


def users_in(model_file):
    return set(NVHCF.load(model_file, journal=False).user_ids.cast(pl.String))


def test_remove_erases_from_the_model_its_copies_the_journal_and_a_running_server(client, run, model_file, tmp_path):
    client.tell({"user_id": 5, "item_id": 1}, {"user_id": "forget-me", "item_id": 1}, {"user_id": 6, "item_id": 1})
    client.ok("PUT", "/users", {"users": [{"user_id": "forget-me", "age": 30}]})
    backup, kept = shutil.copy(model_file, tmp_path / "backup.nvhcf"), client.count(6)
    (leavers := tmp_path / "leavers.txt").write_text("5\nforget-me\n")
    client.swap(lambda: run("remove", model_file, "--user-list", leavers, "--item", "007", "--also", backup))
    assert (client.count(5), client.count("forget-me"), client.count(6)) == (0, 0, kept)
    assert b"forget-me" not in b"".join(path.read_bytes() for path in tmp_path.glob("*.journal*"))
    for path in (model_file, backup):
        assert len(users_in(path)) == 299
        assert "5" not in users_in(path)
        assert "007" not in NVHCF.load(path).item_ids


def test_no_command_brings_back_a_user_whom_a_server_removed(serving, nvhcf, run, train, model_file, trained, log):
    with serving(model_file) as client:
        client.ok("DELETE", "/users/5")
    listed = pl.read_csv(nvhcf("recommend", model_file, "--all", "-k", 1).stdout.encode(), columns=["user_id"])[
        "user_id"
    ]
    assert (len(listed), 5 in listed, "5" in users_in(model_file)) == (299, False, True)
    run("remove", model_file)
    assert "5" not in users_in(model_file)
    assert "holds nothing" in run("remove", model_file)
    run("update", model_file, log)
    assert "5" not in users_in(model_file)
    assert "Left out 1 user" in train(log, model_file)
    assert "5" not in users_in(model_file)
    shutil.copy(trained, model_file)  # a rollback
    with serving(model_file) as client:
        assert client.count(5) == 0


def test_training_on_an_old_log_learns_nothing_from_a_removed_user(run, train, model_file, tables, log):
    run("remove", model_file, "--user", 5)
    train(log, model_file)
    lists = NVHCF.load(model_file).recommend()
    other_taste = pl.when(user_id=5).then(pl.lit("1")).otherwise("item_id").alias("item_id")
    tables.events.with_columns(other_taste).write_parquet(log)
    train(log, model_file)
    assert NVHCF.load(model_file).recommend().equals(lists)


def test_a_user_who_comes_back_has_only_their_new_life_in_later_models(client, run, train, model_file, log, tmp_path):
    client.ok("DELETE", "/users/5")
    client.tell({"user_id": 5, "item_id": 1}, {"user_id": 5, "item_id": 1})
    run("export", model_file, "--log", log, "--out", tmp_path / "next")
    for source in (log, tmp_path / "next"):
        client.swap(lambda source=source: train(source, model_file))
        run("compact", model_file)
        client.swap(model_file.touch)
        assert NVHCF.load(model_file).events([5])["item_id"].to_list() == ["1", "1"]
        assert client.count(5) == 2


def test_commands_follow_a_link_to_a_journal_that_is_elsewhere(client, train, model_file, log, tmp_path):
    journal_of(other := tmp_path / "other.nvhcf").symlink_to(journal_of(model_file))
    client.ok("DELETE", "/items/7")  # which, unlike a user's removal, is still in the write-ahead log
    train(log, other)
    assert "7" not in NVHCF.load(other).item_ids


def test_a_removal_holds_without_a_server_until_it_is_lifted(run, train, model_file, log):
    run("remove", model_file, "--user", 5, "--user", 6)
    assert "1 user again" in run("remove", model_file, "--user", 6, "--user", 7, "--allow-again")
    train(log, model_file)
    assert users_in(model_file) & {"5", "6"} == {"6"}


def test_more_ids_than_sqlite_takes_in_a_statement(client, model_file):
    client.tell({"user_id": 39_999, "item_id": 1}, {"user_id": 40_000, "item_id": 1})
    with Journal(journal_of(model_file)) as journal:
        journal.remove("user", list(map(str, range(40_000))))
        assert journal.changes().events["user"].to_list() == ["40000"]


def test_a_refused_removal_changes_nothing(run, model_file, tables, tmp_path):
    before = model_file.read_bytes()
    tables.items.write_parquet(everything := tmp_path / "items.parquet")
    assert "at least one item" in run("remove", model_file, "--item-list", everything, status=2)
    assert "Say which" in run("remove", model_file, status=2)
    assert "absent.nvhcf" in run("remove", model_file, "--user", 5, "--also", tmp_path / "absent.nvhcf", status=2)
    assert "no journal" in run("remove", model_file, "--user", 5, "--journal", tmp_path / "jurnal", status=2)
    assert (model_file.read_bytes(), journal_of(model_file).exists()) == (before, False)
