"""Intake: a batch's versions, its dead letters and the new offsets go into the store in one transaction."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.connectors.formats.batches import Decoded, Messages, Rejected, Rows
from scorestream.connectors.formats.decoder import Decoder
from scorestream.connectors.formats.presence import merged_presence
from scorestream.connectors.formats.registry import Registry, Schemas
from scorestream.engine.periods import Periods
from scorestream.engine.versions import AT, INPUT, OFFSET
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import kept_columns, used_columns
from scorestream.pipeline.ingest.archiving import Archiver, within
from scorestream.storage import dead_letters, erasures, inputs, loads, message_schemas, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.frames import pack
from scorestream.storage.message_schemas import StoredSchemas


class OutOfStep(Exception):
    """The batch does not follow on from what is stored. Read again from the stored offsets."""


@dataclass(frozen=True)
class Taken:
    versions: int
    rejected: list[Rejected]
    stopped: str | None = None  # why the error limit cut the batch short
    archived: bool = False  # the archive lacked some of the batch


class Intake:
    """Takes batches into one stream, each message exactly once, however often and by whomever it is offered."""

    def __init__(self, store: Store, definitions: Definitions, stream: streams.Stream, clock: Clock) -> None:
        self.stream = stream
        self.columns = stream.columns | kept_columns(definitions, stream.table_name)
        self._used = used_columns(definitions, stream.table_name)
        self.decoder = decoder_for(definitions, stream, store)
        self._archiver = Archiver(store, definitions.tables[stream.table_name], stream, self.decoder)
        self._store, self._definitions, self._clock = store, definitions, clock

    def take(
        self,
        batch: Messages | Rows,
        decoded: Decoded,
        read: Mapping[int, range],
        run_began: int | None = None,
        last: Mapping[int, tuple[int, int]] | None = None,
        changed: pl.DataFrame | None = None,
    ) -> Taken:
        """`read` gives, by input, the offsets that the batch spans. Errors count from `run_began`, else by the hour.

        With `changed`, only those of the versions go into the stream. The archive gets the whole batch in any case.
        """
        offered = decoded.versions if changed is None else changed
        while True:
            with self._store.read() as connection:
                stream, stored = self._state(connection, read)
                if stream.stopped:
                    return Taken(0, [], stream.stopped)
                due = {
                    input_id: range(stored[input_id], span.stop)
                    for input_id, span in read.items()
                    if stored[input_id] < span.stop
                }
                rejected = [letter for letter in decoded.rejected if letter.offset in due.get(letter.input, ())]
                erased = erasures.of(connection, stream)
                rejected = dead_letters.unheard_of(connection, stream.table_name, erased.other_letters(rejected))
                excess = self._excess(connection, stream, rejected, run_began)
            for letter in excess:
                due[letter.input] = range(stored[letter.input], min(due[letter.input].stop, letter.offset))
            rejected = [letter for letter in rejected if letter.offset in due[letter.input]]
            stopped = too_many_errors(self._definitions.limits.max_errors, excess[0]) if excess else None
            whole = due == read
            versions = erased.other_versions(offered if whole else _within(offered, due))
            packed = segments.by_shard(versions, self._store.shared) if len(versions) else None
            reread = None if stream.settled else pack(_within(batch.offsets.select(INPUT, OFFSET), due))
            reached = {input_id: range(span.start, due.get(input_id, span).stop) for input_id, span in read.items()}
            additions = self._archiver.additions(batch, decoded, reached, erased, whole=reached == read)

            with self._store.write() as connection:
                # The fence: a worker that stalled, or shares a partition for a moment, finds that it is too late.
                now_stream, now_stored = self._state(connection, read)
                if (now_stored, now_stream.settled, now_stream.erasures) != (stored, stream.settled, stream.erasures):
                    continue
                if not all(addition.follows_on(connection) for addition in additions):
                    continue
                for addition in additions:
                    addition.store(connection)
                if packed:
                    segments.add(connection, stream.id, packed)
                    if changed is None and now_stream.settled and _precedes_a_load(connection, stream, versions):
                        streams.update(connection, stream.id, stale=True)
                    streams.add_notes(connection, stream.id, [n for n in decoded.notes if n not in now_stream.notes])
                if (
                    presence := merged_presence(now_stream.fields_present, decoded.presence)
                ) != now_stream.fields_present:
                    streams.update(connection, stream.id, presence=presence)
                if reread:
                    segments.add_reread(connection, stream.id, reread)
                dead_letters.add(connection, stream.table_name, rejected, self._clock())
                inputs.advance(connection, stream.id, {input_id: span.stop for input_id, span in due.items()}, last)
                if stopped and run_began is None:
                    streams.update(connection, stream.id, stopped=stopped)
            return Taken(len(versions), rejected, stopped, any(addition.packed for addition in additions))

    def unseen_fields(self) -> list[str]:
        """A line for each field that the definitions use and no record has had so far."""
        return [
            f"no record of table '{self.stream.table_name}' has the field '{name}'"
            + (f"; did you mean '{near}'?" if near else "")
            for name, near in self.decoder.never_seen().items()
            if name in self._used or name not in self.stream.columns  # as a declared envelope's paths are not
        ]

    def _state(self, connection: sa.Connection, read: Mapping[int, range]) -> tuple[streams.Stream, dict[int, int]]:
        stream, offsets = streams.find(connection, self.stream.id), inputs.offsets(connection, self.stream.id)
        stored = {input_id: offsets.get(input_id, 0) for input_id in read}
        if stream is None or stream.table_name != self.stream.table_name:  # it was dropped or renamed
            raise OutOfStep
        if any(stored[input_id] < span.start for input_id, span in read.items()):
            raise OutOfStep
        return stream, stored

    def _excess(
        self, connection: sa.Connection, stream: streams.Stream, rejected: list[Rejected], run_began: int | None
    ) -> list[Rejected]:
        """The rejects that the error limit has no room for."""
        if not rejected:
            return []
        since = stream.errors_count_from(self._clock(), run_began)
        room = self._definitions.limits.max_errors - dead_letters.count(connection, stream.table_name, since)
        return rejected[max(0, room) :]


def too_many_errors(limit: int, letter: Rejected) -> str:
    return f"more than {limit:,} records could not be read (max_errors); the next one: {letter.reason}"


def decoder_for(d: Definitions, stream: streams.Stream, store: Store | sa.Connection) -> Decoder:
    """It reads the schemas in the store first. It saves those that it fetches, unless it is given only a connection."""
    schemas: Schemas = StoredSchemas(store) if isinstance(store, Store) else message_schemas.every(store)
    table, days = stream.table_name, Periods.from_definitions(d, "daily")
    return Decoder(
        d.tables[table],
        stream.columns | kept_columns(d, table),
        Registry(schemas=schemas),
        days,
        used_columns(d, table),
        {name for one in d.tables.values() for r in one.rollups.values() if r.table == table for name in r.field},
    )


def _precedes_a_load(connection: sa.Connection, stream: streams.Stream, versions: pl.DataFrame) -> bool:
    until = loads.judged_until(connection, stream.table_name, "updated_at" in stream.reading)
    return until is not None and (versions[AT] <= until).any()


def _within(frame: pl.DataFrame, spans: Mapping[int, range]) -> pl.DataFrame:
    return frame.filter(within({input_id: [span] for input_id, span in spans.items()}))
