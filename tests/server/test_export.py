"""Export, train, swap, compact: every event counts once all the way round."""

import shutil
from collections import Counter

import polars as pl
import pytest

from nvhcf import NVHCF


def items_of(client, user):
    return Counter(str(event["item_id"]) for event in client.ok("GET", f"/users/{user}/events?k=1000")["events"])


@pytest.mark.parametrize("columns", [["timestamp", "event"], []], ids=["times and types", "bare pairs"])
def test_a_nightly_cycle_counts_every_event_once(serving, run, train, tables, tmp_path, columns):
    log, model = tables.events.select("user_id", "item_id", *columns), tmp_path / "shop.nvhcf"
    log.rename({"user_id": "customer", "item_id": "sku"}).write_csv(original := tmp_path / "log.csv")
    train(original, model)
    user, item = log.row(0)[:2]
    repeat = log.row(0, named=True) | ({"timestamp": str(log["timestamp"][0])} if columns else {})
    expected = Counter(log.filter(user_id=user)["item_id"])

    def tell(*events):
        client.tell(*events)
        expected.update(event["item_id"] for event in events)

    with serving(model) as client:
        for night in (tmp_path / "monday", tmp_path / "tuesday"):
            tell(
                repeat,
                repeat,
                {"user_id": user, "item_id": "new"},
                {"user_id": user, "item_id": "2", "event": "return"},
            )
            run("export", model, "--log", original, "--out", night)
            tell(repeat)  # too late for the export, and just like events that are in it
            assert f"Dropped {4 * (night.name == 'tuesday')} events" in run("compact", model)
            previous = shutil.copy(model, tmp_path / "previous.nvhcf")
            client.swap(lambda night=night: train(night, model))
            assert items_of(client, user) == expected
            assert Counter(NVHCF.load(model).events([user])["item_id"]) == expected - Counter([item])
            assert "2" not in NVHCF.load(model).events([user]).filter(pl.col("weight") > 0)["item_id"]
            original = night
        assert "Wrote 1 event " in run("export", model, "--out", tmp_path / "rest")
        client.swap(lambda: shutil.copy(previous, model))
        assert items_of(client, user) == expected
        run("export", model, "--log", original, "--out", after := tmp_path / "after the rollback")
        train(after, model)
        assert Counter(NVHCF.load(model).events([user])["item_id"]) == expected
    with serving(model) as client:
        assert items_of(client, user) == expected


def test_new_events_are_more_parts_of_a_log_without_times(serving, run, train, tables, tmp_path):
    (log := tmp_path / "log").mkdir()
    tables.events.select("user_id", "item_id").write_csv(log / "first.csv")
    train(log, model := tmp_path / "shop.nvhcf")
    user, item = tables.events.row(0)[:2]
    with serving(model) as client:
        client.tell(*[{"user_id": user, "item_id": item}] * 2)
        expected = items_of(client, user)
        run("export", model, "--out", log / "second")
        client.swap(lambda: train(log, model))
        assert items_of(client, user) == Counter(NVHCF.load(model).events([user])["item_id"]) == expected


def test_an_export_adds_to_a_log_just_what_it_lacks(client, run, model_file, tables, tmp_path):
    tables.events.write_parquet(log := tmp_path / "log.parquet")
    client.tell({"user_id": 5, "item_id": 1}, {"user_id": 5, "item_id": 1})
    run("export", model_file, "--log", log, "--out", tmp_path / "once")
    run("export", model_file, "--log", tmp_path / "once", "--out", tmp_path / "twice")
    once, twice = (pl.read_parquet(tmp_path / name / "interactions.parquet") for name in ("once", "twice"))
    assert once.equals(twice)
    assert once[:-2].select(tables.events.columns).equals(tables.events)


@pytest.mark.parametrize("columns", [["timestamp"], []], ids=["times", "bare pairs"])
def test_a_log_that_would_lose_compacted_events_is_refused(serving, run, train, tables, tmp_path, columns):
    tables.events.select("user_id", "item_id", *columns).write_parquet(original := tmp_path / "log.parquet")
    train(original, model := tmp_path / "shop.nvhcf")
    with serving(model) as client:
        client.tell({"user_id": 5, "item_id": 1}, {"user_id": 5, "item_id": 1})
    run("export", model, "--log", original, "--out", tmp_path / "monday")
    train(tmp_path / "monday", model)
    assert "4,002 events" in run("export", model, "--log", original, "--out", tmp_path / "while the journal has them")
    run("compact", model)
    assert "2 events more" in run("export", model, "--log", original, "--out", tmp_path / "tuesday", status=2)
    assert not list((tmp_path / "tuesday").iterdir())


def test_events_that_the_model_cannot_read_are_exported_once(client, run, model_file, tables, tmp_path):
    client.tell(*({"user_id": 5, "item_id": 1, "event": event} for event in ("cart", "cart", "view")))
    other = NVHCF(epochs=1, dim=4, event_weights={"view": 1, "purchase": 2}).fit(tables.events)
    client.swap(lambda: other.save(model_file))
    tables.events.write_parquet(log := tmp_path / "log.parquet")
    assert "4,003 events" in run("export", model_file, "--log", log, "--out", tmp_path / "once")
    assert "4,003 events" in run("export", model_file, "--log", tmp_path / "once", "--out", tmp_path / "twice")


