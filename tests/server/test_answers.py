"""HTTP gives what the library gives."""

import asyncio
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace
from urllib.parse import quote

import polars as pl
import pytest

from nvhcf import NVHCF, evaluate
from nvhcf.errors import InputError
from nvhcf.server import answers
from nvhcf.server.batching import Batcher
from nvhcf.server.bodies import Question, options_of
from nvhcf.server.served import Served


def assert_same(listed, frame, key="item_id", column=None):
    assert listed
    ids = [str(id_) if id_ == 2**63 - 1 else id_ for id_ in frame[column or key]]
    assert [entry[key] for entry in listed] == ids
    assert [entry["score"] for entry in listed] == pytest.approx(frame["score"].to_list(), abs=1e-5)


def evaluated(library, tables):
    """User 10's list as the evaluator sees it, when the test is one purchase after all that the model has learnt."""
    trained = SimpleNamespace(fit=lambda *tables: None, recommend=library.recommend)
    later = library.recommend(10, 1).select("user_id", "item_id", timestamp=datetime(2100, 1, 1), event=pl.lit("buy"))
    events = pl.concat([tables.events, later], how="diagonal_relaxed")
    return evaluate(events, others={"trained": trained}, model=False, since="2100-01-01", k=7).answers["trained"]


def test_every_way_of_asking_agrees(client, nvhcf, library, model_file, tables):
    batch = library.recommend(range(1, 40), 7).filter(user_id=10)
    printed = nvhcf("recommend", model_file, "--user", 10, "-k", 7).stdout
    shortcut, routed = client.ok("GET", "/recommend/10?k=7"), client.ok("GET", "/recommend/10?details=false&k=7")
    assert shortcut == routed == client.ok("POST", "/recommend", {"user_id": 10, "k": 7})
    assert shortcut["source"] == "history"
    for frame in (library.recommend(10, 7), batch, library.predict(batch.select("user_id", "item_id"))):
        assert_same(shortcut["items"], frame)
    assert_same(shortcut["items"], evaluated(library, tables))
    assert_same(shortcut["items"], pl.read_csv(io.StringIO(printed), schema_overrides={"item_id": pl.String}))


@pytest.mark.parametrize(
    "rules",
    [
        {"where": {"genre": ["Art", "Music"], "price": {"lt": 60}}, "exclude": ["1", 2]},
        {"items": [3, 4, 5, 6, "007"], "filter_seen": False},
        {"max_per": {"brand": 1}, "popularity_penalty": 0.5, "diversity": 0.3},
        {"explore": True, "seed": 3},
    ],
)
def test_rules_are_the_librarys(client, library, rules):
    assert_same(client.ok("POST", "/recommend", {"user_id": 5, **rules})["items"], library.recommend(5, **rules))


def test_visitors(client, library):
    assert (
        client.ok("POST", "/recommend", {})["source"] == client.ok("GET", "/recommend/nobody")["source"] == "fallback"
    )

    answer = client.ok("POST", "/recommend", {"features": {"Segment": "Art"}, "details": True})
    expected = library.recommend("guest", user_features={"segment": "Art"}, details=True)
    assert_same(answer["items"], expected)
    assert [item["score_std"] for item in answer["items"]] == pytest.approx(expected["score_std"].to_list())
    assert answer["source"] == "features"

    answer = client.ok("POST", "/recommend", {"history": [4, "5", "gone"]})
    assert_same(answer["items"], library.recommend("guest", history=[4, 5]))
    assert (answer["source"], answer["unknown_items"]) == ("history", ["gone"])

    history = [{"item_id": "4", "event": "purchase"}, {"item_id": "5", "event": "return"}]
    assert_same(
        client.ok("POST", "/recommend", {"history": history})["items"], library.recommend("guest", history=history)
    )


def test_an_empty_list_keeps_its_source(client):
    answer = client.ok("POST", "/recommend", {"user_id": 5, "items": []})
    assert (answer["items"], answer["source"]) == ([], "history")


def test_neighbours_audiences_and_reasons(client, library):
    assert_same(client.ok("GET", "/items/7/similar?k=5")["items"], library.similar_items("7", 5), column="similar_id")
    assert_same(client.ok("GET", "/items/7/audience?k=5")["users"], library.recommend_users("7", 5), key="user_id")
    expected = library.explain(5, "7").to_dicts()
    assert client.ok("GET", "/explain?user_id=5&item_id=7")["reasons"] == expected
    reasons = client.ok("POST", "/explain", {"history": [4], "item_id": 7})["reasons"]
    assert ("history", "4") in [(reason["kind"], reason["name"]) for reason in reasons]
    for url in ("/items/gone/similar", "/items/gone/audience", "/explain?user_id=5&item_id=gone"):
        assert client.get(url).status_code == 404


