"""Writes count at once, count once, and outlive the process and the model."""

import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.journal.location import JournalError
from nvhcf.server.served import rehearse


def stored_bytes(model_file):
    return b"".join(path.read_bytes() for path in model_file.parent.glob("*.journal*"))


def test_a_purchase_is_gone_from_the_next_list_and_a_view_need_not_be(client):
    bought, viewed = client.ids(user_id=5)[:2]
    client.tell(
        {"user_id": 5, "item_id": bought, "event": "purchase"}, {"user_id": 5, "item_id": viewed, "event": "view"}
    )
    assert client.ids(user_id=5, items=[bought, viewed]) == []
    assert client.ids(user_id=5, items=[bought, viewed], filter_seen=["purchase"]) == [viewed]
    assert bought not in [item["item_id"] for item in client.ok("GET", "/recommend/5?k=200")["items"]]


def test_events_count_as_in_the_library(client, library):
    events = [
        {"user_id": 5, "item_id": "9", "event": event, "timestamp": "2026-01-02T03:04:05"} for event in ("view", "cart")
    ]
    client.tell(*events)
    expected = library.update(events).recommend(5)
    scores = [item["score"] for item in client.ok("GET", "/recommend/5")["items"]]
    assert scores == pytest.approx(expected["score"].to_list(), abs=1e-5)


def test_a_retry_counts_once_also_after_a_restart(serving, model_file):
    event, anonymous = {"user_id": 900, "item_id": 1, "event_id": "e1"}, {"user_id": 900, "item_id": 1}
    with serving(model_file) as client:
        receipt = client.tell(event, event, anonymous, anonymous)
        assert (receipt["accepted"], receipt["duplicates"], client.count(900)) == (3, 1, 3)
    with serving(model_file) as client:
        assert (client.tell(event)["duplicates"], client.count(900)) == (1, 3)


def test_one_refused_event_refuses_its_request_and_keeps_no_receipt(client):
    good = {"user_id": 900, "item_id": 1, "event_id": "e1"}
    assert (
        client.post("/events", json={"events": [good, good | {"event_id": "e2", "event": "wink"}]}).status_code == 422
    )
    assert client.count(900) == 0
    assert client.tell(good)["accepted"] == 1


def test_rows_merge_and_survive_a_restart(serving, model_file, tables):
    def rows(client):
        return client.ok("GET", "/items?id=new&id=1&id=2")["items"] + client.ok("GET", "/users?id=900")["users"]

    with serving(model_file) as client:
        client.ok("PUT", "/items", {"items": [{"item_id": "new", "genre": "Art", "price": 5, "tags": ["easel"]}]})
        changes = [{"item_id": "new", "Price": "7.5"}, {"item_id": 1, "brand": None}, {"item_id": 2, "price": 1}]
        assert client.ok("PUT", "/items", {"items": changes}) == {"stored": 3}
        client.ok("PUT", "/users", {"users": [{"user_id": 900, "segment": "Art"}]})
        new, first, second, _ = before = rows(client)
        assert (new["genre"], new["price"], new["tags"]) == ("Art", 7.5, ["easel"])
        assert (first, second) == (
            tables.items.row(0, named=True) | {"brand": None},
            tables.items.row(1, named=True) | {"price": 1},
        )
        assert client.ok("GET", "/recommend/900")["source"] == "features"
        assert client.ids(items=["new"]) == ["new"]
    with serving(model_file) as client:
        assert rows(client) == before


def test_a_removed_user_leaves_no_byte_in_the_journal(client, model_file):
    rng = random.Random(0)
    for round_ in range(6):  # enough, and in such an order, that SQLite splits pages
        users = [f"user-{rng.random()}" for _ in range(100)] + [f"user-0.{n}-forget-me" for n in range(10)]
        client.ok("PUT", "/users", {"users": [{"user_id": user, "country": user * round_} for user in users]})
        client.tell(*({"user_id": user, "item_id": 1, "event_id": f"{user}-{round_}"} for user in users))
    assert b"forget-me" in stored_bytes(model_file)
    assert client.ok("DELETE", "/users", params={"id": [*users[100:], "unknown-forget-me"]}) == {"removed": 10}
    assert client.tell({"user_id": users[-1], "item_id": 1, "event_id": f"{users[-1]}-0"})["duplicates"] == 1
    assert b"forget-me" not in stored_bytes(model_file)
    assert (client.count(users[-1]), client.count(users[0])) == (0, 1)


