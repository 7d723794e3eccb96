"""Killed processes and full disks. NVHCF_KILL_ROUNDS sets how often the server is killed."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2
import pytest
import sqlalchemy
from server.forked import forked_server

from nvhcf import NVHCF

ROUNDS = int(os.environ.get("NVHCF_KILL_ROUNDS", 2))
WRITERS = 8


def test_kill_loses_no_acknowledged_event_and_doubles_none(serving, model_file):
    """Each writer retries the event that the kill left in doubt, so in the end every event counts exactly once."""
    rng, acknowledged = random.Random(0), [0] * WRITERS

    def event(writer, n):
        return {"user_id": 1000 * (n // 50 + 1) + writer, "item_id": n % 7 + 1, "event_id": f"{writer}-{n}"}

    def write(url, writer):
        with (
            httpx2.Client(base_url=url, headers={"X-API-Key": "key"}, timeout=120, verify=False) as http,
            suppress(httpx2.TransportError),
        ):
            for n in count(acknowledged[writer]):
                http.post("/events", json={"events": [event(writer, n)]}).raise_for_status()
                acknowledged[writer] += 1

    for _ in range(ROUNDS):
        with ThreadPoolExecutor(WRITERS) as pool, forked_server(model_file) as (process, url):
            goal = sum(acknowledged) + rng.randrange(10, 60)
            writers = [pool.submit(write, url, writer) for writer in range(WRITERS)]
            while sum(acknowledged) < goal and not any(writer.done() for writer in writers):
                time.sleep(rng.random() / 50)
            process.kill()
        assert [writer.exception() for writer in writers] == [None] * WRITERS
        assert sum(acknowledged) >= goal

    with serving(model_file) as client:
        client.tell(*(event(writer, n) for writer, n in enumerate(acknowledged)))
        sent = [event(writer, n) for writer, last in enumerate(acknowledged) for n in range(last + 1)]
        users = {event["user_id"] for event in sent}
        held = [event for user in users for event in client.ok("GET", f"/users/{user}/events?k=1000")["events"]]
    print(f"{sum(acknowledged):,} events were acknowledged in {ROUNDS} rounds.")
    assert Counter((e["user_id"], e["item_id"]) for e in held) == Counter(
        (e["user_id"], str(e["item_id"])) for e in sent
    )


def test_a_full_journal_refuses_writes_and_goes_on_serving(client):
    def limit_pages(pages):
        """SQLite's stand-in for a full disk: the file may not grow."""
        sqlalchemy.event.listen(
            engine, "checkout", lambda db, *_: db.execute(f"PRAGMA max_page_count = {pages}").fetchall()
        )

    engine = client.app.state.service.journal._engine
    limit_pages(1)
    events = [{"user_id": 900, "item_id": 1, "event_id": n} for n in range(500)]
    assert client.post("/events", json={"events": events}).status_code == 503
    assert (client.count(900), len(client.ids(user_id=5))) == (0, 10)
    assert "cannot be written" in client.ok("GET", "/health")["problems"][0]
    limit_pages(1_000_000)
    assert (client.tell(*events)["accepted"], client.count(900)) == (500, 500)
    assert not client.ok("GET", "/health")["problems"]


@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "killed"])
def test_a_save_that_breaks_off_leaves_the_file_whole(model_file, killed):
    """At the limit on file size a write fails or, with the signal's default action, the process dies on the spot."""
    before = model_file.read_bytes()
    script = f"""if True:
        import resource, signal, sys
        from nvhcf import NVHCF
        model = NVHCF.load(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) // 2},) * 2)
        model.save(sys.argv[1])
    """
    result = subprocess.run([sys.executable, "-c", script, model_file], capture_output=True, text=True)
    assert result.returncode < 0 if killed else "ModelFileError: Cannot write" in result.stderr
    assert model_file.read_bytes() == before
    assert len(list(model_file.parent.glob(".*.tmp"))) == killed
    NVHCF.load(model_file).save(model_file)
    assert list(model_file.parent.iterdir()) == [model_file]
