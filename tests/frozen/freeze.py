"""Writes the files of a new format version, from generated data: python tests/frozen/freeze.py

The folder of a released version is never written again. Every later release must open it and give the same answers.
"""

import json
import shutil
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from fastapi.testclient import TestClient

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop
from nvhcf.runtime.archive import VERSION
from nvhcf.server.app import create_app
from nvhcf.server.keys import Keys
from nvhcf.server.service import Service

NEW_ITEM = {
    **{"item_id": "new", "genre": "Camping", "price": 19.5, "tags": ["red"], "description": "A light, compact Tent"},
    **{"listed": "2025-02-03", "in_stock": True, "look": [0.5, -1.0, 2.0], "shelf": "B"},
}


def tables():
    """With every type of column, text ids and event types."""
    events, users, items = generate_shop(users=60, items=40, events=700)
    item_id, n = pl.format("é{}", "item_id").alias("item_id"), pl.int_range(pl.len())
    items = items.with_columns(
        item_id,
        listed=pl.Series([date(2024, 1, 1) + timedelta(days=9 * day) for day in range(len(items))]),
        in_stock=n % 3 > 0,
        look=pl.concat_list(n.sin(), n.cos(), n / 20),
        shelf=pl.when(n % 2 == 0).then(pl.lit("A")).otherwise(pl.lit("B")),
    )
    kind = (n % 9).replace_strict({0: "purchase", 1: "purchase", 2: "return"}, default="view")
    return events.with_columns(item_id, event=kind), users, items


def contents(model):
    """All that the user gave it."""
    frames = {"events": model.events(weighed=True), "users": model.user_table, "items": model.item_table}
    return {name: json.loads(frame.write_json()) for name, frame in frames.items()}


def lists(model):
    """From what is stored, and from what the stored rules, encoders and networks make of news. It changes the model."""
    session = {"item_id": ["é3", "é7"], "event": ["purchase", "view"]}
    frames = {
        "known": model.recommend(k=3, details=True),
        "filtered": model.recommend([1, 2], k=3, where={"shelf": "A"}, buy_again=True),
        "visitor": model.recommend("guest", k=5, history=session, user_features={"segment": "Camping", "age": 30}),
        "similar": model.similar_items("é1", k=5),
    }
    model.update({"user_id": [1], "item_id": ["é9"], "event": ["purchase"]}, item_features=NEW_ITEM)
    frames |= {"after an event": model.recommend(1, k=5), "audience": model.recommend_users("new", k=5)}
    return {name: frame.to_dicts() for name, frame in frames.items()}


def client_of(model_file, journal):
    app = create_app(Service(model_file, journal), Keys("key"))
    return TestClient(app, base_url="http://localhost", headers={"X-API-Key": "key"})


def served(client):
    """A retried event is known by its receipt, and a removed item by its mark."""
    again = [{"user_id": 2, "item_id": "é5", "event": "view", "event_id": "first"}]
    again.append({"user_id": 3, "item_id": "é2", "event": "view"})
    answers = {f"user {user}": client.get(f"/recommend/{user}?k=5").json() for user in (2, 4, "newcomer")}
    answers["similar"] = client.get("/items/new/similar?k=5").json()
    return answers | {"retry": client.post("/events", json={"events": again}).json()}


def write_to(client):
    events = [
        {"user_id": 2, "item_id": "é5", "event": "view", "event_id": "first", "timestamp": "2026-01-05T10:00:00Z"},
        {"user_id": "newcomer", "item_id": "é6", "event": "purchase", "timestamp": "2026-01-05T11:00:00Z"},
    ]
    for method, url, body in [
        ("POST", "/events", {"events": events}),
        ("PUT", "/items", {"items": [NEW_ITEM]}),
        ("PUT", "/users", {"users": [{"user_id": "newcomer", "segment": "Camping"}]}),
        ("DELETE", "/users/4", None),
        ("DELETE", "/items/é2", None),
    ]:
        client.request(method, url, json=body).raise_for_status()


def freeze(folder):
    folder.mkdir()
    answers, small = {}, {"dim": 4, "item_types": {"shelf": "filter"}, "half_life_days": 90}
    for name, model in {
        "default": NVHCF(neighbours=9, **small),
        "paper": NVHCF.paper(prediction_draws=4, **small),
    }.items():
        model.fit(*tables()).save(folder / f"{name}.nvhcf")
        answers["contents"], answers[name] = contents(model), lists(model)
    with TemporaryDirectory() as work:
        model_file = Path(shutil.copy(folder / "default.nvhcf", work))  # a server leaves files beside its model
        with client_of(model_file, journal := Path(work) / "journal") as client:
            write_to(client)
        shutil.copy(journal, folder / "default.nvhcf.journal")
        with client_of(model_file, journal) as client:
            answers["served"] = served(client)
    (folder / "answers.json").write_text(json.dumps(answers, ensure_ascii=False), encoding="utf-8")


if __name__ == "__main__":
    freeze(Path(__file__).parent / str(VERSION))
