"""What uvicorn leaves undone for a connection: declining upgrades, time and size limits, and clients that hang up."""

import asyncio
import time
from typing import Any, cast

import httptools
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from nvhcf.server.guard import changes_nothing, refusal

MAX_URL_BYTES = 60_000  # httptools keeps a URL's offsets in 16 bits, and older releases cut a longer one silently
MAX_HEAD_BYTES = 2**17
STALL_SECONDS = 30.0
ABANDONED = "nvhcf.abandoned"  # in the scope of a request whose client has hung up
_WAITING_TASK = "nvhcf.waiting_task"


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._last_progress = time.monotonic()
        self._stall_check = self.loop.call_later(STALL_SECONDS, self._close_if_stalled)
        self._is_in_head = False
        self._head_bytes = 0

    def connection_lost(self, exc: Exception | None) -> None:
        self._stall_check.cancel()
        if self.cycle and not self.cycle.response_complete:
            scope = cast(dict[str, Any], self.cycle.scope)
            if task := scope.get(_WAITING_TASK):
                scope[ABANDONED] = True
                task.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            while data:
                data = self._parse(data)
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refuse(cause if isinstance(cause, HTTPException) else HTTPException(400, "This is not valid HTTP."))
        except HTTPException as error:
            self._refuse(error)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._last_progress = time.monotonic()
        self._is_in_head = True
        self._head_bytes = 0

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        if len(self.url) > MAX_URL_BYTES:
            raise HTTPException(414, f"The URL is over the limit of {MAX_URL_BYTES:,} bytes. Send ids in the body.")

    def on_headers_complete(self) -> None:
        self._is_in_head = False
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._last_progress = time.monotonic()
        super().on_response_complete()

    def _parse(self, data: bytes) -> bytes:
        """Returns what is left to parse."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # Java's client and `curl --http2` offer h2c, and the parser then skips the body. So it starts again,
            # on the same request without the offer.
            head = self._head_without_upgrade()
            self.parser = httptools.HttpRequestParser(self)
            return head + data[upgrade.args[0] :]
        if self._is_in_head:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                raise HTTPException(431, f"The headers are over the limit of {MAX_HEAD_BYTES >> 10} KiB.")
        return b""

    def _head_without_upgrade(self) -> bytes:
        method = self.parser.get_method()
        if method == b"CONNECT":
            raise HTTPException(405, "This server is not a proxy.")
        start = b"%s %s HTTP/%s" % (method, self.url, self.parser.get_http_version().encode())
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([start, *headers, b"", b""])

    def _refuse(self, error: HTTPException) -> None:
        response = refusal(error)
        headers = [b"%s: %s\r\n" % header for header in [*response.raw_headers, (b"connection", b"close")]]
        self.transport.writelines([STATUS_LINE[error.status_code], *headers, b"\r\n", response.body])
        self.transport.close()

    def _close_if_stalled(self) -> None:
        """A client has `STALL_SECONDS` to send a whole request, and as long to read the answer."""
        cycle = self.cycle
        is_our_turn = cycle and not (cycle.more_body or cycle.response_complete or self.flow.write_paused)
        left = STALL_SECONDS if is_our_turn else self._last_progress + STALL_SECONDS - time.monotonic()
        if left > 0:
            self._stall_check = self.loop.call_later(left, self._close_if_stalled)
        else:
            self.transport.abort()


class DropAbandoned:
    """Lets `Connection` cancel a question that nobody waits for any more. A write is always carried through."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and changes_nothing(scope["method"], scope["path"]):
            scope[_WAITING_TASK] = asyncio.current_task()
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            if ABANDONED not in scope:
                raise
        finally:
            scope.pop(_WAITING_TASK, None)
