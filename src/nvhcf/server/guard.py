"""Who may ask what, and how much. It all happens before a request reaches a route."""

from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nvhcf.errors import InputError
from nvhcf.server.bodies import MAX_BODY_BYTES

KEY_HEADER = "X-API-Key"
OPEN = "/", "/docs", "/openapi.json", "/health"  # none of them holds the shop's data
_QUESTIONS = "/recommend", "/explain"  # posted, but they change nothing


@dataclass(frozen=True)
class Keys:
    full: str | None = None
    read_only: str | None = None

    def check(self, host: str) -> None:
        if self.read_only and self.full in (None, self.read_only):
            raise InputError("NVHCF_READ_KEY needs a different NVHCF_API_KEY beside it, for writing.")
        if any(key and not (key.isascii() and key.isprintable() and key == key.strip()) for key in vars(self).values()):
            raise InputError("An API key must be printable ASCII without spaces at its ends, to fit in a header.")
        if not self.full and not is_loopback(host):
            raise InputError(f"Other machines could reach the address {host!r}. Set NVHCF_API_KEY to serve on it.")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"detail": [{"loc": [], "msg": error.detail}]}, error.status_code, error.headers)


class Guard:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                if self._keys.full:
                    self._check_key(scope["method"], scope["path"], headers)
                else:
                    _check_local(scope["path"], headers)
                if scope["method"] in ("POST", "PUT"):
                    receive = _replaying(await _json_body(headers, receive), receive)
            except HTTPException as error:
                await refusal(error)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_key(self, method: str, path: str, headers: Headers) -> None:
        """No page on another origin can send the header, because the server allows no preflight."""
        reads = method in ("GET", "HEAD")
        if reads and (path in OPEN or path.startswith("/static/")):
            return
        given = headers.get(KEY_HEADER, "").encode()
        is_full, is_read_only = (key and compare_digest(given, key.encode()) for key in vars(self._keys).values())
        if not (is_full or is_read_only):
            raise HTTPException(401, f"Send a valid key in the {KEY_HEADER} header.", {"WWW-Authenticate": "APIKey"})
        if not (is_full or reads or (method == "POST" and path in _QUESTIONS)):
            raise HTTPException(403, f"This {KEY_HEADER} is read-only.")


def _check_local(path: str, headers: Headers) -> None:
    """Without a key, being on this machine is the credential. The browser's pages from elsewhere must not borrow it."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):  # a foreign name can be made to resolve to this machine
        raise HTTPException(403, "The Host header must be localhost or a loopback address, or set NVHCF_API_KEY.")
    if "forwarded" in headers or "x-forwarded-for" in headers:  # a proxy lends its address to whoever reaches it
        raise HTTPException(403, "This request came through a proxy. Set NVHCF_API_KEY to serve behind one.")
    is_link = path in OPEN and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise HTTPException(403, "A page from another Origin may not use this server.")


async def _json_body(headers: Headers, receive: Receive) -> bytes:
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
    if body:
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send the body as JSON, with the header Content-Type: application/json.")
        try:
            from_json(body)  # unlike the parser behind the routes, it refuses broken Unicode and endless nesting
        except ValueError as error:
            raise HTTPException(400, f"The body is not JSON: {error}.") from error
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
