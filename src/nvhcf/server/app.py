"""The application: routes, the explorer page, and one shape for every refusal."""

import logging
import mimetypes
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from nvhcf.errors import InputError
from nvhcf.journal.location import JournalError
from nvhcf.server.bodies import PlacementQuestion
from nvhcf.server.connections import DropAbandoned
from nvhcf.server.explorer.page import PageFiles
from nvhcf.server.guard import Guard, refusal
from nvhcf.server.keys import Keys
from nvhcf.server.metrics import Timing
from nvhcf.server.reference import complete
from nvhcf.server.responses import Refusal
from nvhcf.server.results.recorder import ResultsSettings
from nvhcf.server.routes.explorer import explorer_router
from nvhcf.server.routes.lists import add_lists
from nvhcf.server.routes.lookups import add_lookups
from nvhcf.server.routes.operations import add_operations
from nvhcf.server.routes.placements import add_placements
from nvhcf.server.routes.writes import add_writes
from nvhcf.server.service import Service
from nvhcf.server.shortcut import Shortcut
from nvhcf.server.site import Site

log = logging.getLogger(__name__)

_MOST_COMPLAINTS = 20
_FIELDS = {*PlacementQuestion.model_fields, "events", "users", "items"}


def create_app(
    service: Service,
    keys: Keys,
    picture_origins: Sequence[str] = (),
    placements_file: Path | None = None,
    results: ResultsSettings | None = None,
) -> FastAPI:
    site = Site(service, placements_file, results or ResultsSettings())
    app = FastAPIOffline(
        title="nvhcf",
        version=version("nvhcf"),
        summary="Recommendations that follow every event, user and item as it arrives.",
        redoc_url=None,
        static_url="/static/docs",
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        responses={422: {"model": Refusal, "description": "The request is refused, and nothing has changed."}},
        lifespan=lambda _: site.running(),
    )
    app.state.service = service
    app.state.is_stopping = lambda: False
    for add_routes in (add_lists, add_placements, add_writes, add_operations):
        add_routes(app, site)
    add_lookups(app, service)
    # Windows takes these from its registry, where .js may be text/plain, and browsers then refuse to run it.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/static", PageFiles())
    app.include_router(explorer_router(site, picture_origins))

    for kind in (RequestValidationError, InputError, JournalError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Shortcut, site)
    app.add_middleware(DropAbandoned)
    app.add_middleware(Guard, keys)
    app.add_middleware(Timing, service.metrics)
    generate = app.openapi
    app.openapi = lambda: complete(generate(), site)  # type: ignore[method-assign]
    return app


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return refusal(error)
    if isinstance(error, JournalError):
        log.error(error)
        return refusal(HTTPException(503, "The journal cannot be written, so this is not acknowledged. Try again."))
    complaints: list[dict[str, Any]]
    if isinstance(error, RequestValidationError):  # without the input, which may be huge or not even JSON
        complaints = [{"loc": found["loc"], "msg": found["msg"]} for found in error.errors()[:_MOST_COMPLAINTS]]
    else:
        field, _, message = str(error).partition(": ")
        is_named = field in _FIELDS
        complaints = [{"loc": ["body", field] if is_named else [], "msg": message if is_named else str(error)}]
    return JSONResponse({"detail": complaints}, 422)