def test_removals_outlast_a_swap_to_a_model_that_has_them(client, model_file, library):
    assert client.ok("DELETE", "/users/5") == client.ok("DELETE", "/items/a/é") == {"removed": 1}
    client.ok("DELETE", "/users/6")
    client.ok("DELETE", "/users/900")
    client.tell({"user_id": 6, "item_id": 1})
    assert client.tell({"user_id": 7, "item_id": "a/é"})["ignored"] == 1

    client.swap(lambda: library.update([{"user_id": 900, "item_id": "1"}]).save(model_file))
    assert client.ok("GET", "/users?id=5&id=900")["users"] == []
    assert client.ok("GET", "/recommend/5")["source"] == "fallback"
    assert client.count(6) == 1  # who came back, and starts afresh
    assert "a/é" not in client.ids(k=1000)

    client.ok("PUT", "/items", {"items": [{"item_id": "a/é", "genre": "Art"}]})
    client.swap(lambda: library.save(model_file))
    assert "a/é" in client.ids(k=1000)
    assert client.ok("GET", "/items?id=a/é")["items"][0]["name"] is None


def test_ratings_are_judged_on_the_logs_scale(serving, tables, tmp_path):
    log = tables.events.select("user_id", "item_id", stars=pl.int_range(pl.len()) % 5 + 1)
    NVHCF(epochs=1, dim=4).fit(log).save(path := tmp_path / "rated.nvhcf")
    with serving(path) as client:
        for user, rating, source in ((900, 1, "fallback"), (901, 5, "history")):
            client.tell({"user_id": user, "item_id": 1, "rating": rating})
            assert client.ok("GET", f"/recommend/{user}")["source"] == source
        response = client.post("/events", json={"events": [{"user_id": 900, "item_id": 1, "rating": 50}]})
        assert (response.status_code, response.json()["detail"][0]["loc"]) == (422, ["body", "events"])


def test_swaps_under_twenty_clients_fail_no_request_and_lose_no_write(client, model_file, library, trained):
    stop = Event()

    def shop(user):
        versions, told = set(), 0
        while not stop.is_set():
            told += client.tell({"user_id": user, "item_id": told % 100 + 1})["accepted"]
            answer = client.ok("GET", f"/recommend/{user}")
            assert len(answer["items"]) == 10
            versions.add(answer["model"])
            stop.wait(0.05)
        return versions, told

    first = client.ok("GET", "/health")["model"]
    with ThreadPoolExecutor(20) as pool:
        shoppers = {user: pool.submit(shop, user) for user in range(900, 920)}
        try:
            client.swap(lambda: library.update(item_features=[{"item_id": "next"}]).save(model_file))
            second = client.ok("GET", "/health")["model"]
            for damage in (lambda: model_file.write_bytes(trained.read_bytes()[:-100]), model_file.unlink):
                client.swap(damage)
                health = client.ok("GET", "/health")
                assert (health["model"], len(health["problems"]), client.ids(items=["next"])) == (second, 1, ["next"])
            client.swap(lambda: shutil.copy(trained, model_file))
        finally:
            stop.set()
    assert client.ok("GET", "/health").items() >= {"status": "ok", "model": first}.items()
    for user, shopper in shoppers.items():
        versions, told = shopper.result()
        assert versions == {first, second}
        assert client.count(user) == told


