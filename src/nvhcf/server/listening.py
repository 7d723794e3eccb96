"""The socket, and uvicorn on it."""

import gc
import socket

import uvicorn
from fastapi import FastAPI

from nvhcf.errors import InputError
from nvhcf.server.connections import Connection

_LAST_REQUESTS_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    # Where there is no uvloop, asyncio would not do this for a socket of ours, and answers would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def address_of(listener: socket.socket, host: str) -> str:
    name = f"[{host}]" if ":" in host else host
    return f"http://{name}:{listener.getsockname()[1]}"


def run(app: FastAPI, listener: socket.socket, drain_seconds: int = 0) -> None:
    """Serve until a signal comes, then for `drain_seconds` more, and then finish the requests that have begun."""
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        timeout_lame_duck=drain_seconds,
        timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
    )
    server = uvicorn.Server(config)
    app.state.is_stopping = lambda: server.should_exit
    gc.collect()
    gc.freeze()  # or each full collection would walk every imported object, and hold up requests meanwhile
    server.run([listener])
