"""Who may ask what, and how much. It all happens before a request reaches a route."""

import re
from hmac import compare_digest
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nvhcf.server.bodies import MAX_BODY_BYTES
from nvhcf.server.keys import Keys, is_loopback

KEY_HEADER = "X-API-Key"
PARSED_BODY = "nvhcf.body"  # in the scope

_ITEM_LISTS = r"/recommend(/.*)?|/placements/.+|/trending|/rerank|/items/.+/(similar|together)"
_is_item_list = re.compile(_ITEM_LISTS, re.DOTALL).fullmatch
_is_question = re.compile(rf"{_ITEM_LISTS}|/items/.+/audience|/explain|/explorer/.*", re.DOTALL).fullmatch
is_public = re.compile(r"/|/docs|/openapi\.json|/health|/ready|/static/.*").fullmatch


def changes_nothing(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or (method == "POST" and bool(_is_question(path)))


def is_open_to_loopback(method: str, path: str) -> bool:
    """What a shop's back end needs. None of it reads a user's row or events, or removes anything."""
    return (method in ("GET", "POST") and bool(_is_item_list(path))) or (method, path) == ("POST", "/events")


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"detail": [{"loc": [], "msg": error.detail}]}, error.status_code, error.headers)


class Guard:
    """It tells the routes whether the key is the full one, as `request.state.may_write`."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                self._admit(scope, headers)
                if scope["method"] in ("POST", "PUT", "DELETE"):
                    body = await _read_body(headers, receive)
                    receive = _replaying(body, receive)
                    if body:
                        scope[PARSED_BODY] = _parse(body, headers)
            except HTTPException as error:
                await refusal(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _admit(self, scope: Scope, headers: Headers) -> None:
        """No page on another origin can send a key, because the server allows no preflight."""
        method, path = scope["method"], scope["path"]
        given = _given_key(headers)
        may_write = _matches(given, self._keys.full)
        scope.setdefault("state", {})["may_write"] = may_write
        if may_write or _matches(given, self._keys.read_only):
            if not (may_write or changes_nothing(method, path)):
                raise HTTPException(403, "This key is read-only.")
        elif self._keys.is_made and is_open_to_loopback(method, path):
            _check_local(headers)
        elif not (method in ("GET", "HEAD") and is_public(path)):
            where = " It is in the file beside the model whose name ends in .key." if self._keys.is_made else ""
            message = f"Send a valid key, as `Authorization: Bearer KEY` or `{KEY_HEADER}: KEY`.{where}"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _given_key(headers: Headers) -> str:
    if key := headers.get(KEY_HEADER):
        return key
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def _matches(given: str, key: str | None) -> bool:
    return bool(key and compare_digest(given.encode(), key.encode()))


def _check_local(headers: Headers) -> None:
    """Without a key, being on this machine is the credential. The browser's pages from elsewhere must not borrow it."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):  # a foreign name can be made to resolve to this machine
        raise HTTPException(403, "The Host header must be localhost or a loopback address, or send the key.")
    if "forwarded" in headers or "x-forwarded-for" in headers:  # a proxy lends its address to whoever reaches it
        raise HTTPException(403, "This request came through a proxy, so it needs the key.")
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "A page from another Origin may not use this server.")


async def _read_body(headers: Headers, receive: Receive) -> bytes:
    too_large = HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB. Send it in parts.")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "The body is cut off.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _parse(body: bytes, headers: Headers) -> Any:
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the body as JSON, with the header Content-Type: application/json.")
    try:
        return from_json(body)  # unlike the parser behind the routes, it refuses broken Unicode and endless nesting
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from error


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
