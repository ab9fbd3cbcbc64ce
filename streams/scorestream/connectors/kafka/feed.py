"""The one way in which agents read Kafka: whole batches, from offsets that the agent's own records give."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Generic

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from scorestream.clock import SECOND, Clock
from scorestream.cluster_names import DEFAULT, qualified
from scorestream.connectors.kafka.admin import AccessDenied, KafkaAway, Partition, explain
from scorestream.connectors.kafka.batch import Batch, BatchBuilder, Context, Extent
from scorestream.connectors.kafka.clusters import settings_on
from scorestream.connectors.kafka.config import client_config, open_client
from scorestream.connectors.kafka.membership import Membership
from scorestream.connectors.kafka.producers import consumer_meter
from scorestream.connectors.kafka.topics import own_topics
from scorestream.settings import Settings

log = logging.getLogger(__name__)

MOST_MESSAGES = 50_000
MOST_BYTES = 128 << 20
SHORT_WAIT, LONG_WAIT = 0.1, 0.5
_QUEUE = {"queued.max.messages.kbytes": 32 << 10}  # unless the user's properties say otherwise
_AT_A_TIME = 2_000  # few enough to stay in the processor's cache
_LINGER, _LEAST_LINGER = 0.05, 0.005  # seconds that a message may wait for others: in a backlog, and otherwise
_BACKLOG = 10_000  # messages in a batch or behind it, after which the next is not put off
_REFRESH = 2.0  # seconds between calls of `starts`


class Feed(Generic[Context]):
    """`starts` gives the partitions to read, each with its first offset, and anything that the agent needs with them.

    It is asked again every few seconds, and reading starts anew whenever the partitions or that context differ. With
    `shared`, the role's consumer group divides the partitions among workers. Only `nudge`, `rewind` and `done` may be
    called from a second thread.

    `vet` is asked whether the partitions may be read, each time that reading starts anew. With it, reading also starts
    anew whenever a connection breaks, since the broker that comes back may hold other messages.

    A request waits up to `wait` seconds for a message. A longer one costs less at rest, and delays a start or a stop.
    """

    def __init__(
        self,
        settings: Settings,
        role: str,
        starts: Callable[[], tuple[Mapping[Partition, int], Context]],
        clock: Clock,
        shared: bool,
        vet: Callable[[Context, Collection[Partition]], bool] | None = None,
        cluster: str = DEFAULT,
        wait: float = SHORT_WAIT,
    ) -> None:
        self._settings, self._role, self._starts, self._shared = settings_on(settings, cluster), role, starts, shared
        self._clock, self._vet, self._wait = clock, vet, wait
        self._consumer: Consumer | None = None
        self._membership: Membership | None = None
        self._meter = consumer_meter(settings, qualified(self._settings.group(role), cluster), clock)
        self._next: dict[Partition, int] = {}
        self._context: Context | None = None
        self._finished: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._nudged, self._refreshed = threading.Event(), 0
        self._handed_over = self._interval = 0.0
        self._rewinding = self._announced = False

    def next_batch(self, wanted: threading.Event | None = None, *, patient: bool = True) -> Batch[Context] | None:
        """Reads on while there is a backlog, and until `wanted`, if given, is set. None if there is nothing yet.

        A small batch costs nearly as much as a large one. So with `wanted`, a message that comes within the commit
        interval of the last batch waits that long for others. A larger batch takes longer to score, so less of the
        interval follows it, and none in a backlog.

        Unless it is `patient`, it waits only a moment for a first message, so that one thread can serve several feeds.
        """
        if self._due():
            self._refresh()
            return None  # rather than wait at once, since the nudge may have been the caller's signal to stop
        if self._consumer is None or self._context is None or not self._next:
            self._nudged.wait(_REFRESH if patient else 0)
            return None
        read = BatchBuilder(list(self._next))
        self._read(read, self._consumer, 1, SHORT_WAIT)
        while patient and read.is_empty and not self._due():
            self._read(read, self._consumer, 1, self._wait)
        if wanted and not read.is_empty and time.monotonic() < self._handed_over + self._interval:
            self._nudged.wait(self._interval)  # in the consumer, each arrival would wake it
        has_more = False
        while not read.is_empty and not self._rewinding and read.count < MOST_MESSAGES and read.size < MOST_BYTES:
            linger = _LINGER if (has_more and not read.ends) or (wanted and not wanted.is_set()) else _LEAST_LINGER
            has_more = self._read(read, self._consumer, _AT_A_TIME, linger)
            if not has_more and (not wanted or wanted.is_set()):
                break
        if read.is_empty or self._rewinding:
            return None
        batch = read.batch(self._context, self._next)
        self._next |= {partition: span.stop for partition, span in batch.extent.spans.items()}
        unread = sum(max(0, _end(self._consumer, at) - self._next[at]) for at in batch.extent.spans)
        self._interval = self._settings.commit_interval * max(0, 1 - (read.count + unread) / _BACKLOG)
        self._handed_over = time.monotonic()
        return batch

    def done(self, extent: Extent) -> None:
        """The agent has dealt with a batch. Its offsets go to the group, which is where lag tools look."""
        self._finished.update({partition: span.stop for partition, span in extent.spans.items()})
        for topic, (messages, size) in extent.sizes.items():
            self._meter.record(topic, messages, size, self._lag(topic))

    def nudge(self) -> None:
        """Ends a wait for messages, and asks `starts` again."""
        self._nudged.set()

    def rewind(self) -> None:
        """Drops what is read ahead, and starts again from what `starts` gives."""
        self._rewinding = True
        self.nudge()

    def close(self) -> None:
        self._commit()
        for client in (self._membership, self._consumer, self._meter):
            if client is not None:
                client.close()

    def _due(self) -> bool:
        return self._nudged.is_set() or abs(self._clock() - self._refreshed) >= _REFRESH * SECOND

    def _refresh(self) -> None:
        self._nudged.clear()
        self._commit()
        if self._rewinding:
            self._rewinding, self._context = False, None
        offsets, context = self._starts()
        topics = sorted({topic for topic, _ in offsets})
        if self._shared and offsets:
            self._membership = self._membership or Membership(self._settings, self._role, self.nudge)
            offsets = {at: offsets[at] for at in self._membership.share(topics) if at in offsets}
        if context != self._context or offsets.keys() != self._next.keys():
            if self._vet and offsets:
                self._context = None  # nothing is read until it has agreed
                if not self._vet(context, offsets.keys()):
                    return
            self._next, self._context = dict(offsets), context
            self._finished, self._committed = dict(offsets), dict(offsets)
            self._assign()
        if self._consumer is not None:
            self._ends = {at: _end(self._consumer, at) for at in self._next}
            for topic in topics:
                self._meter.record(topic, 0, 0, self._lag(topic))
        self._refreshed = self._clock()

    def _assign(self) -> None:
        if self._consumer is None and self._next:
            overrides = {"group.id": self._settings.group(self._role), "enable.partition.eof": True}
            # It joins no group, so this only limits how long closing waits for a commit while Kafka is away.
            overrides |= {"group.protocol": "classic", "session.timeout.ms": 2_000}
            # Where an agent keeps its own offsets, one that is gone is for it to judge: never skip ahead.
            overrides["auto.offset.reset"] = "error" if min(self._next.values()) >= 0 else "earliest"
            if self._vet:
                overrides["error_cb"] = lambda _: self.rewind()
            config = client_config(self._settings, fetch_wait_max_ms=round(1000 * self._wait), **overrides)
            self._consumer = open_client(Consumer, _QUEUE | config)
        if self._consumer is not None:
            self._consumer.assign([TopicPartition(*partition, offset) for partition, offset in self._next.items()])

    def _read(self, read: BatchBuilder, consumer: Consumer, most: int, seconds: float) -> bool:
        """Whether more may be waiting: that many came, counting the partitions' ends."""
        chunk = consumer.consume(most, seconds)
        is_full = len(chunk) == most
        if chunk and not self._announced:
            self._announced, topics = (
                True,
                sorted({qualified(topic, self._settings.cluster) for topic, _ in self._next}),
            )
            level = logging.DEBUG if {*topics} <= own_topics(self._settings).keys() else logging.INFO
            log.log(level, "%s is reading from %s", self._role.capitalize(), ", ".join(topics))
        if any(map(Message.error, chunk)):
            ends = filter(None, (self._event(event) for event in chunk if event.error()))
            read.ends |= {partition: end for partition, end in ends if end > self._next[partition]}
            chunk = [message for message in chunk if not message.error()]
        read.add(chunk)
        return is_full

    def _event(self, event: Message) -> tuple[Partition, int] | None:
        """A partition's end, which may lie past its last message, since transaction markers take offsets."""
        error, topic = event.error(), event.topic()
        if error is None or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
            return None
        if error.code() == KafkaError._PARTITION_EOF:
            return (topic or "", event.partition() or 0), event.offset() or 0
        trouble = explain(error, f"read topic '{qualified(topic or '', self._settings.cluster)}'")
        self.rewind()  # librdkafka may have skipped past what it could not read
        if isinstance(trouble, AccessDenied) or error.fatal():
            raise trouble
        log.log(logging.DEBUG if isinstance(trouble, KafkaAway) else logging.WARNING, "%s", trouble)
        time.sleep(_REFRESH / 2)
        return None

    def _lag(self, topic: str) -> dict[int, int]:
        return {at[1]: max(0, end - self._finished.get(at, end)) for at, end in self._ends.items() if at[0] == topic}

    def _commit(self) -> None:
        offsets = dict(self._finished.copy().items() - self._committed.items())
        self._committed |= offsets
        if self._membership:
            self._membership.commit(offsets)
        elif offsets and self._consumer is not None and not self._settings.read_only:
            try:
                self._consumer.commit(
                    offsets=[TopicPartition(*at, offset) for at, offset in offsets.items()], asynchronous=True
                )
            except KafkaException as error:
                log.debug("Offsets were not committed: %s", error)


def _end(consumer: Consumer, partition: Partition) -> int:
    """As the last fetch gave it."""
    return consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]
