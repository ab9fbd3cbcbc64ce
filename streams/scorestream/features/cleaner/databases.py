"""A user's database, reached by a URL that is never stored or shown."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.cleaner import Database

_TIMED_OUT = ("57014", "25P03", "SQLITE_INTERRUPT", "SQLITE_BUSY")


class TimedOut(ScorestreamError):
    """A transaction took longer than `chunk_timeout`, and was rolled back."""


class UserDatabase:
    """Has the two kinds of transaction that the store has. Safe to share between threads."""

    def __init__(self, name: str, spec: Database, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        address = _address(name, spec)
        self._backend = address.get_backend_name()
        options: dict[str, dict[str, Any]] = {
            # A prepared statement's general plan would not know how narrow a chunk is.
            "postgresql": {"connect_timeout": 5, "prepare_threshold": None, "fallback_application_name": "scorestream"},
            "sqlite": {"timeout": timeout, "isolation_level": None},
        }
        try:
            self.engine = sa.create_engine(
                address, connect_args=options.get(self._backend, {}), pool_size=0, hide_parameters=True
            )
        except (ImportError, sa.exc.NoSuchModuleError):
            raise ScorestreamError(f"the driver that the URL of database '{name}' names is not installed") from None

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _transaction(self, on_sqlite: str) -> Iterator[sa.Connection]:
        deadline = time.monotonic() + self._timeout
        late = TimedOut(f"database '{self._name}' took more than {self._timeout:g} s (chunk_timeout)")

        def refuse_if_late(*_: object) -> None:
            if time.monotonic() > deadline:
                raise late

        try:
            with self.engine.begin() as connection:
                if self._backend == "postgresql":
                    limit = int(self._timeout * 1000)
                    connection.exec_driver_sql(
                        f"SET LOCAL statement_timeout = {limit}; SET LOCAL DateStyle = ISO;"
                        f"SET LOCAL idle_in_transaction_session_timeout = {limit}"
                    )
                elif self._backend == "sqlite":
                    driver: Any = connection.connection.driver_connection
                    driver.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
                    connection.exec_driver_sql("PRAGMA foreign_keys = ON")
                    connection.exec_driver_sql(on_sqlite)
                sa.event.listen(connection, "before_cursor_execute", refuse_if_late)
                yield connection
        except sa.exc.DBAPIError as error:
            if (getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", "")) in _TIMED_OUT:
                raise late from None
            # Later lines quote rows.
            reason = str(error.orig).strip().partition("\n")[0]
            raise ScorestreamError(f"database '{self._name}': {reason}") from None


def _address(name: str, spec: Database) -> sa.URL:
    origin = f"the variable {spec.url_env}" if spec.url_env else f"the file {spec.url_file}"
    try:
        text = os.environ[spec.url_env] if spec.url_env else Path(spec.url_file or "").expanduser().read_text("utf-8")
        address = sa.make_url(text.strip())
    except (KeyError, OSError):
        raise ScorestreamError(f"database '{name}' takes its URL from {origin}, which cannot be read") from None
    except (sa.exc.ArgumentError, ValueError):
        raise ScorestreamError(f"{origin} does not hold a URL such as postgresql://user@host/database") from None
    if address.get_backend_name() == "sqlite":
        if not Path(address.database or "").is_file():
            raise ScorestreamError(f"the SQLite file that {origin} names does not exist")
    elif address.password and "@" in f"{address.host}{address.database}":  # errors would quote the password's rest
        raise ScorestreamError(f"the URL in {origin} has more than one @; write those in a password as %40")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    return address
