"""The connection to the store, and its two kinds of transaction."""

import logging
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from scorestream.errors import ScorestreamError, UsageError
from scorestream.storage.migrate import check_format, is_current, upgrade

_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")
_AWAY = ("SQLITE_BUSY", "08", "25006", "25P03", "53300", "57P")  # 25006: a standby answers, as in a failover
# PostgreSQL's refusals of a connection come without a code, and all of PgBouncer's errors have the same one.
_REFUSED = re.compile(
    "authentication failed|no password supplied|pg_hba.conf|does not exist"
    "|no such (database|user)|login rejected|unsupported startup parameter|statement pooling mode"
)
_OLDEST_SQLITE = (3, 35)  # which has RETURNING
_CHECKPOINT_BYTES = 4 << 20  # of the write-ahead log; SQLite's default of 1,000 pages is meant for larger ones
_LARGEST_VACUUMED = 500_000_000  # bytes; all writers wait meanwhile

log = logging.getLogger(__name__)


class StoreError(ScorestreamError):
    """The database has failed a request."""


class StoreAway(StoreError):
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
        if not self.shared and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"the store needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, and this Python has "
                f"{sqlite3.sqlite_version}; use a Python with a newer one, or PostgreSQL with --store"
            )
        self.epoch: object = None  # differs whenever the database may have gone back, as by a failover or a restore
        self._turn, self._thread = threading.Lock(), threading.local()
        self.engine = sa.create_engine(
            address,
            isolation_level="AUTOCOMMIT",  # transactions are begun by hand, each in its own mode
            connect_args={} if self.shared else {"timeout": 60},
            max_overflow=-1,
            pool_pre_ping=self.shared,
            hide_parameters=True,
            **({"use_native_hstore": False} if self.shared else {}),  # looking for that type takes a transaction
        )
        if self.shared:
            from scorestream.storage import postgresql

            self._begin_read, self._begin_write = postgresql.BEGIN_READ, postgresql.BEGIN_WRITE
            sa.event.listen(self.engine, "do_connect", self._connect_to_postgresql)
        else:
            self._begin_read, self._begin_write = "BEGIN", "BEGIN IMMEDIATE"
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
        with self.read() as connection:
            current = is_current(connection)
        if not current:
            with self._transaction(self._begin_write) as connection:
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
        with self._transaction(self._begin_read) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Commits at the end of the block, unless it raises. Not to be nested."""
        with self._turn, self._transaction(self._begin_write) as connection:
            check_format(connection)  # a newer release may have migrated the store since it was opened
            yield connection

    def vacuum(self) -> None:
        """Rewrites a small SQLite file without any remains of deleted rows. PostgreSQL is left to its own vacuum.

        SQLite overwrites what it deletes, but may have left a copy in a page from which it once moved a row.
        """
        if self.shared:
            return
        if Path(self.place).stat().st_size <= _LARGEST_VACUUMED:
            self._on_sqlite("VACUUM")
        else:
            log.warning("Deleted rows are overwritten; to rule out stray copies too, run VACUUM on %s", self.place)

    def empty_log(self) -> None:
        """Empties SQLite's write-ahead log, which holds pages as they were. It waits for readers of those."""
        if self._on_sqlite("PRAGMA wal_checkpoint(TRUNCATE)"):
            log.warning(
                "A long read keeps deleted rows in %s-wal until all processes have closed the store", self.place
            )

    def _on_sqlite(self, statement: str) -> bool:
        """Runs it outside a transaction. True if it says that it was held up."""
        if self.shared:
            return False
        try:
            with self._turn, self.engine.connect() as connection:
                result = connection.exec_driver_sql(statement)
                return result.returns_rows and bool(result.scalar())
        except sa.exc.DBAPIError as error:
            raise self._explained(error) from error

    @contextmanager
    def one_epoch(self) -> Iterator[object]:
        """Gives `epoch`. Within the block, this thread's transactions raise `StoreAway` once that has changed."""
        self._thread.epoch = self.epoch
        try:
            yield self._thread.epoch
        finally:
            self._thread.epoch = None

    def _connect_to_postgresql(self, _dialect: object, _record: object, _arguments: object, parameters: Any) -> object:
        from scorestream.storage.postgresql import Connection

        connection = Connection.open(parameters)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StoreError(
                f"the database at {self.place} has the encoding {encoding}, and the store needs UTF8; "
                "make one with CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
            )
        self.epoch = connection.epoch()
        return connection

    def _epoch_of(self, connection: sa.Connection) -> object:
        """A pooler's connections outlast the server's, so through one each transaction has to ask."""
        if not (self.shared and getattr(connection.connection.driver_connection, "pooled", False)):
            return self.epoch
        from scorestream.storage.postgresql import EPOCH

        epoch = self.epoch = tuple(connection.exec_driver_sql(EPOCH).one())
        return epoch

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql(begin)
                if getattr(self._thread, "epoch", None) not in (None, self._epoch_of(connection)):
                    raise StoreAway(f"the database at {self.place} has restarted")
                yield connection
                # Leaving the block in any other way returns the connection to the pool, which rolls back.
                connection.exec_driver_sql("COMMIT")
        except sa.exc.DBAPIError as error:
            if isinstance(error, sa.exc.IntegrityError):
                raise
            raise self._explained(error) from error

    def _explained(self, error: sa.exc.DBAPIError) -> StoreError:
        code = str(getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", ""))
        reason = str(error.orig).strip().partition("\n")[0]
        if code in _DISK_FULL:
            return StoreError(f"the store's disk is full ({reason}); nothing is lost: free space and start again")
        unanswered = self.shared and not code and isinstance(error, sa.exc.OperationalError)
        away = (error.connection_invalidated or code.startswith(_AWAY) or unanswered) and not _REFUSED.search(reason)
        return (StoreAway if away else StoreError)(f"cannot use the store at {self.place}: {reason}")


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
    connection.execute("PRAGMA page_size = 1024")  # for a new file; each small batch rewrites some twenty pages
    # Of two that switch a new file to WAL at once, SQLite refuses one without letting it wait. The other succeeds.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode = WAL")
    for pragma in ("foreign_keys = ON", "secure_delete = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")
    (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    connection.execute(f"PRAGMA wal_autocheckpoint = {max(1_000, _CHECKPOINT_BYTES // page_size)}")
