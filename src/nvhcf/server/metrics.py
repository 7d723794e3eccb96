"""What Prometheus can read, and the log of requests."""

import logging
import time
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nvhcf.server.connections import ABANDONED

request_log = logging.getLogger("nvhcf.requests")
request_log.setLevel(logging.WARNING)  # off until it is asked for

Result = Literal["lists", "empty_lists", "clicks", "purchases"]

_RESULTS: dict[Result, str] = {
    "lists": "Lists that a placement gave.",
    "empty_lists": "Those of them that had no item.",
    "clicks": "Clicks that were credited to them.",
    "purchases": "Purchases that were credited to them.",
}
_CLIENT_HUNG_UP = 499  # nginx's status for it
_SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5
_METHODS = "GET", "POST", "PUT", "DELETE"


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Histogram(
            "nvhcf_request_seconds", "Time to answer.", ["method", "route", "status"], buckets=_SECONDS, registry=own
        )
        self.batches = Histogram(
            "nvhcf_batch_requests", "Requests for lists served together.", buckets=[1, 4, 16, 64], registry=own
        )
        self.lists = Counter("nvhcf_lists", "Lists, by what was known of the user.", ["source"], registry=own)
        self.events = Counter("nvhcf_events", "Posted events.", ["outcome"], registry=own)
        self.swaps = Counter("nvhcf_model_swaps", "Changes of the model file.", ["outcome"], registry=own)
        self.members = Gauge("nvhcf_members", "Users and items in the live model.", ["side"], registry=own)
        self.reloads = Counter("nvhcf_placement_reloads", "Changes of the placements file.", ["outcome"], registry=own)
        self.problems = Gauge("nvhcf_problems", "How many problems /health reports.", registry=own)
        self.model_age = Gauge("nvhcf_model_age_seconds", "Since the model file was written.", registry=own)
        self.unrecorded = Counter("nvhcf_unrecorded", "Lists and events dropped from the results.", registry=own)
        self._results = {
            name: Counter(f"nvhcf_placement_{name}", text, ["placement", "model", "group"], registry=own)
            for name, text in _RESULTS.items()
        }

    def count_result(self, name: Result, placement: str, model: str, control: bool | None) -> None:
        self._results[name].labels(placement, model, "control" if control else "main").inc()


class Timing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._requests = metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        status = 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            if scope["type"] == "http":
                self._note(scope, _CLIENT_HUNG_UP if ABANDONED in scope else status, time.perf_counter() - started)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        """It names the route and not the path, for an id in a label or a log could never be erased."""
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path_format", "other")
        self._requests.labels(method, route, status).observe(seconds)
        request_log.info("method=%s route=%s status=%d ms=%.1f", method, route, status, 1000 * seconds)
