"""A private PostgreSQL on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from testkit.ports import find_free_port
from testkit.programs import skip_or_fail


class PostgreSQL:
    def __init__(self, fsync=False):
        self._fsync = fsync
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        self._programs = Path(found[-1] or skip_or_fail("postgresql is not installed")).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._database_numbers = itertools.count()
        self.port = find_free_port()
        self.is_running = False

    def __enter__(self):
        # pytest's own directories are closed to other users.
        self.directory = Path(tempfile.mkdtemp(prefix="filterd-postgresql-"))
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_program("initdb", "--auth=trust", "--no-sync", "--username=filterd", "--encoding=UTF8", "--no-locale")
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory} -c fsync={self._fsync}"
        self._run_program("pg_ctl", "--wait", "--log", self.directory / "log", "--options", options, "start")
        self.is_running = True

    def stop(self):
        """An immediate shutdown, which is equivalent to a crash."""
        self._run_program("pg_ctl", "--wait", "--mode=immediate", "stop")
        self.is_running = False

    def create_database(self):
        """The URL of an empty database."""
        name = f"filterd{next(self._database_numbers)}"
        server = f"postgresql://filterd@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run_program(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self.directory / "data", *arguments]
        process = subprocess.run(command, user=self._user, cwd=self.directory, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
