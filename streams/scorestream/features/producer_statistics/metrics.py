"""Totals of producers and consumers.

They begin again each day, which Prometheus takes as a counter's reset. A total over all hours would instead fall a
little whenever the cleaner deleted one, and be read as a burst of its whole size.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import unique

from scorestream.clock import DAY
from scorestream.features.producer_statistics import tables
from scorestream.features.producer_statistics.tables import Client, Hour
from scorestream.query.snapshot import Snapshot
from scorestream.runtime.metrics.names import Metrics, Sample

ROLE = "kafka_admin"

_PRODUCER = "type table id topic domain"


@unique
class ClientMetric(Metrics):
    PRODUCER_MESSAGES_TOTAL = "counter", _PRODUCER, "Acknowledged messages since midnight UTC"
    PRODUCER_BYTES_TOTAL = "counter", _PRODUCER, "Their keys, values and headers"
    PRODUCER_FAILED_MESSAGES_TOTAL = "counter", _PRODUCER, "Failed sends since midnight UTC"
    PRODUCER_ABORTED_MESSAGES_TOTAL = "counter", _PRODUCER, "Messages in aborted transactions since midnight UTC"
    CONSUMER_MESSAGES_TOTAL = "counter", "group topic", "Messages that one of our groups has read since midnight UTC"
    CONSUMER_BYTES_TOTAL = "counter", "group topic", "Their bytes"
    CONSUMER_LAG_MESSAGES = "gauge", "group topic", "The group's lag at its latest report"
    CONSUMER_CATCH_UP_SECONDS = "gauge", "group topic", "Its estimated time to catch up"


def domain_samples(snapshot: Snapshot, domains: Collection[str] | None) -> Iterator[Sample]:
    """Of the producers in those very domains, or with None of all."""
    for producer, hours in _today(snapshot, "producer").items():
        if domains is None or producer.domain in domains:
            labels = (producer.type, producer.table, producer.id, producer.topic, producer.domain)
            yield ClientMetric.PRODUCER_MESSAGES_TOTAL, labels, sum(hour.messages for hour in hours)
            yield ClientMetric.PRODUCER_BYTES_TOTAL, labels, sum(hour.bytes for hour in hours)
            yield ClientMetric.PRODUCER_FAILED_MESSAGES_TOTAL, labels, sum(hour.failed for hour in hours)
            yield ClientMetric.PRODUCER_ABORTED_MESSAGES_TOTAL, labels, sum(hour.aborted for hour in hours)


def samples(snapshot: Snapshot) -> Iterator[Sample]:
    for consumer, hours in _today(snapshot, "consumer").items():
        labels = (consumer.id, consumer.topic)
        yield ClientMetric.CONSUMER_MESSAGES_TOTAL, labels, sum(hour.messages for hour in hours)
        yield ClientMetric.CONSUMER_BYTES_TOTAL, labels, sum(hour.bytes for hour in hours)
        if hours and hours[-1].lag is not None:
            yield ClientMetric.CONSUMER_LAG_MESSAGES, labels, hours[-1].lag
        if hours and hours[-1].catch_up_seconds is not None:
            yield ClientMetric.CONSUMER_CATCH_UP_SECONDS, labels, hours[-1].catch_up_seconds


def _today(snapshot: Snapshot, role: str) -> dict[Client, list[Hour]]:
    """Today's hours, oldest first, of all that have reported since yesterday began."""
    midnight = snapshot.now // DAY * DAY
    found: dict[Client, list[Hour]] = defaultdict(list)
    for hour in tables.hours(snapshot.connection, role, midnight - DAY, midnight + DAY):
        found[hour.of] += [hour] if hour.start >= midnight else []
    return found
