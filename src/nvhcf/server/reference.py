"""The OpenAPI document: FastAPI's, with the keys, each route's refusals, and examples that fit the served model."""

from copy import deepcopy
from typing import Any

from nvhcf.server.answers import needed_field
from nvhcf.server.guard import KEY_HEADER, changes_nothing, is_public
from nvhcf.server.jsonable import json_ids
from nvhcf.server.site import Site

Document = dict[str, Any]

# Trying an example must harm nothing, and the document needs no key. So only questions name a real item, and no
# example names a real user.
_USER, _VISITOR, _ITEM = "example-user", "example-visitor", "example-item"
_REFUSAL = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}


def complete(generated: Document, site: Site) -> Document:
    document = deepcopy(generated)
    document["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "key": {"type": "apiKey", "in": "header", "name": KEY_HEADER},
    }
    document["security"] = [{"bearer": []}, {"key": []}]

    item = _some_item(site)
    name, placement = next(iter(site.placements.current.placements.items()))
    needs: dict[str | None, Any] = {"item_id": item, "basket": [item], "items": [item]}
    needed = {field: needs[field]} if (field := needed_field(placement.kind)) else {}
    bodies = _bodies(item, needed)
    for path, operations in document["paths"].items():
        for verb, operation in operations.items():
            method = verb.upper()
            _add_refusals(operation, method, path)
            if body := bodies.get(f"{method} {path}"):
                operation["requestBody"]["content"]["application/json"]["example"] = body
            values = {"user_id": _VISITOR if path.endswith("/merge") else _USER, "name": name}
            values["item_id"] = _ITEM if method == "DELETE" else str(item)
            _add_parameters(operation, values, needed if path == "/placements/{name}" else {})
    return document


def _some_item(site: Site) -> int | str:
    ids = site.service.served.members("item").ids
    return next(iter(json_ids(ids, ids.series.head(1))), _ITEM)


def _bodies(item: int | str, needed: dict[str, Any]) -> dict[str, Any]:
    return {
        "POST /recommend": {"history": [item], "k": 5},
        "POST /rerank": {"user_id": _USER, "items": [_ITEM, item]},
        "POST /trending": {"k": 5, "exclude": [item]},
        "POST /items/{item_id}/similar": {"k": 5, "offset": 5},
        "POST /items/{item_id}/together": {"k": 5, "diversity": 0.3},
        "POST /items/{item_id}/audience": {"k": 5, "filter_seen": False},
        "POST /explain": {"user_id": _USER, "item_id": item},
        "POST /placements/{name}": {"user_id": _USER, **needed, "preview": True},
        "POST /events": {"events": [{"user_id": _USER, "item_id": item, "event_id": "example-event"}]},
        "POST /users/{user_id}/merge": {"into": _USER},
        "PUT /items": {"items": [{"item_id": item}]},
        "PUT /users": {"users": [{"user_id": _USER}]},
        "DELETE /items": {"ids": [_ITEM]},
        "DELETE /users": {"ids": [_USER]},
    }


def _add_parameters(operation: Document, required: dict[str, str], optional: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        value = (required if parameter.get("required") else optional).get(parameter["name"])
        if value is not None:
            parameter["example"] = [*map(str, value)] if isinstance(value, list) else str(value)


def _add_refusals(operation: Document, method: str, path: str) -> None:
    refusals = {414: "The URL is too long."}
    if is_public(path):
        operation["security"] = []
    else:
        refusals[401] = "The key is missing or wrong."
        refusals[403] = "The key is read-only, or a request without a key came from elsewhere."
    if method != "GET":
        refusals[400] = "The body is not JSON."
        refusals[413] = "The body is too large."
        refusals[415] = "The body is not marked as application/json."
    if "{" in path or path == "/explain":
        refusals[404] = "There is no such item, placement or route."
    if not changes_nothing(method, path) or path == "/results":
        refusals[503] = "The database cannot be used, and nothing is acknowledged. Try again."
    if path == "/ready":
        refusals[503] = "The server is stopping."
    responses = operation["responses"]
    responses |= {str(status): {"description": text, "content": _REFUSAL} for status, text in refusals.items()}
