"""A real PostgreSQL on loopback, started for the tests."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from bot.demo.servers import free_port


class Postgres:
    def __init__(self, *options):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        assert initdb, "PostgreSQL is not installed; `make test` fetches it on Debian"
        self._bin, self._port, self._options = Path(initdb).resolve().parent, free_port(), options
        # PostgreSQL will not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self._home = Path(tempfile.mkdtemp(prefix="burnbot-postgres-"))
        if self._user:
            shutil.chown(self._home, self._user)
        self._run(
            "initdb", "--username=burnbot", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._home)

    def start(self):
        options = [
            f"port={self._port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            *self._options,
        ]
        self._run(
            "pg_ctl", "start", "--wait", "--log=log", "--options=" + " ".join(f"-c {o}" for o in options)
        )

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self, copy_of=None):
        """Its URL. `copy_of` is the URL of one that nobody is connected to."""
        name, template = f"t{uuid.uuid4().hex}", _name(copy_of) if copy_of else "template1"
        with self._connect() as connection:
            quickly = "STRATEGY FILE_COPY" if connection.info.server_version >= 150_000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {quickly}")
        return self._url(name)

    def drop_database(self, url):
        with self._connect() as connection:
            connection.execute(f"DROP DATABASE {_name(url)} WITH (FORCE)")

    def _url(self, name):
        return f"postgresql://burnbot@127.0.0.1:{self._port}/{name}"

    def _connect(self):
        return psycopg.connect(self._url("postgres"), autocommit=True)

    def _run(self, program, *arguments):
        command = [self._bin / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._home, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def _name(url):
    return url.rpartition("/")[2]
