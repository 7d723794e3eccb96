"""Search, and the routes that only the explorer uses."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

from nvhcf import NVHCF
from nvhcf.errors import InputError
from nvhcf.server.explorer import item
from nvhcf.server.explorer.page import read_origin


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("Up", "Up (2009)"),
        ("her", "Her (2013)"),
        ("BIG", "Big (1988)"),
        ("leon", "Léon: The Professional (1994)"),
        ("LE\u0301ON: professional", "Léon: The Professional (1994)"),
        ("the thing", "Thing, The (1982)"),
        ("fäther 3", "Father 3 (1990)"),
        (f" {2**62 + 1} ", "Superman 1 (1990)"),
    ],
)
def test_search_puts_the_closest_name_first(films, typed, first):
    assert films.ask("GET", "/items", search=typed, k=1)["items"][0]["title"] == first


@pytest.mark.parametrize("typed", ["(.*", "z[a", "\\", "zzz", "é " * 99 + "#"])
def test_search_takes_any_text_literally(films, typed):
    assert films.ask("GET", "/items", search=typed)["items"] == []


def test_search_looks_in_tags(films):
    found = films.ask("GET", "/items", search="thriller", k=1000)["items"]
    everything = films.ask("GET", "/items", k=1000)["items"]
    assert found == [row for row in everything if "Thriller" in row["genres"]] != []


def test_the_most_liked_of_equal_matches_comes_first(films, films_file):
    likes = dict(NVHCF.load(films_file).events().filter(pl.col("weight") > 0)["item_id"].value_counts().iter_rows())
    found = films.ask("GET", "/items", search="superman")["items"]
    counts = [likes.get(int(row["item_id"]), 0) for row in found]
    assert counts == sorted(counts, reverse=True) != sorted(counts)


@pytest.mark.parametrize(
    ("column", "typed", "value", "unknown"),
    [
        ("price", "12,50", 12.5, []),
        ("price", " 1250 ", 1250, []),
        ("price", "", None, []),
        ("genres", "Horror|thriller| Polka", ["Horror", "thriller", "Polka"], ["Polka"]),
        ("studio", "studio 07", "studio 07", []),
        ("studio", "Nobody", "Nobody", ["Nobody"]),
        ("subtitled", "Yes", True, []),
    ],
)
def test_values_are_read_by_the_models_rules(films, column, typed, value, unknown):
    readings = films.ask("POST", "/explorer/readings", {"side": "item", "values": {column: typed}}, key="read")
    assert readings == {column: {"value": value, "unknown": unknown, "problem": None}}


@pytest.mark.parametrize(
    ("column", "typed"), [("price", "abc"), ("price", "1,250"), ("price", "inf"), ("subtitled", "maybe"), ("size", "1")]
)
def test_an_unreadable_or_ambiguous_value_is_a_problem(films, column, typed):
    reading = films.ask("POST", "/explorer/readings", {"side": "item", "values": {column: typed}})[column]
    assert reading["problem"]
    assert reading["value"] is None


@pytest.mark.parametrize("item_id", [None, "7"])
def test_a_trial_stores_nothing_and_foretells_what_saving_gives(client, model_file, item_id):
    def everything():
        with closing(sqlite3.connect(f"{model_file}.journal")) as db:
            journal = [statement for statement in db.iterdump() if statement.startswith("INSERT")]
        lists = client.ok("POST", "/recommend", {"user_id": 1, "k": 200, "filter_seen": False})
        return journal, lists, client.ok("GET", "/items?k=1000")

    before = everything()
    values = {"name": "Pro Tent", "genre": "Camping", "price": 9.5}
    question = {"history": ["4", "5"], "where": {"genre": "Camping"}, "filter_seen": False}
    tried = client.ok("POST", "/explorer/trial", {"item_id": item_id, "values": values, "question": question})
    assert everything() == before

    client.ok("PUT", "/items", {"items": [{"item_id": item_id or "new", **values}]})
    saved = client.ok("POST", "/explorer/item", {"item_id": item_id or "new", "question": question})
    assert everything()[0] != before[0]
    assert tried["rank"]
    for part in ("rank", "similar", "audience"):
        assert tried[part] == saved[part]


def test_a_trial_on_too_large_a_model_is_refused(shop, monkeypatch):
    monkeypatch.setattr(item, "MAX_TRIAL_MEMBERS", 100)
    refusal = shop.ask("POST", "/explorer/trial", {"values": {}, "question": {}}, status=413)
    assert "100 users and items" in refusal["detail"][0]["msg"]


def test_picture_origins():
    assert read_origin("HTTPS://cdn.example.com:443/") == "https://cdn.example.com"
    assert read_origin("http://localhost:81") == "http://localhost:81"
    for typed in ("cdn.example.com", "https://cdn.example.com/pictures", "https://a; script-src *", "*"):
        with pytest.raises(InputError, match="--pictures"):
            read_origin(typed)
