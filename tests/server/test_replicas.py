"""Several servers on one journal. NVHCF_KILL_ROUNDS sets how often one of them is killed, and the database with it."""

import os
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from threading import Event

import httpx2
from server.proxy import free_port, nginx
from server.waiting import wait_for

ROUNDS = int(os.environ.get("NVHCF_KILL_ROUNDS", 1))
WRITERS = 8


def test_each_follows_the_others_events_rows_merges_and_erasures(serving, model_file, journal):
    event = {"user_id": "guest", "item_id": 1, "event_id": "e1"}
    with serving(model_file, journal=journal) as first, serving(model_file, journal=journal) as second:
        first.tell(event)
        assert second.tell(event)["duplicates"] == second.count("guest") == 1
        assert second.ok("POST", "/users/guest/merge", {"into": 900})["merged"]
        assert not first.ok("POST", "/users/guest/merge", {"into": 900})["merged"]
        assert first.post("/users/guest/merge", json={"into": 901}).status_code == 422
        first.tell({"user_id": "guest", "item_id": 2})
        first.ok("PUT", "/items", {"items": [{"item_id": 1, "price": 2.5}]})
        first.ok("DELETE", "/items/3")
        first.ok("DELETE", "/users/5")
        wait_for(lambda: second.count(5) == 0 and second.count(900) > 1)  # of what arrives together, removals go first
        assert (second.count(900), second.count("guest")) == (2, 0)
        assert [row["price"] for row in second.ok("GET", "/items?id=1&id=3")["items"]] == [2.5]
        assert second.tell({"user_id": 6, "item_id": 3})["ignored"] == 1


def test_while_the_database_is_away_lists_are_served_and_writes_refused(serving, model_file, postgres, postgres_url):
    body = {"events": [{"user_id": 900, "item_id": 1}]}
    with serving(model_file, journal=postgres_url) as client:
        postgres.stop()
        try:
            assert client.post("/events", json=body).status_code == client.delete("/users/5").status_code == 503
            wait_for(lambda: "cannot be reached" in " ".join(client.ok("GET", "/health")["problems"]))
            assert client.ok("GET", "/recommend/5")["source"] == "history"
        finally:
            postgres.start()
        wait_for(lambda: not client.ok("GET", "/health")["problems"])
        assert (client.ok("POST", "/events", body)["accepted"], client.count(900)) == (1, 1)


def test_three_behind_nginx_lose_and_double_nothing(server_process, model_file, postgres, postgres_url, tmp_path):
    """Each writer sends an event until it is acknowledged. Writers share users and items, so that order matters."""
    rng, stop, sent = random.Random(0), Event(), []
    ports = [free_port() for _ in range(3)]
    servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)
    upstream = f"error_log stderr crit; upstream replicas {{ {servers} }}"

    def start(replica):
        (folder := tmp_path / f"machine {replica}").mkdir(exist_ok=True)
        options = "--journal", postgres_url, "--port", ports[replica]
        running = server_process(shutil.copy(model_file, folder / "shop.nvhcf"), *options, NVHCF_API_KEY="key")
        return replicas[replica].enter_context(running)

    def connect(url):
        return httpx2.Client(base_url=url, headers={"X-API-Key": "key"}, timeout=60, verify=False)

    def write(url, writer):
        with connect(url) as http:
            for n in count():
                event = {"user_id": 1000 + n // 5, "item_id": str((n + writer) % 9 + 1), "event_id": f"{writer}-{n}"}
                while (status := http.post("/events", json={"events": [event]}).status_code) != 200:
                    assert status in (502, 503)
                    time.sleep(0.05)
                sent.append((event["user_id"], event["item_id"]))
                if stop.wait(0.05):
                    return

    def lists(http):
        return {user: http.get(f"/recommend/{user}").json()["items"] for user in [*users, *range(1, 21)]}

    def top_items(http):
        return {(user, item["item_id"]) for user, items in lists(http).items() for item in items}

    def let_them_write():
        goal = len(sent) + rng.randrange(20, 60)
        wait_for(lambda: len(sent) >= goal or any(writer.done() for writer in writers))

    with ExitStack() as stack, ThreadPoolExecutor(WRITERS) as pool:
        replicas = [stack.enter_context(ExitStack()) for _ in ports]
        urls = [url for _, url in pool.map(start, range(3))]
        proxy = stack.enter_context(nginx(tmp_path, "location / { proxy_pass http://replicas; }", upstream))
        writers = [pool.submit(write, proxy, writer) for writer in range(WRITERS)]
        try:
            for _ in range(ROUNDS):
                let_them_write()
                replicas[victim := rng.randrange(3)].close()
                let_them_write()
                postgres.stop()
                postgres.start()
                start(victim)
            let_them_write()
        finally:
            stop.set()
        assert [writer.exception() for writer in writers] == [None] * WRITERS

        users = sorted({user for user, _ in sent})
        clients = [stack.enter_context(connect(url)) for url in urls]
        for http in clients:
            last = {"user_id": 2, "item_id": "1", "event_id": "last", "timestamp": "2020-01-01T00:00:00Z"}
            http.post("/events", json={"events": [last]}).raise_for_status()  # which makes it catch up
            events = [(user, http.get(f"/users/{user}/events?k=1000").json()["events"]) for user in users]
            assert Counter((user, event["item_id"]) for user, own in events for event in own) == Counter(sent)

        # An update depends a little on how its events were batched, until the model is next loaded.
        first, *others = (top_items(http) for http in clients)
        shared = min(len(first & other) / len(first) for other in others)
        print(
            f"{len(sent):,} events were acknowledged in {ROUNDS} rounds. The lists share {shared:.1%} of their items."
        )
        assert shared > 0.9
        for path in tmp_path.glob("machine */shop.nvhcf"):
            path.touch()
        wait_for(lambda: all('swaps_total{outcome="served"}' in http.get("/metrics").text for http in clients))
        assert lists(clients[0]) == lists(clients[1]) == lists(clients[2])
