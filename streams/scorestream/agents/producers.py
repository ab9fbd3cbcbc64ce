"""Reports of producers and consumers to hourly statistics, and finished hours to their topic."""

import logging
import threading
import time
from functools import cached_property

from scorestream.agents.worker import Worker
from scorestream.kafka.admin import AccessDenied, Admin, KafkaAway, Partition, TopicMissing
from scorestream.kafka.batch import Batch
from scorestream.kafka.producers import system_producer
from scorestream.pipeline.producers import STATISTICS, apply_reports, publish_finished
from scorestream.producer.report import REPORTS
from scorestream.producer.wrapper import Producer
from scorestream.store import producers

log = logging.getLogger(__name__)

_ASK_EVERY = 10.0  # seconds between looks at the report topic, and for finished hours


def attach(worker: Worker) -> None:
    if "upkeep" in worker.settings.roles and not worker.settings.read_only:
        statistics = _Statistics(worker)
        worker.every("statistics", _ASK_EVERY, statistics.publish)
        worker.last_steps.append(statistics.finish)


class _Statistics:
    """The leading worker's job. A topic of these that goes missing is warned of, and does not stop the scoring."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._admin = worker.closing.enter_context(Admin(worker.settings))
        self._topic_id = ""
        self._firsts: dict[Partition, int] = {}
        self._asked = -_ASK_EVERY
        self._finishing = False
        self._warned: set[str] = set()
        self._feed = worker.fed("producers", self._starts, lambda batch: batch, self._take, shared=False)

    def publish(self) -> None:
        worker, settings = self._worker, self._worker.settings
        if self._finishing or worker.leads():
            try:
                topic = settings.topic(STATISTICS)
                publish_finished(worker.store, self._producer, topic, worker.clock(), settings.broker_timeout)
            except (TopicMissing, AccessDenied) as trouble:
                self._warn(trouble)

    def finish(self) -> None:
        """Takes in all that the topic holds now, once the agents have stopped, and publishes."""
        self._finishing, at_once = True, threading.Event()
        at_once.set()
        self._feed.rewind()
        ends = self._admin.end_offsets(self._starts()[0])
        progressed = time.monotonic()
        while any(offset < ends.get(partition, 0) for partition, offset in self._starts()[0].items()):
            if batch := self._feed.next_batch(at_once):
                self._take(batch)
                self._feed.done(batch.extent)
                progressed = time.monotonic()
            elif time.monotonic() > progressed + self._worker.settings.broker_timeout:
                raise KafkaAway(f"no answer from Kafka, reading topic '{self._worker.settings.topic(REPORTS)}'")
        self.publish()

    @cached_property
    def _producer(self) -> Producer:
        return self._worker.closing.enter_context(system_producer(self._worker.settings, "statistics"))

    def _starts(self) -> tuple[dict[Partition, int], str]:
        if not (self._finishing or self._worker.leads()):
            return {}, ""
        if time.monotonic() >= self._asked + _ASK_EVERY:
            self._look_at_topic()
        with self._worker.store.read() as connection:
            read = producers.offsets(connection, self._topic_id)
        return {at: max(first, read.get(at[1], 0)) for at, first in self._firsts.items()}, self._topic_id

    def _look_at_topic(self) -> None:
        try:
            [topic] = self._admin.describe([self._worker.settings.topic(REPORTS)]).values()
            self._topic_id, self._firsts = topic.id, self._admin.start_offsets(topic.partitions)
        except (TopicMissing, AccessDenied) as trouble:
            self._firsts = {}
            self._warn(trouble)
        self._asked = time.monotonic()

    def _take(self, batch: Batch[str]) -> None:
        apply_reports(self._worker.store, batch.values.to_list())
        stops = {at[1]: span.stop for at, span in batch.extent.spans.items()}
        with self._worker.store.write() as connection:
            producers.advance(connection, batch.context, stops)

    def _warn(self, trouble: Exception) -> None:
        if str(trouble) not in self._warned:
            self._warned.add(str(trouble))
            log.warning("Producer statistics are held up: %s", trouble)
