"""The connection to the store, and its two kinds of transaction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import orjson
import sqlalchemy as sa

from scorestream.errors import ScorestreamError, UsageError
from scorestream.store.migrate import is_current, upgrade

_WRITE_LOCK = 0x73636F7265  # PostgreSQL's advisory lock, for the whole database
_STALLED_WRITER_SECONDS = 8
_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "53100")
_AWAY = ("SQLITE_BUSY", "08", "25P03", "53300", "57P")


class StoreAway(ScorestreamError):
    """The database does not answer, or is busy. Worth retrying."""


class Store:
    """Opens the database and brings its schema up to date. Safe to share between threads.

    Writers take turns, on both databases. So they cannot deadlock, what a write transaction reads holds until it
    commits, and numbers commit in order. In return, keep them short: compute first, then compare and write.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        address = _address(url)
        self.shared = address.get_backend_name() == "postgresql"  # whether several workers may divide the work
        self.place = address.set(query={}).render_as_string() if self.shared else str(address.database)
        if not self.shared and not create and not Path(self.place).exists():
            raise ScorestreamError(f"there is no store at {self.place} yet; 'scorestream collect' or 'run' makes one")
        self._turn = threading.Lock()
        self.engine = sa.create_engine(
            address,
            isolation_level="AUTOCOMMIT",  # transactions are begun by hand, each in its own mode
            connect_args={"connect_timeout": 5} if self.shared else {"timeout": 60},
            max_overflow=-1,
            pool_pre_ping=self.shared,
            hide_parameters=True,
            json_deserializer=orjson.loads,
        )
        if not self.shared:
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
        with self.read() as connection:
            current = is_current(connection)
        if not current:
            with self.write() as connection:
                upgrade(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One snapshot, however long it is held. It blocks nobody."""
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.shared else "BEGIN") as held:
            yield held

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Commits at the end of the block, unless it raises. Not to be nested."""
        # The time-out ends the turn of a worker that was frozen or cut off in the middle of it.
        on_postgresql = (
            f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_WRITER_SECONDS}s';"
            f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
        )
        with self._turn, self._transaction(on_postgresql if self.shared else "BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(begin)
                yield connection
                # Leaving the block in any other way returns the connection to the pool, which rolls back.
                connection.exec_driver_sql("COMMIT")
        except sa.exc.DBAPIError as error:
            if isinstance(error, sa.exc.IntegrityError):
                raise
            raise self._explained(error) from error

    def _explained(self, error: sa.exc.DBAPIError) -> ScorestreamError:
        code = str(getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", ""))
        reason = str(error.orig).strip().partition("\n")[0]
        if code in _DISK_FULL:
            return ScorestreamError(f"the store's disk is full ({reason}); nothing is lost: free space and start again")
        unanswered = self.shared and not code and isinstance(error, sa.exc.OperationalError)
        refused = "authentication failed" in reason or "does not exist" in reason
        away = error.connection_invalidated or code.startswith(_AWAY) or (unanswered and not refused)
        return (StoreAway if away else ScorestreamError)(f"cannot use the store at {self.place}: {reason}")


def _address(url: str) -> sa.URL:
    try:
        address = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        address = sa.URL.create("unknown")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() == "sqlite" and address.database not in (None, "", ":memory:"):
        return address
    raise UsageError("the store is a URL such as sqlite:///scores.db or postgresql://user@host/database")


def _set_up_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode = WAL", "foreign_keys = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")
