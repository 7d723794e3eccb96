"""The journal as a file or a database: its formats, its move, and what happens when it is out of reach."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from server.waiting import wait_for

from nvhcf import NVHCF
from nvhcf.cli.journals import journal_of
from nvhcf.journal import opening
from nvhcf.journal.location import shown
from nvhcf.journal.reader import JournalReader
from nvhcf.journal.writer import Journal

FORMAT_1 = Path(__file__).parents[1] / "frozen" / "1" / "default.nvhcf.journal"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def test_format_1_is_migrated_whole_or_not_at_all_and_never_by_a_reader(tmp_path, monkeypatch):
    before = dump(path := shutil.copy(FORMAT_1, tmp_path / "journal"))
    with JournalReader(path) as reader:
        read = reader.changes()
    with monkeypatch.context() as patch:
        patch.setattr(opening, "_TABLES_OF_FORMAT_1", ("events", "which fails"))
        with pytest.raises(opening.JournalError):
            Journal(path)
    assert dump(path) == before

    with Journal(path) as journal:
        migrated = journal.changes()
    assert dump(path) != before
    assert migrated.events.equals(read.events)
    assert migrated.events.select("user", "item", "event").rows() == [
        ("2", "é5", "view"),
        ("newcomer", "é6", "purchase"),
    ]
    assert {value.name: value.value for value in migrated.values}["look"] == [0.5, -1.0, 2.0]
    assert list(migrated.removals.among("user", ["3", "4"])) == ["4"]


def test_a_model_trained_on_the_events_of_format_1_does_not_get_them_again(serving, tmp_path):
    shutil.copy(FORMAT_1, tmp_path / "shop.nvhcf.journal")
    model = NVHCF.load(FORMAT_1.with_suffix(""), journal=False)
    model.update([{"user_id": 2, "item_id": "é5", "event": "view", "timestamp": "2026-01-05T10:00:00Z"}])
    model.save(tmp_path / "shop.nvhcf")
    with serving(tmp_path / "shop.nvhcf") as client:
        held = len(model.events(2).filter(model.events(2)["item_id"] != "é2"))  # which the journal has as removed
        assert (client.count(2), client.count("newcomer")) == (held, 1)


def test_servers_that_start_together_start_one_journal(journal):
    def start(_):
        with Journal(journal, create=True) as opened:
            return opened.id

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_a_journal_moves_to_postgresql_with_all_that_it_holds(serving, run, model_file, postgres_url):
    event = {"user_id": "guest", "item_id": 1, "event_id": "e1"}
    with serving(model_file) as client:
        client.tell(event)
        client.ok("POST", "/users/guest/merge", {"into": 900})
        client.ok("PUT", "/items", {"items": [{"item_id": 1, "price": 2.5}]})
        client.ok("DELETE", "/users/5")
        said = run("move-journal", model_file, "--to", postgres_url)
        assert client.post("/events", json={"events": [event | {"event_id": "e2"}]}).status_code == 503
    assert not model_file.with_name("shop.nvhcf.journal").exists()
    with serving(model_file) as client:  # by the note beside the model
        assert client.tell(event, event | {"event_id": "e2"})["duplicates"] == 1
        assert (client.count(900), client.count(5)) == (2, 0)
        assert client.ok("GET", "/items?id=1")["items"][0]["price"] == 2.5
        assert client.post("/events", json={"events": [{"user_id": "a\0b", "item_id": 1}]}).status_code == 422
    said += run("export", model_file, "--out", model_file.with_name("next"), "--journal", postgres_url)
    said += run("remove", model_file, "--user", 6, "--journal", postgres_url)
    said += run("compact", model_file, "--journal", postgres_url)
    assert "postgresql://nvhcf@/" in said
    assert "secret-word" not in said + model_file.with_name("shop.nvhcf.journal-location").read_text()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:secret@/shop?host={}",
        "postgresql://me:my@secret@/shop?host={}",
        "postgresql://me:secret/?#@/shop?host={}",
        "postgresql://me@/shop?host={}&password=secret",
        "postgresql://me:secret@:port/shop?host={}",
        "mysql://me:secret@/shop?host={}",
    ],
)
def test_no_message_has_the_password(run, model_file, tmp_path, url):
    """Nothing listens in the folder that stands for the host."""
    said = run("compact", model_file, "--journal", url.format(tmp_path / "nobody"), status=2)
    assert "secret" not in (said + shown(url)).replace(str(tmp_path), "")


def test_a_deleted_journal_acknowledges_nothing_and_shows_in_health(client, model_file):
    journal_of(model_file).unlink()
    assert client.post("/events", json={"events": [{"user_id": 900, "item_id": 1}]}).status_code == 503
    wait_for(lambda: "is gone" in " ".join(client.ok("GET", "/health")["problems"]))
    assert len(client.ids(user_id=5)) == 10


def test_a_journal_restored_from_a_backup_gives_out_no_position_twice(serving, run, model_file, tmp_path):
    run("remove", model_file, "--user", 5)
    backup = journal_of(model_file).read_bytes()
    run("merge", model_file, "--user", 6, "--user", 7, "--into", 8)
    journal_of(model_file).write_bytes(backup)
    with serving(model_file) as client:
        client.tell({"user_id": 900, "item_id": 1})
    with serving(model_file) as client:
        assert client.count(900) == 1


@pytest.mark.parametrize("is_served", [False, True])
def test_reading_works_in_a_read_only_folder(serving, nvhcf, model_file, tmp_path, monkeypatch, is_served):
    """Permissions do not hold for root, so the test also sees that nothing is written."""
    nvhcf("remove", shutil.copy(model_file, tmp_path / "other"), "--user", 5)
    (tmp_path / "other.journal").rename(journal_of(model_file))
    with closing(sqlite3.connect(journal_of(model_file))) as server:
        if is_served:
            server.execute("SELECT * FROM nvhcf_head").fetchall()
        monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
        tmp_path.chmod(0o555)
        try:
            before = tmp_path.stat().st_mtime_ns
            assert "Nothing is known" in nvhcf("recommend", model_file, "--user", 5).stderr
            assert tmp_path.stat().st_mtime_ns == before
        finally:
            tmp_path.chmod(0o755)
