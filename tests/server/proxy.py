"""A real nginx for tests."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    {http}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def nginx(folder, server, http=""):
    """Yields the URL of an nginx with these directives in its `server` and `http` blocks."""
    port = free_port()
    with nginx_with(folder, f"{http} server {{ listen 127.0.0.1:{port}; {server} }}"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def nginx_with(folder, http):
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")):
        pytest.skip("nginx is not installed")
    (folder / "nginx.conf").write_text(_CONFIG.format(http=http))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while not (folder / "nginx.pid").exists():  # which it writes once it listens
                assert process.poll() is None
                time.sleep(0.01)
            yield
        finally:
            process.terminate()
