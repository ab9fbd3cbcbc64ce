"""A record that a script fails on is a dead letter of its table, and counts toward `max_errors`."""

from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.connectors.formats.batches import Rejected
from scorestream.engine.versions import AT, KEY, LOG, OFFSET, SEPARATOR
from scorestream.query.scripts import ScriptHalted
from scorestream.storage import dead_letters, streams
from scorestream.storage.database import Store

CAUSE = "script"


@dataclass(frozen=True)
class Failures:
    store: Store
    stream: int
    limit: int
    clock: Clock
    run_began: int | None
    script: str
    versions: pl.DataFrame  # KEY, AT, LOG and OFFSET for each row of arguments

    def note(self, errors: pl.Series) -> int:
        """Takes each row's error or null, and says how many more there is room for. A version counts once, ever.

        Past the limit it raises `ScriptHalted`, and stops the table unless the run is one that ends.
        """
        failed = self.versions.select(LOG, OFFSET, AT, KEY, errors).drop_nulls(errors.name)
        letters = [self._letter(*row) for row in failed.unique([LOG, OFFSET]).sort(LOG, OFFSET).iter_rows()]
        with self.store.read() as connection:
            stream, room = self._room(connection)
            if not dead_letters.unheard_of(connection, stream.table_name, letters):
                return room
        with self.store.write() as connection:
            stream, room = self._room(connection)
            letters = dead_letters.unheard_of(connection, stream.table_name, letters)
            dead_letters.add(connection, stream.table_name, letters[:room], self.clock())
            if len(letters) <= room:
                return room - len(letters)
            why = f"more than {self.limit:,} records had errors (max_errors); the next one: {letters[room].reason}"
            if self.run_began is None and not stream.stopped:
                streams.update(connection, stream.id, stopped=why)
        raise ScriptHalted(f"table '{stream.table_name}' is stopped: {why}")

    def _room(self, connection: sa.Connection) -> tuple[streams.Stream, int]:
        if (stream := streams.find(connection, self.stream)) is None:
            raise ScriptHalted("the definitions were replaced meanwhile")
        since = stream.errors_count_from(self.clock(), self.run_began)
        room = self.limit - dead_letters.count(connection, stream.table_name, since)
        return stream, 0 if stream.stopped else max(0, room)

    def _letter(self, log: int, offset: int, at: int, key: str, error: str) -> Rejected:
        reason = f"the script '{self.script}' failed on record '{key.replace(SEPARATOR, ', ')}': {error}"
        return Rejected(log, offset, at, CAUSE, reason, None, key.encode())
