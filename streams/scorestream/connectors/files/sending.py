"""Sending a file's records to its table's topic."""

from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from scorestream.clock import Clock, system_clock
from scorestream.connectors.files.opening import name_of
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.formats.batches import TIME, Messages, Rows
from scorestream.connectors.formats.decoder import Decoder
from scorestream.connectors.formats.headers import load_headers
from scorestream.connectors.kafka.admin import AccessDenied, Admin, KafkaAway, TopicMissing, explain
from scorestream.connectors.kafka.clusters import settings_on
from scorestream.connectors.kafka.config import user_properties
from scorestream.connectors.kafka.producers import system_producer
from scorestream.engine.versions import OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import kept_columns, used_columns
from scorestream.producer.report import REPORTS
from scorestream.progress import OnProgress
from scorestream.settings import Settings

_QUEUED_KB = 64 << 10
_WAIT = 0.05  # seconds; short, so that Ctrl-C and a failed send are noticed


def topic_of(definitions: Definitions, table: str) -> str:
    if not definitions.tables[table].topics:
        raise UsageError(f"table {table!r} has no `topics` to send to")
    return definitions.tables[table].topics[0]


def send_file(
    settings: Settings,
    definitions: Definitions,
    table: str,
    path: str | Path,
    *,
    cluster: str | None = None,
    clock: Clock = system_clock,
    on_progress: OnProgress | None = None,
) -> int:
    """Sends every record to the table's first topic, and gives their number once the broker has them all.

    They go to `cluster`, or else to the table's first. A record that does not fit the definitions is sent like
    any other: it is for `run` to reject.
    """
    topic, columns = topic_of(definitions, table), kept_columns(definitions, table)
    settings = settings_on(settings, cluster or definitions.tables[table].clusters[0])
    decoder = Decoder(definitions.tables[table], columns)
    batches = read_file(
        path,
        definitions.tables[table],
        columns,
        input_id=0,
        loaded_at=clock(),
        on_progress=on_progress,
        used=used_columns(definitions, table),
        name=table,
        first_load=False,
    )
    # Read ahead, so that a wrong file is refused before a topic is made for it.
    first = next(batches, None)
    ensure_topics(settings, topic)
    messages = (_keyed(batch, decoder) for batch in chain([first] if first else [], batches))
    with closing(Sender(settings, "produce", table, topic, name_of(path))) as sender:
        return sender.send(messages)


def ensure_topics(settings: Settings, topic: str) -> None:
    with Admin(settings) as admin:
        admin.ensure_record_topic(topic)
        # Without this topic the records still go; the producer says that its statistics do not.
        with suppress(AccessDenied, TopicMissing):
            admin.ensure_own_topics([REPORTS])


def _keyed(batch: Messages | Rows, decoder: Decoder) -> Messages:
    """A dump's own keys stay, as its tombstones must reach the partitions of their records."""
    messages = Messages(batch.offsets, batch.values) if isinstance(batch, Rows) else batch
    keys = messages.keys
    if keys is None:
        keys = decoder.keys_of(batch)
    elif None in keys:
        keys = [derived if own is None else own for own, derived in zip(keys, decoder.keys_of(batch), strict=True)]
    loaded = load_headers(batch)
    return replace(messages, keys=keys, headers=[loaded] * len(keys) if loaded else messages.headers)


class Sender:
    """`file` names what is sent, for errors. After one, it is good only for closing."""

    def __init__(self, settings: Settings, producer_id: str, table: str, topic: str, file: str) -> None:
        self._topic = topic
        self._file = file
        self._failures: list[KafkaError] = []
        defaults = {
            "linger.ms": 20,
            "queue.buffering.max.kbytes": _QUEUED_KB,
            "message.timeout.ms": max(int(settings.broker_timeout * 1000), 1000),
        }
        config: dict[str, Any] = {
            name: value for name, value in defaults.items() if name not in user_properties(settings)
        }
        self._producer = system_producer(
            settings, producer_id, table=table, on_delivery=self._note, delivery_report_only_error=True, **config
        )

    def send(self, batches: Iterable[Messages]) -> int:
        """Gives their number once the broker has them all."""
        count = 0
        try:
            for batch in batches:
                self._queue(batch)
                count += len(batch.values)
            while self._producer.flush(_WAIT):
                self._check()
            self._check()
        except BaseException:
            # Closing would wait for all that is queued.
            self._producer.purge()
            raise
        return count

    def close(self) -> None:
        self._producer.close()

    def _queue(self, batch: Messages) -> None:
        produce, topic = self._producer.produce, self._topic
        times = (batch.offsets[TIME] // 1000).to_list()
        sends = zip(batch.values, batch.keys or repeat(None), times, batch.headers or repeat(None), strict=False)
        for index, (value, key, time, headers) in enumerate(sends):
            while True:
                try:
                    produce(topic, value, key, -1, None, None, time, headers)
                    break
                except BufferError:
                    self._producer.poll(_WAIT)
                    self._check()
                except KafkaException as error:
                    self._check()
                    record = f"record {batch.offsets[OFFSET][index]} of {self._file} ({len(value or b''):,} bytes)"
                    raise self._refusal(error.args[0], record) from None
        self._producer.poll(0)
        self._check()

    def _note(self, error: KafkaError, message: Message) -> None:
        self._failures.append(error)

    def _check(self) -> None:
        if self._failures:
            raise self._refusal(self._failures[0], f"all of {self._file}")

    def _refusal(self, error: KafkaError, what: str) -> ScorestreamError:
        refusal = explain(error, f"send {what} to topic '{self._topic}'")
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            return ScorestreamError(
                f"{refusal}; see SCORESTREAM_KAFKA_MESSAGE_MAX_BYTES and the topic's max.message.bytes"
            )
        if isinstance(refusal, KafkaAway):
            return KafkaAway(f"{refusal}; the broker stopped answering, and sending it again is safe")
        return refusal
