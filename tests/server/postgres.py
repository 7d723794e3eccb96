"""A PostgreSQL of the tests' own, on a socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest


class Postgres:
    def __init__(self):
        self._psycopg = pytest.importorskip("psycopg", reason="the postgres extra is not installed")
        found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
        if not any(found):
            pytest.skip("PostgreSQL is not installed: there is no initdb")
        self._programs = Path(next(filter(None, found))).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = count()
        self.folder = Path(tempfile.mkdtemp(prefix="pg"))  # pytest's own are closed to others, and long for a socket
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "--username=nvhcf", "--auth=trust", "--encoding=UTF8", "--locale=C")
        self.start()

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-k {self.folder} -c listen_addresses=''")

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def create_database(self):
        name = f"test{next(self._numbers)}"
        with self._psycopg.connect(self._url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://nvhcf:secret-word@/{database}?host={self.folder}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        result = subprocess.run(command, cwd=self.folder, user=self._user, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
