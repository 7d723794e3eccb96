"""The timing table lacks nothing. Running it is left to benchmarks/timings.py."""

from importlib import import_module
from inspect import isfunction
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.main import get_command

import nvhcf
from nvhcf import NVHCF, evaluation
from nvhcf.cli import app
from nvhcf.server.app import create_app
from nvhcf.server.keys import Keys
from nvhcf.server.routes.explorer import explorer_router
from nvhcf.server.service import Service


@pytest.fixture
def timed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    table = import_module("timed_rows")
    rows = table.CALLS + table.COMMANDS + table.ROUTES + table.ALONE
    return {name for row in rows for name in row.subject.split(", ")} | {*table.ELSEWHERE, *table.NOT_TIMED}


def test_every_public_call_has_a_row(timed):
    functions = {name for home in (nvhcf, evaluation) for name in home.__all__ if isfunction(getattr(home, name))}
    assert (functions | {name for name in dir(NVHCF) if not name.startswith("_")}) - timed == set()


def test_every_command_has_a_row(timed):
    assert {f"nvhcf {name}" for name in get_command(app).commands} - timed == set()


def test_every_route_has_a_row(timed, default, tmp_path):
    default.save(tmp_path / "model")
    service = Service(tmp_path / "model", tmp_path / "journal")
    service.journal.close()
    routes = [route for route in create_app(service, Keys()).routes if hasattr(route, "methods")]
    routes += explorer_router(SimpleNamespace(service=service), ()).routes
    served = {f"{method} {route.path_format}" for route in routes for method in route.methods - {"HEAD"}}
    assert served - timed == {"GET /docs/oauth2-redirect"}  # FastAPI's own, for logins that we do not have