def test_a_moving_window_is_a_whole_log(client, run, model_file, tables, tmp_path):
    tables.events.tail(1000).write_parquet(log := tmp_path / "log.parquet")
    assert "1,000 events" in run("export", model_file, "--log", log, "--out", tmp_path / "next")


def test_feature_tables_are_whole_and_without_the_removed(client, run, train, model_file, tables, tmp_path):
    tables.events.write_parquet(log := tmp_path / "log.parquet")
    client.tell({"user_id": 5, "item_id": 1}, {"user_id": 6, "item_id": 3})
    client.ok("PUT", "/users", {"users": [{"user_id": 5, "age": 99}]})
    client.ok("PUT", "/items", {"items": [{"item_id": "=new()", "genre": "Art"}, {"item_id": 1, "price": 2.5}]})
    client.ok("DELETE", "/users/5")
    client.ok("DELETE", "/items/3")
    run("export", model_file, "--log", log, "--out", out := tmp_path / "next")
    events, users, items = (pl.read_parquet(out / f"{name}.parquet") for name in ("interactions", "users", "items"))
    assert len(events) == len(tables.events.filter(pl.col("user_id") != 5, pl.col("item_id") != "3"))
    assert set(users["user_id"]) == set(tables.users["user_id"]) - {5}
    assert set(items["item_id"]) == set(tables.items["item_id"]) - {"3"} | {"=new()"}
    assert items.filter(item_id="1").select("price", "genre").row(0) == (2.5, tables.items["genre"][0])

    assert "0 feature rows" in run("compact", model_file)
    client.ok("PUT", "/items", {"items": [{"item_id": 1, "price": 3.5}]})
    client.swap(lambda: train(out, model_file))
    assert "1 feature row " in run("compact", model_file)
    client.swap(model_file.touch)
    assert [row["price"] for row in client.ok("GET", "/items?id=1&id==new()")["items"]] == [3.5, None]


def test_an_export_trains_to_the_same_model_under_the_logs_own_settings(serving, run, tmp_path):
    events = [f"K{user};0{(user * 7 + n) % 20};0{n + 1}.03.2024" for user in range(30) for n in range(5)]
    items = [f"0{item};{'ЖМ'[item % 2]};{item},125" for item in range(20)]
    (log := tmp_path / "log.csv").write_text("\n".join(events), "cp1251")
    (catalogue := tmp_path / "catalogue.csv").write_text("\n".join(["Nr;size;price", *items]), "cp1251")
    options = "--event-header user,item,date --item-key Nr --encoding cp1251 --day-first --decimal-comma --epochs 1"
    run("train", log, "--items", catalogue, *options.split(), "--out", first := tmp_path / "first.nvhcf")
    with serving(first):
        run("export", first, "--log", log, "--out", tmp_path / "next")
    run("train", tmp_path / "next", *options.split(), "--out", second := tmp_path / "second.nvhcf")
    before, after = NVHCF.load(first), NVHCF.load(second)
    assert before.item_table.equals(after.item_table)
    assert before.events().equals(after.events())


def test_compaction_before_a_time_keeps_removals_and_recent_receipts(client, run, model_file):
    event = {"user_id": 900, "item_id": 1, "event_id": "e1"}
    client.tell(event)
    client.ok("DELETE", "/users?id=5&id=6")
    client.tell({"user_id": 6, "item_id": 1})  # no model file can stand in for this
    assert "Dropped 0 events" in run("compact", model_file, "--before", "2001-01-01")
    assert "Dropped 1 event " in run("compact", model_file, "--before", "2199-01-01T00:00:00Z")
    client.swap(model_file.touch)
    assert (client.count(900), client.count(5), client.count(6), client.tell(event)["duplicates"]) == (0, 0, 1, 1)


def test_mistakes(run, model_file, tmp_path):
    assert "no journal" in run("compact", model_file, status=2)
    assert "--before" in run("compact", model_file, "--before", "yesterday", status=2)
    assert "no journal" in run("export", model_file, "--out", tmp_path / "next", status=2)
    assert list(tmp_path.iterdir()) == [model_file]


def test_one_posted_type_gives_no_type_to_the_past(serving, run, train, tables, tmp_path):
    tables.events.drop("event").write_parquet(log := tmp_path / "log.parquet")
    train(log, model := tmp_path / "shop.nvhcf")
    with serving(model) as client:
        for night, posted in enumerate([{"event": "purchase"}, {}]):
            client.tell({"user_id": 900 + night, "item_id": 1, **posted})
            run("export", model, "--log", log, "--out", log := tmp_path / f"night {night}")
            client.swap(lambda log=log: train(log, model))
        assert client.count(900) == client.count(901) == 1
    trained = NVHCF.load(model)
    assert Counter(trained.events()["event"]) == {None: len(tables.events) + 1, "purchase": 1}
    user, item = tables.events.row(0)[:2]
    assert trained.recommend(user, items=[item], filter_seen=["purchase"]).is_empty()
