"""Where pulled changes go: to the table's topic, or with no broker straight into the store."""

from collections.abc import Sequence
from typing import Protocol

import orjson
import polars as pl

from scorestream.clock import Clock
from scorestream.connectors.files.sending import Sender, ensure_topics, topic_of
from scorestream.connectors.formats.batches import TIME, Headers, Messages
from scorestream.connectors.formats.headers import FILE_ROW, LOADED
from scorestream.connectors.formats.keys import message_keys
from scorestream.connectors.kafka.clusters import settings_on
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.errors import ScorestreamError
from scorestream.features.pull.changes import Change
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.table import Table
from scorestream.pipeline.ingest.intake import Intake, OutOfStep
from scorestream.settings import Settings
from scorestream.storage import generations, inputs, streams
from scorestream.storage.database import Store

# As for a file's row, a field that the account may not read is then unknown rather than empty.
_AS_ROW: Headers = [(LOADED, FILE_ROW)]


class Interrupted(ScorestreamError):
    """Other work has come between. Nothing is wrong with the table, and a later poll goes on."""


class Destination(Protocol):
    def send(self, changes: Sequence[Change], first: int) -> None:
        """It returns once all are safe. Their messages are numbered from `first`, and no number is given twice."""

    def reach(self, until: int) -> None:
        """All changes from before that instant have been sent."""

    def close(self) -> None: ...


class ToTopic:
    def __init__(self, settings: Settings, d: Definitions, table: str, clock: Clock) -> None:
        self._table, self._clock, topic = d.tables[table], clock, topic_of(d, table)
        settings = settings_on(settings, self._table.clusters[0])
        ensure_topics(settings, topic)
        self._sender = Sender(settings, "pull", table, topic, f"the pull of '{table}'")

    def send(self, changes: Sequence[Change], first: int) -> None:
        self._sender.send([_messages(self._table, changes, 0, first, self._clock())])

    def reach(self, until: int) -> None:
        """The workers' watermark check passes that on, once they have read the topic so far."""

    def close(self) -> None:
        self._sender.close()


class ToStore:
    def __init__(self, store: Store, d: Definitions, table: str, clock: Clock) -> None:
        self._store, self._table, self._clock = store, d.tables[table], clock
        with store.write() as connection:
            number = generations.served(connection).streams.get(table, 0)
            if not (stream := streams.find(connection, number)):
                raise Interrupted(f"table '{table}' is not served yet")
            own = (at.input for at in inputs.positions_of(connection, [number]) if at.input.is_pull)
            self._input = (next(own, None) or inputs.register_pull(connection, table, clock())).id
        self._intake = Intake(store, d, stream, clock)

    def send(self, changes: Sequence[Change], first: int) -> None:
        stream = self._intake.stream
        with self._store.read() as connection:
            # A new stream is filled from the archive only once, so it would lack what this one takes in afterwards.
            if any(one.streams.get(stream.table_name) != stream.id for one in generations.active(connection)):
                raise Interrupted(f"table '{stream.table_name}' is being rebuilt; pull it again afterwards")
        batch = _messages(self._table, changes, self._input, first, self._clock())
        try:
            read = {self._input: range(first + len(batch.values))}
            taken = self._intake.take(batch, self._intake.decoder.decode(batch), read)
        except OutOfStep:
            raise Interrupted("the definitions were replaced meanwhile; pull again") from None
        if taken.stopped:
            way_on = f"'scorestream resume {stream.table_name}' goes on from there"
            raise ScorestreamError(f"the table is stopped: {taken.stopped}; {way_on}")

    def reach(self, until: int) -> None:
        number = self._intake.stream.id
        with self._store.write() as connection:
            streams.advance_pulled(connection, number, until)
            if not inputs.reads_topics(connection, number):
                streams.advance_watermark(connection, number, until)

    def close(self) -> None:
        """It holds nothing open."""


def _messages(table: Table, changes: Sequence[Change], input_id: int, first: int, now: int) -> Messages:
    keys, values, headers = list[str](), list[bytes](), list[Headers]()
    for key, versions, sent in changes:
        if versions:
            values += map(orjson.dumps, versions)
            headers += [_AS_ROW] * len(versions)
        else:  # as each of the two envelopes spells a deletion
            at = sent.changed_at // 1000
            values.append(orjson.dumps({table.key[0]: key, "__deleted": "true", "__source_ts_ms": at}))
            headers.append([*_AS_ROW, ("action", b"delete"), ("collection_timestamp_ms", b"%d" % at)])
        keys += [key] * (len(versions) or 1)
    offsets = pl.select(
        pl.int_range(first, first + len(values), dtype=pl.Int64).alias(OFFSET),
        pl.lit(input_id, pl.Int32).alias(INPUT),
        pl.lit(now, pl.Int64).alias(TIME),
    )
    return Messages(offsets.select(INPUT, OFFSET, TIME), values, message_keys(pl.Series(keys), table), headers)
