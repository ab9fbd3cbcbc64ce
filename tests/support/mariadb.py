"""A MariaDB server of the tests' own, on loopback, with a binary log."""

import getpass
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql

from scorestream.local.broker import free_port, kill_tethered, start_tethered
from tests.support.servers import Unavailable
from tests.support.waiting import wait_for


def _program(name):
    if program := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return program
    raise Unavailable(f"this needs MariaDB's '{name}', which is in Debian's package 'mariadb-server'")


class MariaDbServer:
    """Runs for a `with` block. Its `root` has no password."""

    def __init__(self):
        self._install, self._server = _program("mariadb-install-db"), _program("mariadbd")
        self.port = free_port()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="scorestream-mariadb-"))
        common = ["--no-defaults", f"--datadir={self._folder / 'data'}", f"--user={getpass.getuser()}"]
        install = [self._install, *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        done = subprocess.run(install, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        options = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self._folder / 'socket'}"]
        options += ["--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", "--default-time-zone=+00:00"]
        options += ["--innodb-flush-log-at-trx-commit=0"]
        self._process = start_tethered([self._server, *common, *options], self._folder / "log")
        wait_for(self._answers, "MariaDB to start")
        return self

    def __exit__(self, *_):
        kill_tethered(self._process)
        shutil.rmtree(self._folder)

    def connect(self, database=None):
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True)

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True
