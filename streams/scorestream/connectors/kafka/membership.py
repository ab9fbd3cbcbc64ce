"""Membership of a consumer group, which gives this worker its share of some topics' partitions."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from scorestream.cluster_names import qualified
from scorestream.connectors.kafka.admin import AccessDenied, Partition, explain
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.settings import Settings

log = logging.getLogger(__name__)

_TIMES = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1_000}  # unless the user's properties have others
_LEAVING = 3.0  # seconds
_GROUP = {
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
    "topic.metadata.refresh.interval.ms": 5_000,  # so that added partitions are soon shared out
}
_REFUSALS = (KafkaError.INVALID_SESSION_TIMEOUT, KafkaError.INCONSISTENT_GROUP_PROTOCOL)


class Membership:
    """It reads no message and has its own thread, so a rebalance never waits for a batch.

    A share is only advice on dividing the work. The store's comparisons keep results right whoever does it.
    """

    def __init__(self, settings: Settings, role: str, on_change: Callable[[], None] = lambda: None) -> None:
        group = settings.group(role)
        self._group, self._on_change = qualified(group, settings.cluster), on_change
        self._consumer = open_client(Consumer, _TIMES | client_config(settings, **_GROUP, group_id=group))
        self._topics: frozenset[str] = frozenset()
        self._offsets: dict[Partition, int] = {}
        self._share: frozenset[Partition] = frozenset()
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name=f"member-{role}", daemon=True)
        self._thread.start()

    def share(self, topics: Collection[str]) -> frozenset[Partition]:
        """This worker's partitions, which are none until the group has taken it in for those topics."""
        if self._failure:
            raise self._failure
        self._topics = frozenset(topics)
        return self._share

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Soon, and without any promise."""
        self._offsets.update(offsets)

    def close(self) -> None:
        """Leaves the group. While Kafka is away that is not waited for: the session time-out does as well."""
        self._closing.set()
        self._thread.join(_LEAVING)

    def _keep_up(self) -> None:
        try:
            self._stay()
            self._commit()
        except Exception as failure:  # or the worker would go on without a share, and nobody would know
            self._failure = failure
        self._consumer.close()

    def _stay(self) -> None:
        subscribed: frozenset[str] = frozenset()
        while not self._closing.is_set():
            if (topics := self._topics) and topics != subscribed:
                self._consumer.subscribe(sorted(topics), on_assign=self._gain, on_revoke=self._lose)
                subscribed = topics
            if (event := self._consumer.poll(0.2)) is not None and (error := event.error()):
                trouble = explain(error, f"join the group '{self._group}'")
                if isinstance(trouble, AccessDenied) or error.fatal() or error.code() in _REFUSALS:
                    raise trouble
                log.debug("%s", trouble)
            self._commit()

    def _commit(self) -> None:
        due = [TopicPartition(*partition, self._offsets.pop(partition)) for partition in list(self._offsets)]
        try:
            if due:
                self._consumer.commit(offsets=due, asynchronous=True)
        except KafkaException as error:
            log.debug("Offsets of %s were not committed: %s", self._group, error)

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(one.topic, one.partition, OFFSET_END) for one in partitions])
        consumer.pause(partitions)
        self._share |= {(one.topic, one.partition) for one in partitions}
        self._on_change()

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._share -= {(one.topic, one.partition) for one in partitions}
        self._on_change()
