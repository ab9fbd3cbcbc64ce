"""The agents for producer statistics: clients' reports to hourly figures, and finished hours to their topic."""

import time
from functools import cached_property

from scorestream.connectors.kafka.admin import AccessDenied, Admin, KafkaAway, Partition, TopicMissing
from scorestream.connectors.kafka.batch import Batch
from scorestream.connectors.kafka.feed import LONG_WAIT, SHORT_WAIT, Feed
from scorestream.connectors.kafka.producers import system_producer
from scorestream.features.producer_statistics import tables
from scorestream.features.producer_statistics.hours import STATISTICS, apply_reports, publish_finished
from scorestream.producer.report import REPORTS
from scorestream.producer.wrapper import Producer
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Batches, Every, Stream, Ticks
from scorestream.runtime.worker import Worker

_INTERVAL = 10.0  # seconds between checks of the report topic, and for finished hours


class _Statistics:
    """The leading worker's job. A topic of these that goes missing is warned of, and does not stop the scoring."""

    def __init__(self, worker: Worker, name: str) -> None:
        self._worker, self._settings = worker, worker.settings
        self._admin = worker.closing.enter_context(Admin(worker.settings))
        self._firsts: dict[Partition, int] = {}
        self._topic_id, self._described, self._finishing = "", -_INTERVAL, False
        wait = LONG_WAIT if worker.retries else SHORT_WAIT  # a run that ends by itself should end soon
        self.feed = Feed(worker.settings, name, self.starts, worker.clock, shared=False, wait=wait)
        self.close = self.feed.close

    def starts(self) -> tuple[dict[Partition, int], str]:
        if not (self._finishing or self._worker.leads()):
            return {}, ""
        if time.monotonic() >= self._described + _INTERVAL:
            try:
                [topic] = self._admin.describe([self._settings.topic(REPORTS)]).values()
                self._topic_id, self._firsts = topic.id, self._admin.start_offsets(topic.partitions)
            except (TopicMissing, AccessDenied) as trouble:
                self._firsts = {}
                self._worker.warn_once(f"Producer statistics are held up: {trouble}")
            self._described = time.monotonic()
        with self._worker.store.read() as connection:
            read = tables.offsets(connection, self._topic_id)
        return {at: max(first, read.get(at[1], 0)) for at, first in self._firsts.items()}, self._topic_id

    def add(self, batch: Batch[str]) -> None:
        apply_reports(self._worker.store, batch.values.to_list())
        stops = {at[1]: span.stop for at, span in batch.extent.spans.items()}
        with self._worker.store.write() as connection:
            tables.advance(connection, batch.context, stops)

    def publish(self) -> None:
        worker, topic = self._worker, self._settings.topic(STATISTICS)
        try:
            publish_finished(worker.store, self._producer, topic, worker.clock(), self._settings.broker_timeout)
        except (TopicMissing, AccessDenied) as trouble:
            worker.warn_once(f"Producer statistics are held up: {trouble}")

    def finish(self) -> None:
        """Takes in all that the topic holds now, once the agents have stopped, and publishes."""
        self._finishing, feed = True, self.feed
        feed.rewind()
        ends, progressed = self._admin.end_offsets(self.starts()[0]), time.monotonic()
        while any(offset < ends.get(partition, 0) for partition, offset in self.starts()[0].items()):
            if batch := feed.next_batch():
                self.add(batch)
                feed.done(batch.extent)
                progressed = time.monotonic()
            elif time.monotonic() > progressed + self._settings.broker_timeout:
                raise KafkaAway(f"no answer from Kafka, reading topic '{self._settings.topic(REPORTS)}'")
        self.publish()

    @cached_property
    def _producer(self) -> Producer:
        return self._worker.closing.enter_context(system_producer(self._settings, "statistics"))


@Agent(Batches(_Statistics), name="producers", writes=True)
async def reports(batches: Stream, worker: Worker) -> None:
    """Adds up the reports of producers and consumers."""
    async for batch in batches:
        await worker.call(batch.source.add, batch.value)


@Agent(Every(_INTERVAL), writes=True, last=lambda worker: worker.resource(_Statistics, "producers").finish())
async def statistics(ticks: Ticks, worker: Worker) -> None:
    """Sends finished hours of producer statistics to their topic."""
    async for _ in ticks:
        await worker.lead(worker.resource(_Statistics, "producers").publish)
