"""Who is let in, and what bad input gets."""

import json
import mimetypes
import os
import re
import shutil
import socket
import subprocess
import sys
import tracemalloc

import pytest

from nvhcf.errors import InputError
from nvhcf.server.bodies import MAX_BODY_BYTES, MAX_CANDIDATES, MAX_HISTORY, MAX_K, MAX_ROWS
from nvhcf.server.keys import Keys

EXAMPLES = int(os.environ.get("NVHCF_FUZZ_EXAMPLES", 10))
PHASES = "examples,coverage,fuzzing" if "NVHCF_FUZZ_EXAMPLES" in os.environ else "examples,fuzzing"
EVENTS = {"events": [{"user_id": 900, "item_id": 1}]}
NO_KEY = {"X-API-Key": ""}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client(serving, trained, tmp_path_factory):
    """Shared, because a refused request changes nothing."""
    with serving(shutil.copy(trained, tmp_path_factory.mktemp("guarded") / "shop.nvhcf")) as client:
        yield client


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example"])
def test_other_addresses_need_a_key(host, monkeypatch):
    monkeypatch.setenv("NVHCF_API_KEY", "")
    with pytest.raises(InputError, match="NVHCF_API_KEY"):
        Keys.from_environment(host)
    monkeypatch.setenv("NVHCF_API_KEY", "secret")
    assert Keys.from_environment(host) == Keys("secret")


def test_a_made_key_is_kept_for_its_owner(tmp_path):
    keys = Keys.kept_in(path := tmp_path / "shop.nvhcf.key")
    assert keys == Keys.kept_in(path) != Keys.kept_in(tmp_path / "other.key")
    assert path.read_text() == f"{keys.full}\n"
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    assert len(Keys.kept_in(tmp_path / "no folder" / "key").full) >= 32
    path.write_text("\n")
    with pytest.raises(InputError, match="not a key"):
        Keys.kept_in(path)


def test_without_the_key_only_lists_and_events_are_open(client):
    statuses = {}
    for path, operations in client.ok("GET", "/openapi.json")["paths"].items():
        for verb in operations:
            url = re.sub("{.*}", "5", path)
            statuses[f"{verb.upper()} {path}"] = client.request(verb, url, headers=NO_KEY).status_code
    assert {route for route, status in statuses.items() if status != 401} == {
        *("GET /recommend/{user_id}", "POST /recommend", "GET /items/{item_id}/similar"),
        *("POST /items/{item_id}/similar", "GET /items/{item_id}/together", "POST /items/{item_id}/together"),
        *("GET /trending", "POST /trending", "POST /rerank", "GET /placements/{name}", "POST /placements/{name}"),
        *("POST /events", "GET /health", "GET /ready"),
    }


def test_serve_refuses_before_it_loads_the_model(run, monkeypatch):
    monkeypatch.setenv("NVHCF_API_KEY", "")
    monkeypatch.setenv("NVHCF_READ_KEY", "reader")
    assert "NVHCF_API_KEY" in run("serve", "absent.nvhcf", "--port", 0, status=2)
    monkeypatch.delenv("NVHCF_READ_KEY")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in run("serve", "absent.nvhcf", "--port", taken.getsockname()[1], status=2)


def test_keys(serving, model_file):
    with serving(model_file, "writer", "reader") as client:

        def statuses(key):
            requests = [
                ("GET", "/recommend/5", None),
                ("POST", "/recommend", {}),
                ("GET", "/metrics", None),
                ("POST", "/events", EVENTS),
                ("PUT", "/items", {"items": []}),
                ("DELETE", "/users/6", None),
            ]
            headers = {} if key is None else {"X-API-Key": key}
            return [client.request(verb, url, json=body, headers=headers).status_code for verb, url, body in requests]

        assert statuses(None) == statuses("") == statuses("write") == statuses("é".encode()) == [401] * 6
        assert statuses("reader") == [200] * 3 + [403] * 3
        assert statuses("writer") == [200] * 6
        for key, status in (("writer", 200), ("reader", 403), ("neither", 401)):
            assert client.delete("/users/7", headers={"Authorization": f"Bearer {key}"}).status_code == status
        for url in ("/", "/health", "/docs", "/ready"):
            assert client.get(url, headers={"Host": "shop.example"}).status_code == 200
        assert client.get("/openapi.json").json()["security"] == [{"bearer": []}, {"key": []}]
        assert client.options("/events", headers={"Origin": "http://shop.example"}).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://shop.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "localhost.example"},
        {"Host": "[::1"},
        {"X-Forwarded-For": "192.0.2.1"},
        {"Forwarded": "for=192.0.2.1"},
    ],
)
def test_other_origins_and_proxies_neither_read_nor_write(client, headers):
    assert client.get("/recommend/5", headers=headers | NO_KEY).status_code == 403
    assert client.post("/events", json=EVENTS, headers=headers | NO_KEY).status_code == 403
    assert client.get("/recommend/5", headers=headers).status_code == 200
    assert client.count(900) == 0


def test_the_servers_own_page_and_links_to_it_are_let_in(client):
    for host in ("localhost:8000", "127.0.0.1:8000", "[::1]:8000"):
        client.ok("POST", "/recommend", {}, headers={"Host": host, "Origin": f"http://{host}"} | NO_KEY)
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}).status_code == 200


def event(**fields):
    return {"events": [{"user_id": 900, "item_id": 1} | fields]}


