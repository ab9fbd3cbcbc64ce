"""Connections to PostgreSQL that wait for a slow server, and neither for a hung one nor for a frozen writer."""

import time
from collections.abc import Mapping
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

Result = TypeVar("Result")

_WRITE_LOCK = 0x73636F7265  # an advisory lock, for the whole database
_STALLED = "8s"  # after which a writer that was frozen or cut off loses its turn
_SILENCE = 3.0  # seconds without an answer, after which a second connection looks into it

# Keep-alives end a connection whose other end is gone, as after a failover. The store's URL may give other values.
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}

BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
BEGIN_WRITE = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '{_STALLED}';"
    f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
)

# That time-out misses a writer that stalls within a COPY or a pipeline of statements.
_END_STALLED_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = {_WRITE_LOCK}
      AND datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '{_STALLED}'
"""
# Its answer differs once the server has restarted or failed over, or the database has been created again.
EPOCH = "SELECT extract(epoch FROM pg_postmaster_start_time()), oid FROM pg_database WHERE datname = current_database()"


class Connection(psycopg.Connection[Any]):
    _parameters: Mapping[str, Any] | None = None  # None for the second connection, which has no other to turn to
    pooled = False  # whether a pooler such as PgBouncer may give each transaction to another session of the server

    @classmethod
    def open(cls, parameters: Mapping[str, Any]) -> "Connection":
        parameters = {**_DEFAULTS, **parameters, "autocommit": True, "client_encoding": "UTF8"}
        connection = cls.connect(**parameters)
        connection._parameters = parameters
        # A pooler makes up the process id that it announces. A prepared statement would stay behind in one session.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.pooled, connection.prepare_threshold = True, None
        return connection

    def epoch(self) -> object:
        return self.execute(EPOCH).fetchone()

    def wait(self, gen: PQGen[Result], *arguments: Any, **named: Any) -> Result:
        return super().wait(self._watched(gen), *arguments, **named)

    def _watched(self, exchange: PQGen[Result]) -> PQGen[Result]:
        heard = time.monotonic()
        try:
            awaited = next(exchange)
            while True:
                ready = yield awaited  # nothing is, several times a second, while the server is silent
                if ready or time.monotonic() > heard + _SILENCE:
                    if not ready and not self._server_answers():
                        self.pgconn.finish()
                        raise psycopg.OperationalError("the database does not answer")
                    heard = time.monotonic()
                awaited = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result

    def _server_answers(self) -> bool:
        if self._parameters is None:
            return False
        second = None
        try:
            with Connection.connect(**self._parameters) as second:
                second.execute(_END_STALLED_WRITER)
        except psycopg.Error as error:  # a refusal, such as of one connection too many, is an answer
            return not isinstance(error, psycopg.errors.ConnectionTimeout) and (not second or bool(error.sqlstate))
        return True
