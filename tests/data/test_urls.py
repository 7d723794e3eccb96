"""Tables in a database or an object store. Every server here is the test's own, on the loopback address."""

import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest
from typer.testing import CliRunner

from nvhcf.cli import app
from nvhcf.data.dataset import read_dataset
from nvhcf.data.files.tables import read_table
from nvhcf.data.files.urls import without_secrets
from nvhcf.errors import InputError

LOG = pl.DataFrame({"user": ["a", "a", "b"], "sku": ["007", "7", "7"], "at": ["2024-01-01 12:30:00"] * 3})


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
        connection.execute("CREATE TABLE orders (user TEXT, sku TEXT, at TEXT)")
        connection.executemany("INSERT INTO orders VALUES (?, ?, ?)", LOG.rows())
    return f"sqlite:///{tmp_path}/shop.db"


@pytest.fixture
def server(tmp_path):
    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            path = tmp_path / self.path.partition("?")[0].lstrip("/")
            data = path.read_bytes() if path.exists() else b""
            first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            start = int(first) if first else max(len(data) - int(last), 0)
            body = data[start : int(last) + 1 if first and last else None]
            self.send_response(404 if not data else 206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("query", ["orders", "SELECT * FROM orders WHERE at LIKE '% 12:30%' AND sku != ':x//?@'"])
def test_a_table_or_a_query_of_a_database(database, query):
    assert read_table(f"{database}#{query}").equals(LOG)
    assert "2 users, 2 items, 3 events" in CliRunner().invoke(app, ["inspect", f"{database}#{query}"]).stdout


@pytest.mark.parametrize(
    ("ending", "message"), [("", "after a #"), ("#sales", "no such table: sales"), ("x#orders", "no such file")]
)
def test_a_mistaken_database_url_is_explained(database, tmp_path, ending, message):
    with pytest.raises(InputError, match=message):
        read_table(database + ending)
    assert [path.name for path in tmp_path.iterdir()] == ["shop.db"]


def test_a_folder_of_parquet_and_a_glob_of_text(tmp_path):
    LOG.write_parquet(tmp_path / "log", partition_by="user")
    (tmp_path / "log/_SUCCESS").write_text("done")
    assert read_table(f"{tmp_path.as_uri()}/log/").select(LOG.columns).equals(LOG)
    LOG.head(2).write_csv(tmp_path / "1.csv", separator=";", line_terminator="\r\n")
    LOG.tail(1).write_csv(tmp_path / "2.csv")
    assert read_table(f"{tmp_path.as_uri()}/*.csv").equals(LOG)


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_a_signed_url_is_read_and_its_token_is_never_shown(server, tmp_path, format_):
    getattr(LOG, f"write_{format_}")(tmp_path / f"log.{format_}")
    dataset = read_dataset(f"{server}/log.{format_}?token=hunter2")
    assert dataset.items.series.to_list() == ["007", "7"]
    with pytest.raises(InputError, match=f"gone.{format_}") as refusal:
        read_dataset(f"{server}/gone.{format_}?token=hunter2")
    assert "hunter2" not in f"{dataset.report} {refusal.value}"


def test_a_password_is_never_shown():
    assert without_secrets("postgresql://ann:p@ss/w@db/shop?password=x#orders") == "postgresql://db/shop#orders"
    with pytest.raises(InputError, match="nosuchbase") as refusal:
        read_table("nosuchbase://ann:hunter2@/shop#orders")
    assert "hunter2" not in str(refusal.value)
