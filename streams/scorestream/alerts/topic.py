"""Alerts to their topic. `topics/alerts.yaml` describes the messages."""

import time
from collections.abc import Sequence
from contextlib import closing

import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from scorestream.clock import to_datetime
from scorestream.kafka.admin import Admin, KafkaAway, explain
from scorestream.kafka.config import client_config, open_client
from scorestream.publishing.sending import Sender
from scorestream.settings import Settings
from scorestream.store.alerts import Alert

ALERTS = "alerts"  # the role of the topic


def publish(settings: Settings, alerts: Sequence[Alert]) -> None:
    """Leaves out those that the topic holds, as it does if a worker died just after sending them."""
    with Admin(settings) as admin:
        admin.ensure_own_topics([ALERTS])
    held = _keys_held(settings)
    with closing(Sender(settings, ALERTS)) as sender:
        sender.send((key, _value(alert), ()) for alert in alerts if (key := _key(alert)) not in held)


def _key(alert: Alert) -> bytes:
    return orjson.dumps([alert.rule, alert.kind, to_datetime(alert.start)], option=orjson.OPT_UTC_Z)


def _value(alert: Alert) -> bytes:
    fields = {key: value for key, value in alert._asdict().items() if key != "channel"}
    times = {key: to_datetime(fields[key]) for key in ("at", "start")}
    return orjson.dumps(fields | times, option=orjson.OPT_UTC_Z)


def _keys_held(settings: Settings) -> set[bytes | None]:
    topic, keys = settings.topic(ALERTS), set()
    config = client_config(settings, group_id=settings.group("upkeep"), enable_partition_eof=True, fetch_wait_max_ms=20)
    with open_client(Consumer, config) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        heard = time.monotonic()
        while time.monotonic() < heard + settings.broker_timeout:
            for message in consumer.consume(1_000, 0.05):
                if (error := message.error()) is None:
                    keys.add(message.key())
                    heard = time.monotonic()
                elif error.code() == KafkaError._PARTITION_EOF:
                    return keys
                elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
                    raise explain(error, f"read topic '{topic}'")
    raise KafkaAway(f"no answer from Kafka, reading topic '{topic}'")
