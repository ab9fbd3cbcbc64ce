"""Sends changes and notes what was sent, in an order that loses nothing wherever the process is killed."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.engine.versions import AT, KEY, KIND, Kind
from scorestream.features.pull.changes import Change
from scorestream.features.pull.destinations import Destination, Interrupted
from scorestream.storage import erasures, generations, pulls, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.pulls import GONE, Sent

_KEYS_AT_ONCE = 5_000


@dataclass
class Progress:
    """Where a table's pull goes on from."""

    source: str = ""  # the instance's address and its name for the table
    fields: list[str] = field(default_factory=list)  # those that are asked for
    classes: list[str] = field(default_factory=list)  # of the records seen
    loaded: bool = False  # every record has been sent, with these fields
    changes_since: int = 0
    deletions_since: int = 0
    comparison: int = 0  # numbers them; the first load is the first
    compared_at: int = 0  # when it began
    comparing: bool = False
    compared_through: str | None = None  # the last id that it has read; None once it has read all
    messages: int = 0  # how many have been numbered


class Delivery:
    """Making one takes the table's pull over, so whoever had it fails at their next write. No lease need run out."""

    def __init__(self, store: Store, table: str, clock: Clock) -> None:
        self._store, self._table, self._clock, self._holder = store, table, clock, secrets.token_hex(8)
        with store.write() as connection:
            self.progress = Progress(**pulls.take_over(connection, table, self._holder, clock()).progress)

    @contextmanager
    def saving(self, **values: Any) -> Iterator[sa.Connection]:
        """A write transaction that ends by storing the progress."""
        with self._store.write() as connection:
            yield connection
            values |= {"alive_at": self._clock(), "progress": asdict(self.progress)}
            if not pulls.update(connection, self._table, self._holder, **values):
                raise Interrupted(f"another pull of table '{self._table}' has taken over")

    def save(self, **values: Any) -> None:
        with self.saving(**values):
            pass

    def fail(self, problem: str) -> None:
        with self._store.write() as connection:
            now = self._clock()
            pulls.update(connection, self._table, self._holder, problem=problem, alive_at=now, finished_at=now)

    def known(self, keys: Collection[str]) -> dict[str, Sent | None]:
        """What was last sent of each, if anything. Erased records are left out."""
        with self._store.read() as connection:
            sent = pulls.sent(connection, self._table, keys)
            return {key: sent.get(key) for key in self._not_erased(connection, keys)}

    def send(self, destination: Destination, changes: Sequence[Change], known: Mapping[str, Sent | None]) -> None:
        """The records are first marked as in doubt, so that after a kill they are sent again whatever they hold."""
        if not changes:
            return
        first, keys = self.progress.messages, [change.key for change in changes]
        self.progress.messages += sum(len(change.versions) or 1 for change in changes)
        doubted = {
            key: sent._replace(digest=None, updates=before.updates if (before := known[key]) else None)
            for key, _, sent in changes
        }
        with self.saving() as connection:
            self._put(connection, doubted)
        destination.send(changes, first)
        try:
            with self.saving() as connection:
                self._put(connection, {key: sent for key, _, sent in changes})
        except Interrupted:
            with self._store.write() as connection:  # these may have arrived after the other pull's
                pulls.mark(connection, self._table, keys, digest=None)
            raise

    def include_stored_records(self) -> None:
        """Notes the records that came from files or other producers, so that their deletions are found too."""
        with self._store.read() as reading:
            stream = self._stream(reading)
            for frame in segments.read(reading, stream.id, [KEY, AT, KIND]) if stream else ():
                changes = frame.filter(pl.col(KIND) != Kind.TRUNCATE).select(KEY, AT, KIND)
                for part in changes.sort(AT, KIND).unique(KEY, keep="last").iter_slices(_KEYS_AT_ONCE):
                    self._include(part)

    def _include(self, changes: pl.DataFrame) -> None:
        known, new = self.known(changes[KEY].to_list()), {}
        for key, at, kind in changes.iter_rows():
            if key in known and ((old := known[key]) is None or (not old.comparison and old.changed_at < at)):
                new[key] = Sent(GONE, at, at, None, 0) if kind >= Kind.DELETE else Sent(None, at, None, None, 0)
        if new:
            with self.saving() as connection:
                self._put(connection, new)

    def _put(self, connection: sa.Connection, records: Mapping[str, Sent]) -> None:
        pulls.put(connection, self._table, {key: records[key] for key in self._not_erased(connection, records)})

    def _not_erased(self, connection: sa.Connection, keys: Iterable[str]) -> list[str]:
        frame, stream = pl.DataFrame({KEY: list(keys)}, {KEY: pl.String}), self._stream(connection)
        return (erasures.of(connection, stream).other_versions(frame) if stream else frame)[KEY].to_list()

    def _stream(self, connection: sa.Connection) -> streams.Stream | None:
        """The served one, or for a new table that which is being built."""
        numbers = (one.streams[self._table] for one in generations.active(connection) if self._table in one.streams)
        return streams.find(connection, next(numbers, 0))
