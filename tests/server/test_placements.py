"""Placements over HTTP: their lists, their file, and the rules that hold on every route."""

import random
import re
import shutil
import time
from collections import Counter

import polars as pl
import pytest
from server.test_answers import assert_same

from nvhcf import NVHCF, InputError, Placements
from nvhcf.runtime.kinds import KINDS
from nvhcf.server.shortcut import Shortcut

pytestmark = pytest.mark.filterwarnings("ignore:The model does not know")

ALWAYS = """
[always]
where = { price = { lt = 60 } }
exclude = [1, "2", "POSTAGE"]
max_per = { brand = 2 }
"""
WITH_CONTROLS = ALWAYS + "".join(
    f'[placements.{kind}]\nkind = "{kind}"\npin = {{ 1 = 1, 2 = 2 }}\ncontrol = {{ share = 0.3 }}\n' for kind in KINDS
)
HOME = '[placements.home]\nkind = "for_you"\nk = {}\n'


@pytest.fixture(scope="module")
def ruled(serving, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ruled")
    (folder / "placements.toml").write_text(WITH_CONTROLS)
    with serving(shutil.copy(trained, folder / "shop.nvhcf"), placements_file=folder / "placements.toml") as client:
        yield client


def test_without_a_file_each_kind_is_the_librarys_list(client, library):
    asked = {"user_id": 5, "item_id": "7", "basket": ["8", "9"], "items": [str(n) for n in range(1, 100)]}
    for placement in client.ok("GET", "/placements")["placements"]:
        name, needs = placement["name"], placement["needs"]
        request = {field: asked[field] for field in ("user_id", needs) if field}
        inputs = {needs.removesuffix("_id"): asked[needs]} if needs else {}
        expected = Placements().plan(name).run(library, [5], **inputs)
        got = client.ok("GET", f"/placements/{name}", params=request)
        posted = client.ok("POST", f"/placements/{name}", request)
        assert_same(got["items"], expected)
        assert got.pop("list_id") != posted.pop("list_id")
        assert got == posted
        if needs:
            assert client.get(f"/placements/{name}?user_id=5").json()["detail"][0]["loc"] == ["body", needs]
    assert client.get("/placements/footer?user_id=5").status_code == 404


def test_the_routes_of_each_kind(client, library, tables):
    assert_same(client.ok("GET", "/trending?k=4&offset=2&days=90")["items"], library.trending(4, offset=2, days=90))
    assert_same(client.ok("GET", "/items/7/together")["items"], library.bought_together("7"), column="similar_id")
    assert_same(
        client.ok("POST", "/recommend", {"user_id": 5, "basket": [7]})["items"], library.recommend(5, basket=[7])
    )
    where = {"segment": "Art"}
    audience = client.ok("POST", "/items/7/audience", {"where": where})["users"]
    assert_same(audience, library.recommend_users("7", where=where), key="user_id")

    given = ["gone", *map(str, range(1, 30))]
    reranked = client.ok("POST", "/rerank", {"user_id": 5, "items": given})["items"]
    assert_same(reranked[:-1], library.rerank(5, given[1:]))
    assert reranked[-1] == {"item_id": "gone", "score": None}

    [item] = client.ok("GET", "/recommend/5?k=1&columns=name&columns=price")["items"]
    assert [item["columns"]] == tables.items.filter(item_id=item["item_id"]).select("name", "price").to_dicts()
    answer = client.ok("GET", "/placements/together?item_id=gone")
    assert (answer["items"], answer["unknown_items"]) == ([], ["gone"])


@pytest.mark.parametrize(
    ("verb", "url", "body"),
    [
        ("GET", "/recommend/5.0?k=3", None),
        ("GET", "/placements/similar?k=2&item_id=7.0&user_id=5&k=4", None),
        ("GET", "/placements/together?item_id=gone&", None),
        ("GET", "/placements/similar", None),
        ("POST", "/recommend", {"history": [4, "gone"], "details": True, "columns": "price"}),
        ("POST", "/recommend", [1]),
        ("POST", "/placements/basket", {"user_id": 5, "basket": [7], "k": None, "preview": True}),
        ("POST", "/placements/none", {}),
    ],
)
def test_a_shortcut_answers_as_its_route_does(ruled, monkeypatch, verb, url, body):
    def ask():
        response = ruled.request(verb, url, json=body)
        return response.status_code, response.json() | {"list_id": None}

    shortcut = ask()
    for name in ("_get", "_post"):
        monkeypatch.setattr(Shortcut, name, lambda *_: None)
    assert ask() == shortcut


def hostile_rules(rng, forbidden):
    """They try to bring in what `ALWAYS` forbids."""
    rules = {
        "k": rng.randint(1, 40),
        "offset": rng.randint(0, 3),
        "where": {"price": {"gt": rng.choice([0, 40])}},
        "exclude": [],
        "max_per": {"Brand": 50},
        "boost": [{"where": {"price": {"gt": 60}}, "by": 1e6}],
        "pin": dict(enumerate(rng.sample(forbidden, 3) + rng.sample(["3", "4", "5", "6"], 1), 1)),
        "diversity": rng.random(),
        "explore": 3,
        "seed": rng.randrange(99),
    }
    return {name: value for name, value in rules.items() if rng.random() < 0.5}


def list_routes(document):
    """Every operation that answers with items, so that a new route is checked without a change here."""
    schemas = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            if re.search(r"/(Item|Placement)List'", str(operation["responses"]["200"])):
                fields = {
                    parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"
                }
                if body := re.search(r"schemas/(\w+)", str(operation.get("requestBody"))):
                    fields = set(schemas[body[1]]["properties"])
                yield verb.upper(), path, fields


def test_no_route_breaks_an_always_rule(ruled, tables):
    allowed = tables.items.filter(pl.col("price") < 60, ~pl.col("item_id").is_in(["1", "2"]))
    brands = dict(allowed.select("item_id", "brand").rows())
    forbidden = sorted({"POSTAGE", *tables.items["item_id"]} - {*brands, "3", "4", "5", "6"})
    routes = list(list_routes(ruled.ok("GET", "/openapi.json")))
    assert len(routes) >= 11
    rng = random.Random(0)
    for verb, path, fields in routes:
        listed = 0
        for name in (KINDS if "{name}" in path else KINDS[:1]) * 8:
            user, item = rng.randint(1, 320), str(rng.randint(1, 100))
            request = {"user_id": user, "item_id": item, "basket": [item], "items": [*forbidden, *brands]}
            request |= hostile_rules(rng, forbidden)
            request = {field: value for field, value in request.items() if field in fields}
            url = path.format(name=name, user_id=user, item_id=item)
            answer = ruled.ok(verb, url, request) if verb == "POST" else ruled.ok(verb, url, params=request)
            items = [entry["item_id"] for entry in answer["items"]]
            assert set(items) <= brands.keys(), (url, request)
            assert max(Counter(map(brands.get, items)).values(), default=0) <= 2, (url, request)
            listed += len(items)
        assert listed, path
    for url in ("/recommend/5?k=99", "/placements/for_you?user_id=5&k=99"):  # the shortcuts
        assert set() < {entry["item_id"] for entry in ruled.ok("GET", url)["items"]} <= brands.keys()


def test_the_control_group_gets_the_other_list_but_not_in_a_preview(ruled):
    answers = {user: ruled.ok("GET", f"/placements/for_you?user_id={user}") for user in range(1, 30)}
    control = [user for user, answer in answers.items() if answer["control"]]
    assert 0 < len(control) < len(answers)
    trending = ruled.ok("GET", "/trending")["items"]
    assert [user for user, answer in answers.items() if answer["items"] == trending] == control
    preview = ruled.ok("POST", "/placements/for_you", {"user_id": control[0], "preview": True})
    assert (preview["control"], preview["list_id"], preview["source"]) == (False, None, "history")


def rewrite(client, path, text):
    """Change the placements file, and wait until the server has tried it."""

    def reloads():
        return re.findall("nvhcf_placement_reloads_total{.*", client.get("/metrics").text)

    before, deadline = reloads(), time.monotonic() + 60
    path.write_text(text)
    while reloads() == before:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_file_is_followed_and_a_broken_one_changes_nothing(serving, model_file, tables, tmp_path):
    (path := tmp_path / "placements.toml").write_text(HOME.format(3))
    with serving(model_file, placements_file=path) as client:

        def state():
            return len(client.ok("GET", "/placements/home")["items"]), client.ok("GET", "/health")["status"]

        assert state() == (3, "ok")
        for broken in ("[placements.home", HOME.format(4) + "where = { prise = 1 }"):
            rewrite(client, path, broken)
            assert state() == (3, "degraded")
        rewrite(client, path, ALWAYS + HOME.format(5))
        assert state() == (5, "ok")

        without_prices = NVHCF(epochs=1, dim=4).fit(tables.events, tables.users, tables.items.drop("price"))
        client.swap(lambda: without_prices.save(model_file))
        assert state() == (5, "degraded")
    with pytest.raises(InputError, match=r"placements.toml: \[always\].*'price'"):
        serving(model_file, placements_file=path)


def test_a_visitor_is_merged_once_and_for_good(serving, model_file):
    with serving(model_file) as client:
        before = client.count(5)
        client.tell({"user_id": "visitor-9", "item_id": 7}, {"user_id": "visitor-9", "item_id": 8})
        answers = [client.ok("POST", "/users/visitor-9/merge", {"into": 5}) for _ in range(2)]
        assert answers == [{"merged": True}, {"merged": False}]
        assert client.post("/users/visitor-9/merge", json={"into": 6}).status_code == 422
    with serving(model_file) as client:
        assert (client.count(5), client.count("visitor-9")) == (before + 2, 0)
