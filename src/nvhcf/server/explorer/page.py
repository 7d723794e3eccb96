"""The page's files, and what a browser may load beside them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from nvhcf.errors import InputError

_FILES = Path(__file__).parents[1] / "static"
_ORIGIN = re.compile(r"(https?)://([a-z0-9.-]+)(?::([0-9]+))?/?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_REVALIDATE = {"Cache-Control": "no-cache"}  # or a browser would mix the files of two releases


class PageFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_FILES)

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_REVALIDATE)
        return response


def page_response(picture_origins: Sequence[str]) -> FileResponse:
    pictures = " ".join(["'self'", "data:", *picture_origins])
    policy = f"default-src 'self'; img-src {pictures}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    return FileResponse(_FILES / "index.html", headers={"Content-Security-Policy": policy, **_REVALIDATE})


def read_origin(typed: str) -> str:
    """An origin as a browser spells it. Nothing else may get into the page's policy."""
    match = _ORIGIN.fullmatch(typed.strip().lower())
    if not match:
        raise InputError(f"--pictures takes a scheme and a host, such as https://cdn.example.com, not {typed!r:.100}.")
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" if port in (None, _DEFAULT_PORTS[scheme]) else f"{scheme}://{host}:{port}"
