"""Routes that read what the model stores."""

from typing import Annotated

from fastapi import FastAPI, Query

from nvhcf.journal.records import Features
from nvhcf.server import browse
from nvhcf.server.bodies import Length, UrlId
from nvhcf.server.browse import About, Search
from nvhcf.server.service import Service


def add_lookups(app: FastAPI, service: Service) -> None:
    @app.get("/items", tags=["Look up"])
    async def find_items(search: Annotated[Search, Query()]) -> dict[str, list[Features]]:
        return {"items": await service.read(browse.find, "item", search)}

    @app.get("/users", tags=["Look up"])
    async def find_users(search: Annotated[Search, Query()]) -> dict[str, list[Features]]:
        return {"users": await service.read(browse.find, "user", search)}

    @app.get("/users/{user_id:path}/events", tags=["Look up"])
    async def latest_events(user_id: UrlId, options: Annotated[Length, Query()]) -> dict[str, list[Features]]:
        return {"events": await service.read(browse.events_of, user_id, options.k)}

    @app.get("/about", tags=["Look up"])
    async def about() -> About:
        """How many users and items there are, and their columns."""
        return await service.read(browse.about)
