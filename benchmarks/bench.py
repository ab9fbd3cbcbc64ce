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

from scorestream.clock import DAY, system_clock
from scorestream.errors import ScorestreamError
from scorestream.local.broker import LocalBroker
from scorestream.local.demo import workload

PARTITIONS = max(4, os.cpu_count() or 1)

# The year ends with the latest Tuesday, so the workload is the same on any day but for its dates.
UNTIL = (system_clock() + DAY) // (7 * DAY) * (7 * DAY) - DAY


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
    def brokers(self) -> str:
        """The address of the benchmark's own broker, which starts on first use."""
        return self.cleanup.enter_context(LocalBroker()).address

    def folder(self, name: str) -> Path:
        """A new, empty folder. Its name is unique, and fit for a topic or a group too."""
        return Path(mkdtemp(prefix=f"{name}-", dir=self.scratch))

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

    def incidents(self, changes: int, *, shuffled: bool = False, debezium: bool = False) -> str:
        """A topic that holds the workload. It is produced once and shared, so add nothing to it."""
        key = (changes, shuffled, debezium)
        if key not in self._topics:
            messages = workload.incidents(changes, UNTIL, shuffled=shuffled, debezium=debezium)
            self._topics[key] = self.topic("incident", messages)
        return self._topics[key]
