import os
import subprocess
import sys

import pytest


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
