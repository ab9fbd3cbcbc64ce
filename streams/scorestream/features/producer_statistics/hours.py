"""The steps that turn reports into hourly statistics, and publish the hours that have finished."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict

import orjson
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from scorestream.clock import HOUR, SECOND, to_datetime
from scorestream.connectors.kafka.admin import KafkaAway, explain
from scorestream.errors import ScorestreamError
from scorestream.features.producer_statistics import tables
from scorestream.producer.hourly import read_report
from scorestream.producer.report import HourReport
from scorestream.storage.database import Store

STATISTICS = "producer-statistics"  # the role of the topic
GRACE = 30 * SECOND  # for the last reports of an hour, so that it is seldom published twice
_HOURS_A_TURN = 100  # keeps write transactions short

log = logging.getLogger(__name__)


def apply_reports(store: Store, values: Iterable[bytes | None]) -> None:
    """Safe to repeat, in any order and from several workers. Whatever is no report is skipped, with a warning."""
    by_hour: defaultdict[object, list[HourReport]] = defaultdict(list)
    faults = []
    for value in filter(None, values):
        try:
            report = read_report(value)
        except ScorestreamError as fault:
            faults.append(fault)
        else:
            by_hour[report.role, report.identity, report.topic, report.hour].append(report)
    if faults:
        log.warning("Skipped %d messages that are not producer reports; the first: %.200s", len(faults), faults[0])
    groups = list(by_hour.values())
    for start in range(0, len(groups), _HOURS_A_TURN):
        with store.write() as connection:
            for reports in groups[start : start + _HOURS_A_TURN]:
                tables.add(connection, reports)


def publish_finished(store: Store, producer: Producer, topic: str, now: int, timeout: float = 30) -> None:
    """Sends each finished hour that is new or has changed, at least once. Raises `ScorestreamError` if Kafka fails."""
    while True:
        with store.read() as connection:
            hours = tables.unpublished(connection, now - HOUR - GRACE, _HOURS_A_TURN)
        if not hours:
            return
        _send(producer, topic, hours, timeout)
        with store.write() as connection:
            tables.mark_published(connection, hours)


def _send(producer: Producer, topic: str, hours: list[tables.Hour], timeout: float) -> None:
    errors = []

    def note(error: KafkaError | None, _: Message) -> None:
        if error is not None:
            errors.append(error)

    try:
        for hour in hours:
            fields = asdict(hour)
            value = {**fields.pop("of"), "collection_time": to_datetime(fields.pop("start")), **fields}
            key = [value[name] for name in ("role", "type", "table", "id", "domain", "topic", "collection_time")]
            producer.produce(topic, _json(value), _json(key), callback=note)
        unanswered = producer.flush(timeout)
    except KafkaException as refusal:
        raise explain(refusal.args[0], f"write to topic '{topic}'") from None
    if errors:
        raise explain(errors[0], f"write to topic '{topic}'")
    if unanswered:
        producer.purge()  # they are sent again from the store, and would otherwise pile up
        raise KafkaAway(f"no answer from Kafka within {timeout:g} s, writing to topic '{topic}'")


def _json(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_UTC_Z)
