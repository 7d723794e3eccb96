"""One browser and two servers for all the explorer's tests: the generated shop's, and an awkward catalogue's."""

import shutil
import socket
import time
from threading import Thread

import httpx2
import numpy as np
import polars as pl
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from nvhcf import NVHCF
from nvhcf.cli.journals import journal_of
from nvhcf.server.app import create_app
from nvhcf.server.keys import Keys
from nvhcf.server.service import Service

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PLACEMENTS = """
always = { where = { price = { ge = 0 } } }

[placements]
home = { kind = "for_you", k = 4, control = { share = 0.5, kind = "trending" } }
product = { kind = "similar", k = 3, max_per = { studio = 1 } }
cart = { kind = "basket", k = 3 }
category = { kind = "rerank" }
"""


class Site:
    """A server in a thread, which can go away and come back on the same port."""

    def __init__(self, model_file, placements_file=None):
        self.model_file = model_file
        self.placements_file = placements_file
        self.port = 0
        self.start()
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        service = Service(self.model_file, journal_of(self.model_file))
        # The server is also its own picture host, under another name, which makes that another origin.
        app = create_app(service, Keys("full", "read"), [f"http://localhost:{self.port}"], self.placements_file)
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._thread = Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive()
            time.sleep(0.01)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def ask(self, method, path, body=None, status=200, key="full", **params):
        response = httpx2.request(
            method, self.url + path, json=body, params=params, headers={"X-API-Key": key}, timeout=None, verify=False
        )
        assert response.status_code == status, response.text
        return response.json()

    def rows(self, *ids):
        return self.ask("GET", "/items", id=list(ids))["items"]

    def names(self, path="/recommend", **question):
        """Of the list that the page should show."""
        listed = self.ask("POST", path, {"k": 12} | question if path == "/recommend" else question)["items"]
        return [row.get("name") or row["title"] for row in self.rows(*(item["item_id"] for item in listed))]


@pytest.fixture(scope="package")
def shop(trained, tmp_path_factory):
    site = Site(shutil.copy(trained, tmp_path_factory.mktemp("shop") / "shop.nvhcf"))
    # After an install these compile loops, which on a busy machine takes longer than the page waits.
    question = {"user_id": 1, "history": ["4"], "features": {"segment": "Art"}, "where": {"genre": "Art"}}
    site.ask("POST", "/recommend", question | {"details": True})
    site.ask("POST", "/explorer/trial", {"values": {"genre": "Art"}, "question": question})
    yield site
    site.stop()


@pytest.fixture(scope="package")
def films_file(tmp_path_factory):
    """Long titles, many tags, 60 studios, ratings, ids beyond 2^53, and no user table."""
    random = np.random.default_rng(0)
    decoys = [f"{word} {n} (1990)" for word in ("Superman", "Father", "Bigfoot", "Up in the Air") for n in range(8)]
    wanted = ["Up (2009)", "Her (2013)", "Big (1988)", "Léon: The Professional (1994)", "Thing, The (1982)"]
    long = [f"The Englishman Who Went Over Hill {n} But Came Down a Mountain, or {'Unbroken' * 6}" for n in range(83)]
    titles = [*decoys, *wanted, *long]
    ids = 2**62 + np.arange(len(titles))
    genres = ["Horror", "Thriller", "Comedy", "Drama", *(f"Genre {n}" for n in range(30))]
    films = pl.DataFrame(
        {
            "item_id": ids,
            "title": titles,
            "genres": ["|".join(random.choice(genres, 9, replace=False)) for _ in titles],
            "studio": [f"Studio {n // 2:02}" for n in range(len(titles))],
            "country": random.choice(["DE", "FR"], len(titles)),
            "colour": random.choice(["mono", "full"], len(titles)),
            "rating_board": random.choice(["U", "PG"], len(titles)),
            "subtitled": random.choice([True, False], len(titles)),
            "plot": [f"A long tale of {n % 7} {['ghosts', 'spies'][n % 2]} who meet in year {n}." for n in range(120)],
            "price": random.integers(100, 3000, len(titles)) / 100,
            "poster": [f"https://elsewhere.invalid/{n}.jpg" for n in range(len(titles))],
        }
    )
    rows = [(user, film) for user in range(60) for film in random.choice(ids, 45 if user == 7 else 15, replace=False)]
    ratings = pl.DataFrame(rows, ["user_id", "item_id"], orient="row").with_columns(
        rating=pl.when(pl.int_range(pl.len()) % 3 == 0).then(0.5).otherwise(5.0),
        timestamp=1_700_000_000 + 86_400 * pl.int_range(pl.len()),
    )
    path = tmp_path_factory.mktemp("films") / "films.nvhcf"
    NVHCF(epochs=1, dim=8, item_types={"studio": "category"}).fit(ratings, item_features=films).save(path)
    return path


@pytest.fixture(scope="package")
def films(films_file):
    placements = films_file.with_name("placements.toml")
    placements.write_text(PLACEMENTS)
    site = Site(films_file, placements)
    yield site
    site.stop()


@pytest.fixture(scope="package")
def tab():
    """One for all the tests, because a new one costs a process."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()


@pytest.fixture
def visit(tab):
    """Opens a view. Whatever the test then does, no script may fail and nothing may come from elsewhere."""
    faults = []

    def note_error(error):
        faults.append(error)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "http://localhost:", "data:")):
            faults.append(request.url)

    def open_view(site, view="", key="full", width=1366):
        tab.set_viewport_size({"width": width, "height": 768})
        tab.goto(f"{getattr(site, 'url', site)}/#{view}" + (f"&key={key}" if key else ""))
        return tab

    tab.on("pageerror", note_error)
    tab.on("request", note_request)
    yield open_view
    tab.evaluate("sessionStorage.clear()")
    tab.goto("about:blank")
    tab.unroute_all()
    tab.remove_listener("pageerror", note_error)
    tab.remove_listener("request", note_request)
    assert faults == []
