"""What the batches of one run share within a process."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from scorestream.errors import ScorestreamError
from scorestream.features.controls.records import RunRecords, records_at
from scorestream.features.controls.tables.runs import Run
from scorestream.query.scripts.process import ScriptProcess, ScriptResult
from scorestream.query.snapshot import Reader
from scorestream.storage import generations
from scorestream.storage.database import StoreAway


class Context:
    """The run's definitions, and each table's records once they are asked for. Safe to share between threads."""

    def __init__(self, reader: Reader, run: Run) -> None:
        self.reader, self.run = reader, run
        with reader.store.read() as connection:
            row = connection.execute(
                generations.generations.select().where(generations.generations.c.id == run.generation)
            ).one()
        self._generation = generations.Generation(*row)
        self.definitions = self._generation.definitions
        self._records: dict[str, RunRecords] = {}
        self._processes: dict[str, ScriptProcess] = {}
        self._lock = threading.Lock()

    def records(self, table: str) -> RunRecords:
        with self._lock:
            if table not in self._records:
                with self.reader.store.read() as connection:
                    self._records[table] = records_at(self.reader.store, connection, self._generation, self.run, table)
            return self._records[table]

    def call(self, script: str, calls: Sequence[Sequence[object]]) -> list[ScriptResult]:
        """Raises `ScorestreamError` if the function cannot be loaded. Its process lasts as long as this context."""
        with self._lock:
            if script not in self._processes:
                self._processes[script] = ScriptProcess(self.definitions.scripts[script], typed=False)
                weakref.finalize(self, self._processes[script].close)
        return list(self._processes[script].run(calls, self.definitions.limits.script_timeout))


@contextmanager
def contained() -> Iterator[list[str]]:
    """Gives a list that afterwards holds the reason if the block failed. Only the store's being away gets through."""
    reasons: list[str] = []
    try:
        yield reasons
    except StoreAway:
        raise
    except (ScorestreamError, pl.exceptions.PolarsError) as error:
        reasons.append(str(error).partition("\n")[0])
