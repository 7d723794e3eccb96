"""Routes for operators and their monitoring."""

from fastapi import FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from nvhcf.server.bodies import (
    Health,
)
from nvhcf.server.service import Service


def add_operations(app: FastAPI, service: Service) -> None:
    @app.get("/health", tags=["Operate"], openapi_extra={"security": []})
    async def health() -> Health:
        return service.health()

    @app.get("/ready", tags=["Operate"], openapi_extra={"security": []})
    async def ready() -> dict[str, bool]:
        """For a load balancer: 200 while this server should be sent requests, and 503 once it is stopping."""
        if app.state.is_stopping():
            raise HTTPException(503, "This server is stopping.")
        return {"ready": True}

    @app.get("/metrics", tags=["Operate"], response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        service.count_members()
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
