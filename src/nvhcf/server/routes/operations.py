"""Routes for operators and their monitoring."""

import time

from fastapi import FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from nvhcf.server.responses import Health
from nvhcf.server.site import Site


def add_operations(app: FastAPI, site: Site) -> None:
    service = site.service

    def model_age() -> int:
        return max(round(time.time() - service.served.trained_at), 0)

    @app.get("/health", tags=["Operate"])
    async def health() -> Health:
        """Always 200 while the server runs, because a restart would mend none of its problems."""
        problems = site.problems()
        return Health(
            status="degraded" if problems else "ok",
            model=service.served.version,
            model_age_seconds=model_age(),
            problems=problems,
        )

    @app.get("/ready", tags=["Operate"])
    async def ready() -> dict[str, bool]:
        """For a load balancer: 200 while this server should be sent requests, and 503 once it is stopping."""
        if app.state.is_stopping():
            raise HTTPException(503, "This server is stopping.")
        return {"ready": True}

    @app.get("/metrics", tags=["Operate"], response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        service.count_members()
        service.metrics.problems.set(len(site.problems()))
        service.metrics.model_age.set(model_age())
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
