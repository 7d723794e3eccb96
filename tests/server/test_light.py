"""What a server loads, and the memory that several of them share."""

import os
import shutil
import subprocess
import sys

import pytest

from nvhcf.server import shared_copy

_SESSION = """
import sys
from pathlib import Path
from fastapi.testclient import TestClient
from numba.core.event import install_recorder
import nvhcf.cli, nvhcf.server.listening
from nvhcf.server.app import create_app
from nvhcf.server.keys import Keys
from nvhcf.server.served import rehearse
from nvhcf.server.service import Service

rehearse(path := Path(sys.argv[1]))
app = create_app(Service(path, path.with_name("journal")), Keys("key"))
asked = {"user_id": 5, "item_id": 7, "basket": [8, 9], "items": [*range(1, 50)]}
requests = [
    ("POST", "/events", {"events": [{"user_id": user, "item_id": 9} for user in (5, 900, 901)]}),
    ("PUT", "/items", {"items": [{"item_id": "new", "genre": "Art"}]}),
    ("PUT", "/users", {"users": [{"user_id": 902, "age": 30}]}),
    ("POST", "/recommend", {"history": [4], "features": {"age": 30}, "details": True}),
    ("POST", "/recommend", {"user_id": 5, "max_per": {"brand": 1}, "pin": {"1": 3}, "explore": 1}),
    ("POST", "/recommend", {"user_id": 5, "where": {"price": {"lt": 50}}, "exclude": [3], "popularity_penalty": 1}),
    *(("POST", f"/placements/{kind}", asked) for kind in nvhcf.Placements().placements),
    ("POST", "/explain", {"user_id": 5, "item_id": "new"}),
    ("GET", "/items/new/audience", None),
    ("GET", "/results", None),
    ("POST", "/users/901/merge", {"into": 6}),
    ("DELETE", "/users/7", None),
    ("DELETE", "/items/7", None),
    ("GET", "/recommend/6", None),
]
with TestClient(app, headers={"X-API-Key": "key"}) as client:
    for verb, url, body in requests:
        with install_recorder("numba:compiler_lock") as recorder:  # taken to compile, and to read the cache
            client.request(verb, url, json=body).raise_for_status()
        if recorder.buffer:
            print("A loop was compiled for", verb, url, body)
print("Imported:", *{"torch", "matplotlib"} & sys.modules.keys())
"""


def test_no_request_compiles_a_loop_or_imports_pytorch(model_file):
    result = subprocess.run([sys.executable, "-c", _SESSION, model_file], capture_output=True, text=True)
    assert result.stdout == "Imported:\n", result.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows maps no model file")
def test_servers_map_one_copy_that_no_cp_reaches_and_no_erasure_misses(serving, model_file, library, monkeypatch):
    def copies():
        return [path.stat().st_ino for path in model_file.parent.glob(".*.tmp")]

    monkeypatch.setattr(shared_copy, "SHARED_FROM", 0)
    model_file.chmod(0o600)
    with serving(model_file) as first, serving(model_file) as second:
        origins = [client.app.state.service.served.model._state.origin for client in (first, second)]
        assert [os.fstat(origin._descriptor).st_ino for origin in origins] == copies() * 2
        assert origins[0].path.stat().st_mode & 0o777 == 0o600

        before = first.ids(user_id=5)
        first.swap(lambda: model_file.write_bytes(b"half a copy"))
        assert first.ids(user_id=5) == before
        library.update(item_features=[{"item_id": "next"}]).save(other := model_file.with_name("other"))
        first.swap(lambda: shutil.copyfile(other, model_file))
        assert first.ids(items=["next"]) == ["next"]
        assert len(copies()) == 1
    with serving(model_file) as client:
        client.ok("DELETE", "/users/6")
        assert copies() == []
        assert client.ids(user_id=5)
