"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from scorestream.local.broker import free_port
from tests.support.servers import Unavailable
from tests.support.waiting import wait_for


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        raise Unavailable("these tests need PostgreSQL's server programs, such as Debian's package 'postgresql'")
    return Path(initdb).resolve().parent


class PostgresServer:
    """Runs for a `with` block. Within it, `stop` and `start` keep the port and the data."""

    def __init__(self, *, fsync: bool = False, logical: bool = False) -> None:
        self._options = [f"--fsync={'on' if fsync else 'off'}", f"--wal_level={'logical' if logical else 'replica'}"]
        self._programs = _programs()
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}"
        self._folder = Path(tempfile.mkdtemp(prefix="scorestream-postgres-"))
        self._process = None
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)

    def __enter__(self):
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        assert self._spawn("initdb", *options).wait() == 0, self._log()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        options = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--max_connections=300"]
        self._process = self._spawn("postgres", f"--port={self.port}", *self._options, *options)
        wait_for(self._answers, "PostgreSQL to start")

    def stop(self, *, crash=False):
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def back_up(self):
        """While it is stopped. Gives a function that puts the copy back, also while it is stopped."""
        data, copy = self._folder / "data", Path(tempfile.mkdtemp(dir=self._folder)) / "data"
        subprocess.run(["cp", "-a", data, copy], check=True)
        return lambda: (shutil.rmtree(data), copy.rename(data))

    def database(self):
        return fresh_database(self.url)

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", "data", *arguments],
                cwd=self._folder,
                user=self._user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _answers(self):
        assert self._process.poll() is None, self._log()
        try:
            psycopg.connect(f"{self.url}/postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    def _log(self):
        return (self._folder / "log").read_text()


def fresh_database(server_url):
    """Creates an empty database, and returns its URL as a user would write it."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


@contextmanager
def postgres_server():
    with PostgresServer() as server:
        yield server.url
