"""The steps of the Dockerfile and the Compose file, without Docker.

It installs everything afresh, which takes minutes. To run it, be root, and set NVHCF_CONTAINER_PYTHON to a Python that
every user may run, such as /usr/bin/python3.
"""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import pytest
import yaml
from server.proxy import free_port, nginx_with

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("NVHCF_CONTAINER_PYTHON")

pytestmark = pytest.mark.skipif(not PYTHON, reason="NVHCF_CONTAINER_PYTHON is not set")


class Image:
    """The Dockerfile carried out in a folder of root's, which is as good as read-only to the user who runs it."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        (folder / "bin" / "python").symlink_to(PYTHON)
        self.environment = {"PATH": f"{folder}/bin:/usr/bin:/bin"}
        text = (ROOT / "Dockerfile").read_text().replace("\\\n", "").replace("/opt/nvhcf", str(folder))
        for instruction, argument in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            if instruction == "ENV":
                argument = argument.replace("$PATH", self.environment["PATH"])
                self.environment |= dict(pair.split("=") for pair in argument.split())
            elif instruction == "COPY":
                self._copy_context(Path(argument.split()[1]))
            elif instruction == "RUN":
                subprocess.run(argument, shell=True, check=True, env=os.environ | self.environment | {"PYTHONPATH": ""})
            elif instruction == "USER":
                self.user, self.group = map(int, argument.split(":"))
            elif instruction == "ENTRYPOINT":
                self.entrypoint = json.loads(argument)

    def start(self, name, command, environment):
        """With a /tmp of its own, which is all that it can write."""
        (temporary := self.folder / name).mkdir()
        os.chown(temporary, self.user, self.group)
        entrypoint = [word.replace(" /tmp/ ", f" {temporary}/ ") for word in self.entrypoint]
        own = {"NUMBA_CACHE_DIR": self.environment["NUMBA_CACHE_DIR"].replace("/tmp", str(temporary))}
        own |= {"TMPDIR": str(temporary), "HOME": "/nonexistent"}
        identity = {"user": self.user, "group": self.group, "extra_groups": []}
        return subprocess.Popen([*entrypoint, *command], env=self.environment | own | environment, cwd="/", **identity)

    def _copy_context(self, target):
        for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(ROOT / name, target / name)


def wait_until_ready(process, port):
    while process.poll() is None:
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/ready", timeout=300).raise_for_status()
        time.sleep(0.1)
    pytest.fail("The server has stopped.")


def test_two_unprivileged_servers_share_a_journal_behind_the_proxy(trained, postgres_url, tmp_path):
    services = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]
    with TemporaryDirectory() as name, ExitStack() as stack:
        (folder := Path(name)).chmod(0o755)
        image = Image(folder)
        (folder / "models").mkdir()
        Path(shutil.copy(trained, folder / "models" / "shop.nvhcf")).chmod(0o644)

        proxy_config, servers = (ROOT / "deploy" / "nginx.conf").read_text(), {}
        for server in ("server-1", "server-2"):
            port = free_port()
            here = {"/models/shop.nvhcf": f"{folder}/models/shop.nvhcf", "0.0.0.0": "127.0.0.1", "8000": str(port)}
            command = [here.get(word, word) for word in services[server]["command"]]
            environment = {"NVHCF_API_KEY": "secret", "NVHCF_JOURNAL": postgres_url}
            assert environment.keys() <= services[server]["environment"].keys()
            servers[port] = stack.enter_context(image.start(server, command, environment))
            stack.callback(servers[port].kill)
            proxy_config = proxy_config.replace(f"{server}:8000", f"127.0.0.1:{port}")
        for port, process in servers.items():
            wait_until_ready(process, port)
        proxy_port = free_port()
        stack.enter_context(nginx_with(tmp_path, proxy_config.replace("listen 80", f"listen 127.0.0.1:{proxy_port}")))
        http = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{proxy_port}", timeout=60))
        assert http.get("/recommend/5").status_code == 401
        http.headers["Authorization"] = "Bearer secret"

        shown = http.get("/placements/for_you?user_id=new").json()
        event = {"user_id": "new", "item_id": shown["items"][0]["item_id"], "list_id": shown["list_id"]}
        http.post("/events", json={"events": [event]}).raise_for_status()
        time.sleep(3)  # for the other server, and for the credit
        assert [http.get("/recommend/new").json()["source"] for _ in servers] == ["history"] * 2
        assert [http.get("/results").json()["rows"][0]["clicks"] for _ in servers] == [1, 1]
        assert [http.get("/health").json()["problems"] for _ in servers] == [[], []]

        built = {path.name for path in (folder / "compiled").rglob("*.nbc")}
        assert built
        assert {path.name for path in (folder / "server-1").rglob("*.nbc")} == built
        leaving, staying = servers.values()
        assert not re.search("libtorch|matplotlib", Path(f"/proc/{staying.pid}/maps").read_text())

        leaving.terminate()
        while leaving.poll() is None:
            http.post("/recommend", json={"history": [4]}).raise_for_status()
