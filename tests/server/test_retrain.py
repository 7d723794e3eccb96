"""`nvhcf retrain`, on the faults that a nightly script had. test_year.py tries them in every order."""

import shutil
import stat
from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.cli.files import write_tables
from nvhcf.cli.journals import journal_of
from nvhcf.journal.reader import JournalReader


@pytest.fixture
def shop(tables, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    write_tables(tables, folder, ".parquet")
    return folder


@pytest.fixture
def retrain(run, model_file, shop):
    def retrain(*options, status=0):
        return run("retrain", model_file, "--log", shop, "--no-gate", "--epochs", 1, *options, status=status)

    return retrain


def append(shop, *rows):
    log = pl.read_parquet(shop / "interactions.parquet")
    pl.concat([log, pl.DataFrame(rows)], how="diagonal_relaxed").write_parquet(shop / "interactions.parquet")


def now():
    return datetime.now(UTC).replace(tzinfo=None)


def test_copies_count_once_and_leave_the_journal_a_night_later(client, retrain, model_file, shop):
    hour = now().replace(minute=0, second=0, microsecond=0)
    client.tell(
        {"user_id": 900, "item_id": 1},
        {"user_id": 900, "item_id": 2, "timestamp": f"{hour + timedelta(minutes=20)}"},
        {"user_id": 900, "item_id": 3, "event_id": "late"},
        {"user_id": 900, "item_id": 4, "event_id": "never copied"},
        {"user_id": "guest", "item_id": 4},
    )
    copies = [("1", now(), None), ("2", hour, None), ("3", hour - timedelta(days=9), "late"), ("4", now(), "another")]
    append(
        shop, *({"user_id": 900, "item_id": i, "timestamp": t, "event": "view", "event_id": e} for i, t, e in copies)
    )
    client.swap(retrain)
    assert client.count(900) == 5
    assert NVHCF.load(model_file).recommend(900)["user_id"][0] == 900  # beside the id "guest"

    files = {path: path.read_bytes() for path in model_file.parent.glob("*.nvhcf")}
    assert "stays as it is" in retrain()
    assert {path: path.read_bytes() for path in files} == files
    assert len(files) == 2

    client.swap(lambda: retrain("--seed", 1))
    with JournalReader(journal_of(model_file)) as journal:
        assert journal.changes().events["item"].to_list() == ["4", "4"]
    assert (NVHCF.load(model_file).settings.dim, NVHCF.load(model_file).settings.seed) == (16, 1)
    client.swap(lambda: shutil.copy(model_file.with_name("shop.previous.nvhcf"), model_file))
    assert client.count(900) == 5


def test_a_put_value_gives_way_to_the_catalogue_once_that_has_had_it(client, retrain, run, model_file, shop, tables):
    def set_price(price):
        prices = pl.when(item_id="1").then(price).otherwise("price").alias("price")
        tables.items.with_columns(prices).write_parquet(shop / "items.parquet")

    client.ok("PUT", "/items", {"items": [{"item_id": 1, "price": 5, "brand": "Mine"}]})
    pl.DataFrame({"item_id": ["1"], "campaign": ["spring"]}).write_csv(shop.parent / "rules.csv")
    client.swap(lambda: run("update", model_file, "--items", shop.parent / "rules.csv"))
    for price in (5.0, 6.0):
        set_price(price)
        client.swap(retrain)
        row = client.ok("GET", "/items?id=1")["items"][0]
        assert (row["price"], row["brand"], row["campaign"]) == (price, "Mine", "spring")
    assert "Dropped 0 events and 1 feature row " in run("compact", model_file, "--before", "2199-01-01")


def test_compact_drops_nothing_that_only_the_journal_and_a_model_have(client, run, model_file, shop, tmp_path):
    client.tell({"user_id": 900, "item_id": 1})
    pl.DataFrame({"user_id": [900], "item_id": ["2"], "timestamp": ["2020-01-01"]}).write_csv(tmp_path / "old.csv")
    client.swap(lambda: run("update", model_file, tmp_path / "old.csv"))
    assert "Dropped 0 events" in run("compact", model_file)
    assert "4,002 events" in run("export", model_file, "--log", shop, "--out", tmp_path / "next")
    assert client.count(900) == 2


def test_tables_that_would_lose_something_are_refused_whatever_lies_in_the_future(run, train, tables, tmp_path):
    stray = tables.events.head(1).with_columns(timestamp=datetime(2099, 1, 1))
    log = pl.concat([stray, tables.events.sort("timestamp")], how="vertical_relaxed")
    log.write_parquet(path := tmp_path / "log.parquet")
    run("train", path, "--out", model := tmp_path / "shop.nvhcf", "--epochs", 1, "--dim", 4)
    before = model.read_bytes()
    log.head(3000).write_parquet(path)
    assert "1,001 events more" in run("retrain", model, "--log", path, status=3)
    assert "1,001 events more" in run("export", model, "--log", path, "--out", tmp_path / "next", status=2)
    assert model.read_bytes() == before


def test_a_forgotten_table_or_a_lost_journal_is_refused(retrain, run, model_file, shop):
    assert "--items" in run("retrain", model_file, "--log", shop / "interactions.parquet", status=3)
    run("merge", model_file, "--user", 5, "--into", 6)
    journal_of(model_file).unlink()
    assert "no journal" in retrain(status=2)
    run("remove", model_file, "--user", 7)
    assert "another journal" in retrain(status=2)
    assert "is an input" in retrain("--previous", shop / "items.parquet", status=2)


def test_the_gate_is_on_unless_it_is_turned_off_and_a_refusal_still_erases(client, run, model_file, shop, tables):
    client.ok("DELETE", "/users/5")
    shifted = pl.col("item_id").replace(tables.items["item_id"], tables.items["item_id"].shift(1, fill_value="a/é"))
    tables.events.with_columns(shifted).write_parquet(shop / "interactions.parquet")
    assert "Failed" in run("retrain", model_file, "--log", shop, status=3)
    kept = NVHCF.load(model_file, journal=False).events()
    assert Counter(kept["item_id"]) == Counter(tables.events.filter(pl.col("user_id") != 5)["item_id"])


def test_after_an_erasure_and_a_night_no_file_has_the_id(serving, run, tables, tmp_path, journal):
    """The id is in the user's own tables, in their row's values, and in every kind of entry."""
    user_id = pl.col("user_id").cast(pl.String).replace("5", "forget-me")
    (shop := tmp_path / "shop").mkdir()
    users = tables.users.with_columns(user_id).with_columns(login=pl.when(user_id="forget-me").then("user_id"))
    write_tables([tables.events.with_columns(user_id), users, tables.items], shop, ".parquet")
    run("train", shop, "--out", model_file := tmp_path / "shop.nvhcf", "--epochs", 1, "--dim", 4)
    model_file.chmod(0o640)
    night = "retrain", model_file, "--log", shop, "--no-gate"
    with serving(model_file, journal=journal) as client:
        client.tell({"user_id": "forget-me", "item_id": 1, "event_id": "forget-me/1"})
        client.tell({"user_id": "forget-me-as-a-guest", "item_id": 2})
        client.ok("PUT", "/users", {"users": [{"user_id": "forget-me", "country": "forget-me"}]})
        client.swap(lambda: run("merge", model_file, "--user", "forget-me-as-a-guest", "--into", "forget-me"))
        client.swap(lambda: run(*night, "--journal", journal))
        shutil.copy(model_file, tmp_path / ".0123456789abcdef.tmp")  # as an interrupted save leaves it
        assert len(holding(b"forget-me", tmp_path)) >= 3
        client.ok("DELETE", "/users/forget-me")
        run(*night, "--journal", journal)
        assert not holding(b"forget-me", tmp_path)
    with JournalReader(journal) as opened:
        changes = opened.changes()
    assert (len(changes.events), changes.values, changes.merges) == (0, [], {})
    ours = [*tmp_path.glob("*.nvhcf"), *tmp_path.glob("*.journal")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in ours} == {0o640}


def holding(text, folder):
    """The files that have the text, also inside a model file's compressed tables."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.iterdir()):
        content = path.read_bytes()
        if b'"format":"nvhcf"' in content[:100]:
            model = NVHCF.load(path, journal=False)
            content += model.user_table.write_json().encode()
        if text in content:
            found.append(path.name)
    return found
