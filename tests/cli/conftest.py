import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from nvhcf.cli import app
from nvhcf.cli.files import write_tables
from nvhcf.data.shop import generate_shop


@pytest.fixture(scope="session")
def nvhcf():
    """Run a command in this process and check its exit status. An exception that escapes it fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def refusal(nvhcf):
    """Run a mistaken command, and return its one message."""

    def run(*arguments):
        result = nvhcf(*arguments, status=2)
        assert result.stdout == ""
        assert result.stderr.count("Error: ") == 1
        return result.stderr

    return run


@pytest.fixture(scope="session")
def nvhcf_process():
    """Run a command in a new process, and return its standard output."""

    def run(*arguments, **environment):
        command = [sys.executable, "-m", "nvhcf", *map(str, arguments)]
        result = subprocess.run(command, env=os.environ | environment, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def small_shop():
    return generate_shop(users=600, items=200, events=9000)


@pytest.fixture(scope="session")
def shop_folder(small_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_tables(small_shop, folder, ".csv")
    return folder


@pytest.fixture(scope="session")
def shop_model(nvhcf, shop_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shop.nvhcf"
    nvhcf("train", shop_folder, "--out", path)
    return path