def test_ids_survive(client, library, serving, model_file):
    for user in (0, 10, 2**63 - 1):
        assert_same(client.ok("GET", f"/recommend/{user}")["items"], library.recommend(user))
    assert client.ok("GET", f"/users?id={2**63 - 1}")["users"][0]["user_id"] == str(2**63 - 1)
    for item in ("007", "7", "NA", "a/é"):
        assert client.ids(items=[item]) == [item]
        for path in (quote(item), quote(item, safe="")):
            assert_same(
                client.ok("GET", f"/items/{path}/similar")["items"], library.similar_items(item), column="similar_id"
            )

    client.tell(
        {"user_id": "a/é", "item_id": "007"}, {"user_id": "010", "item_id": 7}, {"user_id": "NA", "item_id": "NA"}
    )
    for user, item in (("a/é", "007"), ("010", "7"), ("NA", "NA")):
        assert [event["item_id"] for event in client.ok("GET", f"/users/{quote(user, safe='')}/events")["events"]] == [
            item
        ]
        assert client.ok("GET", f"/recommend/{quote(user, safe='')}")["source"] == "history"
    assert client.count(10) == len(library.events([10]))


def test_ids_keep_their_type_and_survive_javascript(serving, model_file):
    items = [81, 2**53 - 1, 2**53 + 1, -(2**62) - 1, 7000000000018000055]
    NVHCF(epochs=1, dim=4).fit({"user_id": [1, 2, 3, 4, 2**60 + 1], "item_id": items}).save(model_file)
    as_sent = {81, 2**53 - 1, *map(str, items[2:]), "new"}
    with serving(model_file) as client:

        def read(verb, url, body=None):
            """With every number as a double."""
            return json.loads(client.request(verb, url, json=body).text, parse_int=lambda text: int(float(text)))

        client.tell(*({"user_id": "visitor", "item_id": item} for item in as_sent))
        for verb, url, body, rows in [
            ("POST", "/recommend", {"user_id": 1, "filter_seen": False}, "items"),
            ("POST", "/rerank", {"items": [*items, "new"]}, "items"),
            ("GET", "/trending", None, "items"),
            ("GET", "/items", None, "items"),
            ("GET", "/users/visitor/events", None, "events"),
        ]:
            assert {row["item_id"] for row in read(verb, url, body)[rows]} == as_sent, url
        users = {1, 2, 3, 4, str(2**60 + 1), "visitor"}
        for rows in (read("GET", "/users"), read("POST", "/items/81/audience", {"filter_seen": False})):
            assert {row["user_id"] for row in rows["users"]} == users


def test_lookups(client, tables):
    name = tables.items["name"][3]
    assert client.ok("GET", "/items", params={"search": name.upper()})["items"][0]["name"] == name
    assert client.ok("GET", "/items?search=7")["items"][0]["item_id"] == "7"
    assert [row["item_id"] for row in client.ok("GET", "/items?id=NA&id=gone&id=2")["items"]] == ["NA", "2"]
    about = client.ok("GET", "/about")
    assert (about["users"]["count"], about["items"]["count"]) == (300, 120)
    assert (about["users"]["title"], about["items"]["title"]) == (None, "name")
    genre = {"name": "genre", "type": "category", "values": sorted(set(tables.items["genre"]))}
    assert genre in about["items"]["columns"]


def test_a_batch_is_one_call_and_changes_no_answer(trained, monkeypatch):
    served = Served.load(trained, threads=1)
    shared = [{"user_id": 1}, {"user_id": "1"}, {"user_id": "new"}, {}, {"history": [4]}, {"history": [5, "gone"]}]
    alone = [{"user_id": 1, "history": [9]}, {"features": {"age": 30}}, {"user_id": 2, "k": 3}]
    bodies = [Question(**question) for question in shared + alone]
    questions = [answers.ListJob("for_you", options_of(body), body) for body in bodies]
    singly = [answers.recommend(served, [question])[0] for question in questions]

    calls, recommend = [], served.model.recommend
    monkeypatch.setattr(served.model, "recommend", lambda *args, **more: calls.append(args) or recommend(*args, **more))
    for together, single in zip(answers.recommend(served, questions), singly, strict=True):
        assert_same(together.pop("items"), pl.DataFrame(single.pop("items")))
        assert together == single
    assert len(calls) == 1 + len(alone)


def test_waiting_jobs_run_together_and_fail_alone():
    done = []

    def work(jobs):
        if 3 in jobs:
            raise InputError("Not three.")
        done.append(jobs)
        return [-job for job in jobs]

    async def run():
        with ThreadPoolExecutor(1) as thread:
            batcher = Batcher(work, thread)
            return [await asyncio.gather(*map(batcher, jobs), return_exceptions=True) for jobs in ([1, 2], [3, 4, 5])]

    first, (error, *rest) = asyncio.run(run())
    assert (first, rest, done) == ([-1, -2], [-4, -5], [[1, 2], [4, 5]])
    assert isinstance(error, InputError)


def test_metrics_name_routes_and_never_ids(client):
    for url in ("/recommend/secret", "/recommend/secret?details=1", "/secret"):
        client.get(url)
    text = client.get("/metrics").text
    assert 'nvhcf_request_seconds_count{method="GET",route="/recommend/{user_id}",status="200"} 2.0' in text
    assert 'nvhcf_lists_total{source="fallback"} 2.0' in text
    assert 'nvhcf_members{side="item"} 120.0' in text
    assert "secret" not in text
