"""The commonest request, answered without FastAPI's routing and checks, which cost as much as the list itself."""

import re

from pydantic_core import to_json
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nvhcf.server.bodies import Question
from nvhcf.server.service import Service

_ROUTE = Route("/recommend/{user_id}", Response())  # what the metrics call it
# Nothing that these match can be refused. All the rest goes to the route, which gives the same answers.
_match_path = re.compile(r"/recommend/([\w.@-]{1,200})", re.ASCII).fullmatch
_match_query = re.compile(rb"(?:k=([1-9][0-9]{0,2}))?").fullmatch


class Shortcut:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("method") == "GET" and _match_path(scope["path"])
        if path and (query := _match_query(scope["query_string"])):
            scope["route"] = _ROUTE
            question = Question(user_id=path[1], k=int(query[1])) if query[1] else Question(user_id=path[1])
            body = to_json(await self._service.recommend(question))
            await Response(body, media_type="application/json")(scope, receive, send)
        else:
            await self._app(scope, receive, send)