@pytest.mark.parametrize(
    ("verb", "url", "body", "named"),
    [
        ("GET", "/recommend/5?k=0", None, '"k"'),
        ("GET", f"/recommend/5?k={MAX_K + 1}", None, '"k"'),
        ("GET", "/recommend/5?genre=Art", None, '"genre"'),
        ("GET", "/recommend/", None, '"user_id"'),
        ("POST", "/recommend", {"history": [1] * (MAX_HISTORY + 1)}, '"history"'),
        ("POST", "/recommend", {"history": [{"item_id": 1, "event": "wink"}]}, '"history"'),
        ("POST", "/recommend", {"user_id": 1.5}, '"user_id"'),
        ("POST", "/recommend", {"features": {"age": "old"}}, "'age'"),
        ("POST", "/recommend", {"features": {"segmnt": "Art"}}, "'segmnt'"),
        ("POST", "/recommend", {"where": {"gnere": "Art"}}, "'gnere'"),
        ("POST", "/explain", {"item_id": 1, "basket": []}, '"basket"'),
        ("POST", "/recommend", {"were": {}}, '"were"'),
        ("POST", "/events", event(item_id=""), '"item_id"'),
        ("POST", "/events", event(user_id=True), '"user_id"'),
        ("POST", "/events", event(event="wink"), "'wink'"),
        ("POST", "/events", event(rating=5), "rating"),
        ("POST", "/events", event(timestamp="soon"), '"timestamp"'),
        ("POST", "/events", {"events": event()["events"] * (MAX_ROWS + 1)}, '"events"'),
        ("PUT", "/items", {"items": [{"item_id": "new"}, {"item_id": 1, "price": "dear"}]}, "'price'"),
        ("PUT", "/items", {"items": [{"item_id": "new", "prise": 1}]}, "'prise'"),
        ("PUT", "/users", {"users": [{"age": 1}]}, '"user_id"'),
        ("POST", "/recommend", {"exclude": [1] * (MAX_CANDIDATES + 1)}, '"exclude"'),
        ("DELETE", "/users", None, "?id="),
        ("DELETE", "/users", {"ids": []}, '"ids"'),
        ("DELETE", "/users/42/", None, "'42/'"),
        ("DELETE", "/users/42/events", None, "'42/events'"),
        ("DELETE", "/users/42?id=43", None, '"id"'),
        ("DELETE", "/users?id=42,43", None, "'42,43'"),
        ("DELETE", "/users?id=42&id=a+b@shop.example", None, "'a b@shop.example'"),
        ("DELETE", "/items?id=[1]", None, "'[1]'"),
    ],
)
def test_bad_input_is_named(client, verb, url, body, named):
    response = client.request(verb, url, json=body)
    assert response.status_code == 422
    assert named in response.text
    assert client.ok("GET", "/items?id=new")["items"] == []
    assert client.count(900) == 0
    assert client.count(42) > 0


def test_ids_to_remove_may_come_in_a_body(serving, model_file):
    long_ids = [f"{n:0200}" for n in range(1000)]
    with serving(model_file) as client:
        assert client.ok("DELETE", "/users?id=41", {"ids": [*long_ids, "42,43", 44]}) == {"removed": 2}
        assert [client.count(user) > 0 for user in (41, 42, 43, 44)] == [False, True, True, False]
        assert client.ok("DELETE", "/items/a/é") == {"removed": 1}


@pytest.mark.parametrize(
    ("verb", "url", "body"),
    [
        ("POST", "/recommend", lambda many: {"items": [None] * many}),
        ("POST", "/recommend", lambda many: {"where": {"genre": [[]] * many}}),
        ("POST", "/recommend", lambda many: dict.fromkeys(range(many))),
        ("PUT", "/items", lambda many: {"items": [{"item_id": 1, "genre": [None] * many}]}),
    ],
    ids=["ids", "conditions", "keys", "a cell"],
)
def test_many_mistakes_take_little_memory(client, verb, url, body):
    content = json.dumps(body(30_000))
    tracemalloc.start()
    status = client.request(verb, url, content=content, headers=JSON).status_code
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 422
    assert peak < 40 * len(content)


def test_scripts_are_served_as_scripts_whatever_the_system_says(serving, model_file):
    mimetypes.add_type("text/plain", ".js")
    with serving(model_file) as client:
        response = client.get("/static/docs/swagger-ui-bundle.js")
    assert response.headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b'{"events": []}', {"Content-Type": "text/plain"}, 415),
        (b'{"events": [', JSON, 400),
        (b'{"events": [{"user_id": "\\ud800", "item_id": 1}]}', JSON, 400),
        (b"[" * 100_000, JSON, 400),
        (b'{"events": [{"user_id": 1, "item_id": 1, "weight": NaN}]}', JSON, 422),
        (b" " * (MAX_BODY_BYTES + 1), JSON, 413),
        ([b" " * 2**20] * 5, JSON, 413),
    ],
    ids=["form", "cut off", "half a character", "deep", "NaN", "large", "large in chunks"],
)
def test_bad_bodies(client, content, headers, status):
    response = client.post("/events", content=content if isinstance(content, bytes) else iter(content), headers=headers)
    assert response.status_code == status
    assert response.json()["detail"][0]["msg"]


def test_schemathesis_finds_no_500(server_process, model_file):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = f"--checks {checks} --phases {PHASES} --max-examples {EXAMPLES} --generation-deterministic"
    with server_process(model_file, NVHCF_API_KEY="secret") as (_, url):
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options.split()]
        command += ["--header", "X-API-Key: secret"]
        result = subprocess.run(command, cwd=model_file.parent, capture_output=True, encoding="utf-8")
    print(result.stdout)
    assert result.returncode == 0, result.stderr + model_file.with_name("server.log").read_text("utf-8")
    assert re.search(r"Selected: (\d+)/\1\s+Tested: \1", result.stdout)
