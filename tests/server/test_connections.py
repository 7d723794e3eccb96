"""Real sockets: curl, nginx, and clients that stall or hang up."""

import asyncio
import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import pytest
import uvicorn
from server.proxy import nginx
from starlette.responses import Response

from nvhcf.server import connections
from nvhcf.server.batching import Batcher


@pytest.fixture(scope="module")
def server(server_process, trained, tmp_path_factory):
    """With no key set. The last test of it stops it."""
    model = shutil.copy(trained, tmp_path_factory.mktemp("connections") / "shop.nvhcf")
    with server_process(model, "--drain", 1, "--log-requests") as (process, url):
        key = model.with_name("shop.nvhcf.key").read_text().strip()
        yield SimpleNamespace(process=process, url=url, key=key, log=model.with_name("server.log"))


def test_a_default_nginx_lets_nobody_read_or_remove_users(server, tmp_path):
    with nginx(tmp_path, f"location / {{ proxy_pass {server.url}; }}") as url, httpx2.Client(base_url=url) as http:
        for verb, path in [("GET", "/users"), ("GET", "/users/5/events"), ("GET", "/items/5/audience")]:
            assert http.request(verb, path).status_code == 401
        assert http.delete("/users/5").status_code == 401
        assert http.get("/recommend/5").json()["source"] == "history"
        assert http.post("/events", json={"events": [{"user_id": 5, "item_id": 1}]}).json()["accepted"] == 1
        bearer = {"Authorization": f"Bearer {server.key}"}
        assert http.request("DELETE", "/users", json={"ids": [5]}, headers=bearer).json() == {"removed": 1}
    assert f"{server.url}/#key={server.key}" in server.log.read_text()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("options", [[], ["-H", "Transfer-Encoding: chunked"], ["-H", "Expect: 100-continue"]])
def test_curl_may_offer_http2(server, options):
    url, body = f"{server.url}/recommend", json.dumps({"user_id": 6, "k": 3})
    command = ["curl", "--http2", "--noproxy", "*", "-sS", "-w", r"\n", *options, "--json", body, url, url]
    answers = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.splitlines()
    assert [json.loads(answer) for answer in answers] == [httpx2.get(f"{url}/6?k=3").json()] * 2


def test_sigterm_drains(server):
    assert httpx2.get(f"{server.url}/ready").status_code == 200
    with socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)) as slow, httpx2.Client() as http:
        slow.sendall(b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n")
        slow.sendall(b"Content-Length: 2\r\n\r\n{")
        server.process.send_signal(signal.SIGTERM)
        while http.get(f"{server.url}/ready").status_code == 200:
            pass
        assert http.get(f"{server.url}/recommend/secret").status_code == 200
        time.sleep(1.3)
        slow.sendall(b"}")
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
    server.process.wait(30)
    log = server.log.read_text()
    assert "method=GET route=/recommend/{user_id} status=200" in log
    assert "secret" not in log
    assert "Traceback" not in log


@pytest.fixture
def echo(monkeypatch):
    """Our connections around a model that answers with the path, once it is `free`."""
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.3)
    state = SimpleNamespace(arrived=[], computed=[], free=threading.Event())

    def work(paths):
        state.free.wait(30)
        state.computed += paths
        return paths

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        answer = batcher(scope["path"])
        await asyncio.sleep(0)
        state.arrived.append(scope["path"])
        await Response(await answer)(scope, receive, send)

    def send(request):
        client = socket.create_connection(listener.getsockname(), timeout=30)
        client.sendall(request)
        return client

    config = uvicorn.Config(
        connections.DropAbandoned(app), http=connections.Connection, lifespan="off", log_config=None
    )
    server = uvicorn.Server(config)
    state.send, state.connections = send, server.server_state.connections
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2) as threads:
        batcher = Batcher(work, threads)
        threads.submit(server.run, [listener])
        yield state
        state.free.set()
        server.should_exit = True


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_stalled_clients_are_closed_and_waiting_ones_are_not(echo):
    stalls = [b"", b"\r\n", b"GET / HT", b"POST /events HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
    with echo.send(b"GET /patient HTTP/1.1\r\n\r\n") as patient:
        for stalled in [echo.send(start) for start in stalls]:
            with stalled:
                assert stalled.recv(100) == b""
        echo.free.set()
        assert patient.recv(100).startswith(b"HTTP/1.1 200")


def test_an_abandoned_question_is_dropped_and_a_write_is_not(echo, caplog):
    with echo.send(b"GET /first HTTP/1.1\r\n\r\n"):
        wait_until(lambda: echo.arrived)
        with echo.send(b"GET /question HTTP/1.1\r\n\r\n"), echo.send(b"DELETE /write HTTP/1.1\r\n\r\n"):
            wait_until(lambda: len(echo.arrived) == 3)
        wait_until(lambda: len(echo.connections) == 1)
        echo.free.set()
        wait_until(lambda: "/write" in echo.computed)
    assert echo.computed == ["/first", "/write"]
    assert "Exception" not in caplog.text


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"DELETE /users?" + b"id=1&" * 14_000 + b" HTTP/1.1\r\n\r\n", 414),
        (b"GET / HTTP/1.1\r\nCookie: " + b"x" * connections.MAX_HEAD_BYTES, 431),
        (b"\x16\x03\x01 a TLS greeting", 400),
    ],
    ids=["long URL", "long header", "https"],
)
def test_a_bad_head_is_refused(echo, start, status):
    with echo.send(start) as client:
        assert client.recv(100).startswith(b"HTTP/1.1 %d" % status)
    assert not echo.arrived
