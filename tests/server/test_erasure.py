"""A removed user stays out of every file and every list, whatever is trained, swapped or restarted."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.cli.journals import journal_of
from nvhcf.journal.database import empty_write_ahead_log
from nvhcf.journal.location import JournalError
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


def test_a_deleted_user_is_left_out_however_a_file_is_reached(serving, nvhcf, model_file, trained, tmp_path):
    (tmp_path / "links").mkdir()
    (link := tmp_path / "links" / "current.nvhcf").symlink_to(model_file)
    previous = shutil.copy(model_file, tmp_path / "previous.nvhcf")
    far_away = shutil.copy(model_file, tmp_path / "links" / "backup")
    with serving(model_file, journal=(elsewhere := tmp_path / "links" / "writes")) as client:
        client.ok("DELETE", "/users/5")
    for path in (model_file, link, previous):
        assert 5 not in NVHCF.load(path).user_ids
    assert 5 not in NVHCF.load(far_away, journal=elsewhere).user_ids
    assert "Nothing is known" in nvhcf("recommend", previous, "--user", 5).stderr

    with serving(previous) as client:  # which starts a journal of its own, and that one is not the original's
        assert client.count(5) == 0
        client.ok("DELETE", "/users/6")
    assert 6 in NVHCF.load(model_file).user_ids
    NVHCF.load(trained).update({"user_id": [1], "item_id": ["1"]}).save(unrelated := tmp_path / "unrelated.nvhcf")
    assert 5 in NVHCF.load(unrelated).user_ids


def test_a_deletion_that_is_refused_has_no_effect(client, monkeypatch):
    def fail(*_):
        raise JournalError("The disk is full.")

    before = client.count(5)
    monkeypatch.setattr(Journal, "remove", fail)
    assert (client.delete("/users/5").status_code, client.count(5)) == (503, before)


def test_a_deletion_waits_for_another_programs_checkpoint(client, model_file):
    """SQLite gives up on this one lock at once."""
    path = journal_of(model_file)
    client.tell({"user_id": 5, "item_id": 1})
    with closing(sqlite3.connect(path, isolation_level=None)) as reader, Journal(path) as journal:
        journal.remove("user", ["5"])
        with ThreadPoolExecutor() as pool:
            reader.executescript("BEGIN; SELECT * FROM nvhcf_head")
            checkpoints = [pool.submit(empty_write_ahead_log, journal._engine) for _ in range(3)]
            time.sleep(0.2)
            reader.execute("COMMIT")
            assert [checkpoint.exception() for checkpoint in checkpoints] == [None] * 3
