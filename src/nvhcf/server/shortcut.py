"""The commonest requests, answered without FastAPI's routing and checks, which cost as much as the list itself."""

import re
from collections.abc import Awaitable

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nvhcf.errors import InputError
from nvhcf.server.bodies import ItemList, Person
from nvhcf.server.site import Site

# What the metrics call them.
_RECOMMEND = Route("/recommend/{user_id}", Response())
_PLACEMENT = Route("/placements/{name}", Response())

_ID = r"[\w.@-]{1,200}"
_K = r"k=(?P<k>[1-9][0-9]{0,2})"
_match_recommend = re.compile(rf"/recommend/(?P<user>{_ID})\?(?:{_K})?", re.ASCII).fullmatch
_match_placement = re.compile(rf"/placements/(?P<name>[\w-]+)\?user_id=(?P<user>{_ID})(?:&{_K})?", re.ASCII).fullmatch


class Shortcut:
    """All that it does not match, and all that is refused, goes to the routes, which give the same answers."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        if scope.get("method") == "GET" and (answer := self._ask(scope)):
            try:
                respond = Response(to_json(await answer), media_type="application/json")
            except (InputError, HTTPException):
                del scope["route"]
        await respond(scope, receive, send)

    def _ask(self, scope: Scope) -> Awaitable[ItemList] | None:
        url = f"{scope['path']}?{scope['query_string'].decode('latin-1')}"
        if not (match := _match_recommend(url) or _match_placement(url)):
            return None
        options = {"k": int(match["k"])} if match["k"] else {}
        person = Person(user_id=match["user"])
        if "name" in match.re.groupindex:
            scope["route"] = _PLACEMENT
            return self._site.placement(match["name"], options, person)
        scope["route"] = _RECOMMEND
        return self._site.list_of("for_you", options, person)
