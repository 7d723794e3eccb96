import io
import threading
import zipfile
from dataclasses import replace
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
from typer.testing import CliRunner

from nvhcf.cli import app
from nvhcf.data import datasets
from nvhcf.data.datasets import SOURCES, load_dataset
from nvhcf.errors import DataWarning, InputError, NVHCFError

# Invented rows in ML-1M's layout.
FILES = {
    "ratings.dat": "1::10::5::978307200\n1::20::2::978307260\n2::10::4::978307320\n",
    "users.dat": "1::F::25::3::01234\n2::M::35::12::98765\n",
    "movies.dat": "10::Café at the End of the Pier, The (1994)::Comedy|Drama\n20::Night Ferry (2000)::Thriller\n",
    "README": "The publisher's terms.\n",
}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(f"ml-1m/{name}", text.encode("latin-1"))
    return content.getvalue()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def publisher(monkeypatch, tmp_path):
    """A loopback server in the place of every publisher, serving a three-rating ML-1M."""
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.content = 0, 200, zipped(FILES)
        for name, source in SOURCES.items():
            monkeypatch.setitem(SOURCES, name, replace(source, url=f"http://127.0.0.1:{server.server_port}/{name}.zip"))
        files = {name: file._replace(rows=FILES[name].count("\n")) for name, file in SOURCES["ml-1m"].files.items()}
        monkeypatch.setitem(SOURCES, "ml-1m", replace(SOURCES["ml-1m"], files=files))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.shutdown()


def test_a_download_gives_tidy_tables():
    interactions, users, items = load_dataset("ml-1m")
    assert interactions.columns == ["user_id", "item_id", "rating", "timestamp"]
    assert interactions.row(0) == (1, 10, 5.0, datetime(2001, 1, 1))
    assert users.row(0) == (1, "F", 25, "code 3", "01234")
    assert items.row(0) == (10, "Café at the End of the Pier, The (1994)", 1994, ["Comedy", "Drama"])


def test_the_second_call_reads_the_cache(publisher, tmp_path):
    assert load_dataset("ml-1m").events.equals(load_dataset("ml-1m").events)
    assert publisher.requests == 1
    assert {path.name for path in (tmp_path / "nvhcf/ml-1m").iterdir()} == set(FILES)


def test_a_folder_needs_no_download(publisher, tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped(FILES))).extractall(tmp_path)
    assert len(load_dataset("ml-1m", tmp_path / "ml-1m").events) == 3
    with pytest.raises(InputError, match=r"has no ratings\.dat"):
        load_dataset("ml-1m", tmp_path)
    assert publisher.requests == 0


@pytest.mark.parametrize(
    ("status", "content", "cause"),
    [
        (404, b"", "404"),
        (200, b"<html>Sign in to the guest network</html>", "not a zip file"),
        (200, zipped(FILES)[:-40], "not a zip file"),
        (200, zipped({"README": "moved"}), "has no ratings.dat"),
        (200, zipped(FILES | {"ratings.dat": FILES["ratings.dat"] * 2}), "6 rows where its publisher states 3"),
        (200, zipped(FILES | {"ratings.dat": FILES["ratings.dat"].replace("::5::", "::x::")}), "not laid out"),
    ],
    ids=["missing", "web page", "cut off", "other files", "other rows", "other values"],
)
def test_a_bad_download_is_named_and_leaves_no_trace(publisher, tmp_path, status, content, cause):
    publisher.status, publisher.content = status, content
    with pytest.raises(NVHCFError, match=cause):
        load_dataset("ml-1m")
    assert not list((tmp_path / "nvhcf").iterdir())
    publisher.status, publisher.content = 200, zipped(FILES)
    assert len(load_dataset("ml-1m").events) == 3


@pytest.mark.parametrize("limit", ["MAX_DOWNLOAD_BYTES", "MAX_UNPACKED_BYTES"])
def test_size_limits(monkeypatch, limit):
    monkeypatch.setattr(datasets, limit, 100)
    with pytest.raises(NVHCFError, match="limit of 100 bytes"):
        load_dataset("ml-1m")


def test_members_land_only_in_the_data_sets_folder(publisher, tmp_path):
    publisher.content = zipped(FILES | {"../../../README": "stray", "../../../extra.txt": "stray"})
    load_dataset("ml-1m", cache=tmp_path / "a/b")
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "a/b/ml-1m"}


def test_another_release_of_a_changing_data_set_is_a_warning(publisher, monkeypatch):
    monkeypatch.setitem(SOURCES, "ml-1m", replace(SOURCES["ml-1m"], may_change=True))
    publisher.content = zipped(FILES | {"ratings.dat": FILES["ratings.dat"] * 2})
    with pytest.warns(DataWarning, match="another release"):
        assert len(load_dataset("ml-1m").events) == 6


def test_the_command_lists_the_data_sets_without_downloading(publisher):
    result = CliRunner().invoke(app, ["datasets"])
    assert all(name in result.stdout for name in SOURCES)
    assert publisher.requests == 0


def test_the_command_shows_the_terms_and_writes_tables(tmp_path):
    result = CliRunner().invoke(app, ["datasets", "ml-1m", "--out", str(tmp_path / "tidy")])
    assert result.exit_code == 0
    assert "Do not redistribute" in " ".join(result.stderr.split())
    for name, table in zip(("interactions", "users", "items"), load_dataset("ml-1m"), strict=True):
        assert pl.read_parquet(tmp_path / f"tidy/{name}.parquet").equals(table)


def test_the_command_leaves_a_folder_with_other_tables_alone(tmp_path):
    (tmp_path / "users.parquet").write_text("mine")
    result = CliRunner().invoke(app, ["datasets", "ml-1m", "--out", str(tmp_path)])
    assert result.exit_code == 2
    assert "users.parquet" in result.stderr
    assert (tmp_path / "users.parquet").read_text() == "mine"


def test_an_unknown_name_lists_the_known_ones():
    result = CliRunner().invoke(app, ["datasets", "ml-1b"])
    assert result.exit_code == 2
    assert "ml-100k, ml-1m" in result.stderr


@pytest.mark.parametrize(
    ("name", "rows", "first_item"),
    [
        ("ml-100k", (100_000, 943, 1682), {"year": 1995, "genres": ["Animation", "Children's", "Comedy"]}),
        ("ml-latest-small", (100_836, None, 9742), {"year": 1995, "tags": ["fun", "pixar"]}),
        ("lastfm-2k", (92_834, 1892, 17_632), {"item_id": 1}),
    ],
)
def test_published_files_have_their_published_counts(published, name, rows, first_item):
    tables = load_dataset(name, published(name))
    assert tuple(None if table is None else len(table) for table in tables) == rows
    assert first_item.items() <= tables.items.row(0, named=True).items()
    assert set(tables.events["item_id"]) <= set(tables.items["item_id"])
