"""What every suite is handed: the options, a broker, scratch folders and topics that hold the workload."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polars as pl
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.messages import AVRO_ID, Encode, avro_schema
from scorestream.clock import DAY, system_clock, to_datetime
from scorestream.errors import ScorestreamError
from scorestream.local.broker import LocalBroker
from scorestream.local.demo import workload
from tests.support.registry import schema_registry

PARTITIONS = max(4, os.cpu_count() or 1)

# The year ends with the latest Tuesday, so the workload is the same on any day but for its dates.
UNTIL = (system_clock() + DAY) // (7 * DAY) * (7 * DAY) - DAY
FIRST_DAY, LAST_DAY = (to_datetime(UNTIL - days * DAY).date() for days in (365, 1))


@dataclass
class Bench:
    scratch: Path
    cleanup: ExitStack
    changes: int = 1_000_000
    runs: int = 3
    contenders: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    scale: int = 0  # changes in the suite of that name; by default ten times `changes`
    _topics: dict[object, str] = field(default_factory=dict)

    @cached_property
    def broker(self) -> LocalBroker:
        """The benchmark's own, which starts on first use."""
        return self.cleanup.enter_context(LocalBroker())

    @property
    def brokers(self) -> str:
        return self.broker.address

    @cached_property
    def registry(self) -> dict[str, str]:
        """The variables that lead to a mock Schema Registry with the workload's Avro schema."""
        return self.cleanup.enter_context(schema_registry({AVRO_ID: {"schema": avro_schema()}}))

    def folder(self, name: str) -> Path:
        """A new, empty folder. Its name is unique, and fit for a topic or a group too."""
        return Path(mkdtemp(prefix=f"{name}-", dir=self.scratch))

    def logged(self, prefix: str) -> int:
        """The bytes that the broker holds for the topics whose names begin with `prefix`."""
        return sum(path.stat().st_size for path in self.broker.data.glob(f"kafka/{prefix}*/*.log"))

    def producer(self, more: Mapping[str, Any] | None = None, kind: Callable[..., Producer] = Producer) -> Producer:
        config = {"bootstrap.servers": self.brokers, "compression.type": "lz4", "enable.idempotence": True}
        return kind({**config, "log_level": 3, **(more or {})})

    def topic(self, name: str, messages: Iterable[pl.DataFrame] = ()) -> str:
        """A new topic, filled from frames of `key` and `value`."""
        topic = self.folder(name).name
        admin = AdminClient({"bootstrap.servers": self.brokers})
        admin.create_topics([NewTopic(topic, PARTITIONS, 1)])[topic].result()
        self.fill(topic, messages)
        return topic

    def fill(self, topic: str, messages: Iterable[pl.DataFrame], *, at_once: bool = False) -> None:
        """`at_once`, they are one transaction, so a consumer that is running finds them as a backlog."""
        failures: list[object] = []
        config = {"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        transactional = {"transactional.id": topic, "transaction.timeout.ms": 900_000}
        producer = self.producer(config | transactional if at_once else config)
        if at_once:
            producer.init_transactions()
            producer.begin_transaction()
        for frame in messages:
            for part in frame.select("key", "value").iter_slices(20_000):
                for key, value in part.iter_rows():
                    producer.produce(topic, value, key)
                while len(producer) > 50_000:
                    producer.poll(0.01)
        producer.flush()
        if failures:
            raise ScorestreamError(f"Could not fill {topic}: {failures[0]}")
        if at_once:
            producer.commit_transaction()

    def shared(self, key: object, name: str, messages: Iterable[pl.DataFrame]) -> str:
        """A topic that is filled only the first time that `key` is asked for, so add nothing to it."""
        if key not in self._topics:
            self._topics[key] = self.topic(name, messages)
        return self._topics[key]

    def incidents(
        self, changes: int, *, shuffled: bool = False, debezium: bool = False, encode: Encode | None = None
    ) -> str:
        """A shared topic that holds the workload."""
        messages = workload.incidents(changes, UNTIL, shuffled=shuffled, debezium=debezium)
        return self.shared((changes, shuffled, debezium, encode), "incident", encode(messages) if encode else messages)