def test_entries_that_a_new_model_cannot_read_are_kept_for_one_that_can(client, model_file, tables, trained):
    def brands():
        return [row["brand"] for row in client.ok("GET", "/items?id=a&id=b")["items"]]

    client.tell({"user_id": 900, "item_id": 1, "event": "cart"}, {"user_id": 900, "item_id": 2, "event": "view"})
    client.ok("PUT", "/items", {"items": [{"item_id": "a", "brand": "Alder"}, {"item_id": "b", "brand": "7"}]})
    other = NVHCF(epochs=1, dim=4, event_weights={"view": 1, "purchase": 2})
    other.fit(tables.events, item_features=tables.items.with_columns(brand="price"))
    client.swap(lambda: other.save(model_file))
    assert "2 of the journal's entries" in client.ok("GET", "/health")["problems"][0]
    assert (client.count(900), brands()) == (1, [None, 7])
    client.swap(lambda: shutil.copy(trained, model_file))
    assert (client.count(900), brands()) == (2, ["Alder", "7"])


@pytest.mark.parametrize("architecture", ["default", "paper"])
def test_even_the_smallest_model_can_be_rehearsed_and_its_file_stays(architecture, tmp_path):
    log = {"user_id": ["a"], "item_id": ["b"], "event": ["view"], "stars": [5], "quantity": [2]}
    NVHCF(architecture=architecture, epochs=1, dim=4).fit(log).save(path := tmp_path / "tiny.nvhcf")
    before = path.read_bytes()
    rehearse(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_journal_is_left_alone(serving, model_file):
    path = model_file.with_name("shop.nvhcf.journal")
    sqlite3.connect(path).execute("CREATE TABLE orders (id)").connection.close()
    for content in (path.read_bytes(), b"user_id,item_id\n" * 100):
        path.write_bytes(content)
        with pytest.raises(JournalError, match="journal"):
            serving(model_file)
        assert path.read_bytes() == content


def test_events_can_be_given_back_as_they_come(serving, tables, tmp_path):
    n = pl.int_range(pl.len())
    event = (n % 5).replace_strict({0: "purchase", 1: "return", 2: "impression"}, default="view")
    model = NVHCF(epochs=1, dim=4).fit(tables.events.with_columns(event=event, plays=100 * (n % 3 + 1)))
    user = tables.events["user_id"].mode().min()
    model.update({"user_id": [user], "item_id": ["1"]})  # and so without a type
    model.update(model.events(user).with_columns(user_id=900)).save(path := tmp_path / "shop.nvhcf")
    with serving(path) as client:
        given = client.ok("GET", "/users/900/events?k=1000")["events"]
        client.tell(*(event | {"user_id": 901} for event in given))
        live = client.app.state.service.served.model
        weights = [sorted(live.events(each, weighed=True)["weight"]) for each in (user, 900, 901)]
    assert min(weights[0]) < 0 in weights[0]
    assert weights[1] == weights[2] == pytest.approx(weights[0])


def test_rows_with_any_mix_of_nulls_and_columns_are_one_update(client, monkeypatch):
    rng, updates, update = random.Random(0), [], NVHCF.update
    values = {"genre": "Art", "brand": "Alder", "price": 5, "tags": ["easel"], "in_store": True}
    rows = [
        {"item_id": f"new {n}"}
        | {name: rng.choice([value, None]) for name, value in values.items() if rng.random() < 0.8}
        for n in range(100)
    ]
    monkeypatch.setattr(NVHCF, "update", lambda *model, **tables: updates.append(update(*model, **tables)))
    assert client.put("/items", json={"items": rows}).status_code == 422
    client.ok("PUT", "/items", {"items": rows, "new_columns": ["in_store"]})
    stored = client.ok("GET", "/items", params={"id": [row["item_id"] for row in rows]})["items"]
    assert [[row[name] for name in values] for row in stored] == [list(map(row.get, values)) for row in rows]
    assert len(updates) == 1


@pytest.mark.parametrize("id_", ["undefined", "4.00638E+12"])
def test_an_event_that_would_stop_a_training_is_refused(client, id_):
    assert client.post("/events", json={"events": [{"user_id": 5, "item_id": id_}]}).status_code == 422
