"""`nvhcf serve` without the seconds of its imports and its rehearsal, for a test that starts it again and again."""

import multiprocessing
import os
import socket
from contextlib import contextmanager
from unittest import mock

from server.proxy import free_port
from server.waiting import wait_for

_IMPORTS = ["nvhcf.cli", "nvhcf.server.app", "nvhcf.server.listening", "sqlalchemy.dialects.sqlite", __name__]


@contextmanager
def forked_server(model_file):
    """Yields the process and its URL. Its key is "key"."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    port = free_port()
    process = context.Process(target=_serve, args=(str(model_file), port))
    process.start()
    try:
        wait_for(lambda: _listens(port) or not process.is_alive())
        yield process, f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.join()


def _serve(model_file, port):
    from nvhcf.cli import app

    os.environ["NVHCF_API_KEY"] = "key"
    with mock.patch("nvhcf.server.served.rehearse"):
        app(["serve", model_file, "--port", str(port)])


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
