"""The document behind /docs."""

from urllib.parse import quote

import pytest

from nvhcf import NVHCF


@pytest.mark.parametrize("kind", [None, "together", "basket", "rerank"])
def test_every_example_succeeds_and_harms_nothing(kind, serving, model_file, tmp_path):
    """Each request is filled in as the page does it: with the examples and the defaults."""
    path = None
    if kind:
        (path := tmp_path / "placements.toml").write_text(f'[placements.spot]\nkind = "{kind}"')
    else:  # a bare log, with other ids
        log = {"user_id": [f"u{n % 9}" for n in range(60)], "item_id": [2**60 + n % 11 for n in range(60)]}
        NVHCF(epochs=1, dim=4).fit(log).save(model_file)
    with serving(model_file, placements_file=path) as client:
        stored = [client.ok("GET", f"/{side}?k=1000") for side in ("users", "items")]
        for route, operations in client.ok("GET", "/openapi.json")["paths"].items():
            for verb, operation in operations.items():
                values = {"path": {}, "query": {}}
                for parameter in operation.get("parameters", ()):
                    value = parameter.get("example", parameter["schema"].get("default"))
                    if value is not None:
                        values[parameter["in"]][parameter["name"]] = value
                url = route.format(**{name: quote(value, safe="") for name, value in values["path"].items()})
                body = (
                    operation.get("requestBody") and operation["requestBody"]["content"]["application/json"]["example"]
                )
                response = client.request(verb, url, params=values["query"], json=body)
                assert response.status_code == 200, (verb, url, response.text)
        users, items = (client.ok("GET", f"/{side}?k=1000") for side in ("users", "items"))
    users["users"] = [row for row in users["users"] if row["user_id"] != "example-user"]
    assert [users, items] == stored


def test_refusals_are_documented_by_their_own_status(client):
    paths = client.ok("GET", "/openapi.json")["paths"]
    assert set(map(int, paths["/events"]["post"]["responses"])) == {200, 400, 401, 403, 413, 414, 415, 422, 503}
    assert "404" in paths["/items/{item_id}/similar"]["get"]["responses"]
    assert "401" not in paths["/health"]["get"]["responses"]
