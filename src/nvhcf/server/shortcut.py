"""The commonest requests, answered without FastAPI's routing and checks, which cost as much as the list itself."""

import re
from collections.abc import Awaitable
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nvhcf.data.ids import id_key
from nvhcf.errors import InputError
from nvhcf.server.bodies import PlacementQuestion, Question, Shopper, options_of
from nvhcf.server.guard import PARSED_BODY
from nvhcf.server.responses import ItemList
from nvhcf.server.site import Site

# What the metrics call them.
_FOR_USER = Route("/recommend/{user_id}", Response())
_RECOMMEND = Route("/recommend", Response())
_PLACEMENT = Route("/placements/{name}", Response())

_ID = r"[\w.@-]{1,200}"
_K = r"[1-9][0-9]{0,2}"
_match_user = re.compile(rf"/recommend/({_ID})", re.ASCII).fullmatch
_match_length = re.compile(rf"(?:k=({_K}))?").fullmatch
_match_placement = re.compile(r"/placements/([\w-]+)").fullmatch
_match_spot = re.compile(rf"(?:(?:user_id=({_ID})|item_id=({_ID})|k=({_K}))(?:&|$))*", re.ASCII).fullmatch


class Shortcut:
    """All that it does not match, and all that is refused, goes to the routes, which give the same answers."""

    def __init__(self, app: ASGIApp, site: Site) -> None:
        self._app = app
        self._site = site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        try:
            if answer := self._get(scope) if scope.get("method") == "GET" else self._post(scope):
                respond = Response(to_json(await answer), media_type="application/json")
        except (InputError, HTTPException, ValidationError):
            scope.pop("route", None)
        await respond(scope, receive, send)

    def _get(self, scope: Scope) -> Awaitable[ItemList] | None:
        path, query = scope["path"], scope["query_string"].decode("latin-1")
        if (user := _match_user(path)) and (length := _match_length(query)):
            scope["route"] = _FOR_USER
            return self._site.list_of("for_you", _length(length[1]), Shopper(user_id=user[1]))
        if (name := _match_placement(path)) and (spot := _match_spot(query)):
            scope["route"] = _PLACEMENT
            user_id, item_id, k = spot.groups()
            return self._site.placement(name[1], _length(k), Shopper(user_id=user_id), item_id and id_key(item_id))
        return None

    def _post(self, scope: Scope) -> Awaitable[ItemList] | None:
        if scope.get("method") != "POST" or PARSED_BODY not in scope:
            return None
        if scope["path"] == "/recommend":
            scope["route"] = _RECOMMEND
            question = Question.model_validate(scope[PARSED_BODY])
            return self._site.list_of("for_you", options_of(question), question)
        if name := _match_placement(scope["path"]):
            scope["route"] = _PLACEMENT
            asked = PlacementQuestion.model_validate(scope[PARSED_BODY])
            return self._site.placement(name[1], options_of(asked), asked, asked.item_id, asked.preview)
        return None


def _length(k: str | None) -> dict[str, Any]:
    return {"k": int(k)} if k else {}
