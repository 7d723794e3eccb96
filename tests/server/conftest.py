import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import polars as pl
import pytest
from fastapi.testclient import TestClient
from server.postgres import Postgres

from nvhcf import NVHCF
from nvhcf.cli.journals import journal_of
from nvhcf.data.shop import Shop, generate_shop
from nvhcf.server.app import create_app
from nvhcf.server.keys import Keys
from nvhcf.server.service import Service


@pytest.fixture(scope="session")
def tables():
    """A shop with views and purchases, and with awkward ids: integers for users and text for items."""
    events, users, items = generate_shop(users=300, items=120, events=4000)
    user_id = pl.col("user_id").replace({299: 0, 300: 2**63 - 1})
    item_id = pl.col("item_id").cast(pl.String).replace({"118": "007", "119": "NA", "120": "a/é"})
    event = pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    return Shop(
        events.with_columns(user_id, item_id, event=event), users.with_columns(user_id), items.with_columns(item_id)
    )


@pytest.fixture(scope="session")
def trained(tables, tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "shop.nvhcf"
    NVHCF(epochs=3, dim=16).fit(*tables).save(path)
    return path


@pytest.fixture
def model_file(trained, tmp_path):
    return shutil.copy(trained, tmp_path / "shop.nvhcf")


@pytest.fixture
def library(trained):
    return NVHCF.load(trained)


@pytest.fixture(scope="session")
def run(nvhcf):
    """Run a command, and return what it said."""
    return lambda *arguments, status=0: nvhcf(*arguments, status=status).stderr


@pytest.fixture(scope="session")
def train(run):
    return lambda source, out: run("train", source, "--out", out, "--epochs", 1, "--dim", 4)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def postgres_url(postgres):
    """Of an empty database."""
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def journal(request, model_file):
    """Where the journal of `model_file` is to be, of either kind."""
    return journal_of(model_file) if request.param == "sqlite" else request.getfixturevalue("postgres_url")


class Client(TestClient):
    def ok(self, method, url, body=None, **options):
        response = self.request(method, url, json=body, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def ids(self, **question):
        return [item["item_id"] for item in self.ok("POST", "/recommend", question)["items"]]

    def tell(self, *events):
        return self.ok("POST", "/events", {"events": events})

    def count(self, user):
        return len(self.ok("GET", f"/users/{user}/events?k=1000")["events"])

    def swap(self, change):
        """Change the model file, and wait until the server has tried it."""
        before, deadline = self._swaps(), time.monotonic() + 60
        change()
        while self._swaps() == before:
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def _swaps(self):
        return re.findall("nvhcf_model_swaps_total{.*", self.get("/metrics").text)


@pytest.fixture(scope="session")
def serving():
    """A server in this process, for a `with` block."""

    def client(path, *keys, index=False, journal=None, **options):
        """Without `keys`, the server has made one, and the client sends it."""
        app = create_app(
            Service(path, journal_of(path, journal), index=index), Keys(*keys or ["made"], is_made=not keys), **options
        )
        return Client(app, base_url="http://localhost:8000", headers={} if keys else {"X-API-Key": "made"})

    return client


@pytest.fixture
def client(serving, model_file):
    with serving(model_file) as client:
        yield client


@pytest.fixture(scope="session")
def server_process():
    """`nvhcf serve` in a process of its own, with its URL, for a `with` block."""

    @contextmanager
    def start(path, *options, **environment):
        command = [sys.executable, "-m", "nvhcf", "serve", str(path), "--port", "0", *map(str, options)]
        environment = os.environ | {"NVHCF_API_KEY": "", "NVHCF_READ_KEY": ""} | environment
        with ExitStack() as stack:
            log = stack.enter_context(path.with_name("server.log").open("w+", encoding="utf-8"))
            process = stack.enter_context(subprocess.Popen(command, stderr=log, env=environment))
            stack.callback(process.kill)
            while not (url := re.search(r"http://\S+", said := path.with_name("server.log").read_text("utf-8"))):
                assert process.poll() is None, said
                time.sleep(0.02)
            yield process, url[0]

    return start
