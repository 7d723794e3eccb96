"""Telling a URL from a path, and naming one without its secrets. The command line needs this before polars."""

import re
from urllib.parse import unquote

_URL = re.compile(
    r"(?is)(?P<scheme>[a-z][a-z0-9+]+://)(?P<login>[^#?]*@)?(?P<place>[^?#]*)(?P<options>\?[^#]*)?(?P<query>#.*)?"
)


def is_url(table: object) -> bool:
    return isinstance(table, str) and bool(_URL.fullmatch(table))


def without_secrets(text: str, url: str | None = None) -> str:
    """A URL without its login and options, which may hold a token. With `url`, any text without those of that URL."""
    match = _URL.fullmatch(url or text)
    if match is None:
        return text
    if url is None:
        return match["scheme"] + match["place"] + (match["query"] or "")
    password = (match["login"] or "").removesuffix("@").partition(":")[2]
    for secret in filter(None, (match["options"], password)):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text
