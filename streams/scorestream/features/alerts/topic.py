"""Alerts to their topic. `topics/alerts.yaml` describes the messages."""

from collections.abc import Sequence
from contextlib import closing

import orjson
from confluent_kafka import OFFSET_BEGINNING

from scorestream.clock import to_datetime
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.features.alerts.tables import Alert
from scorestream.pipeline.publish.sending import Sender
from scorestream.settings import Settings

ALERTS = "alerts"  # the role of the topic


def publish(settings: Settings, alerts: Sequence[Alert]) -> None:
    """Leaves out those that the topic holds, as it does if a worker died just after sending them."""
    with Admin(settings) as admin:
        admin.ensure_own_topics([ALERTS])
    held = {message.key() for message in read_to_end(settings, "upkeep", settings.topic(ALERTS), {0: OFFSET_BEGINNING})}
    with closing(Sender(settings, ALERTS)) as sender:
        sender.send((key, _value(alert), ()) for alert in alerts if (key := _key(alert)) not in held)


def _key(alert: Alert) -> bytes:
    return orjson.dumps([alert.rule, alert.kind, to_datetime(alert.start)], option=orjson.OPT_UTC_Z)


def _value(alert: Alert) -> bytes:
    fields = {key: value for key, value in alert._asdict().items() if key != "channel"}
    times = {key: to_datetime(fields[key]) for key in ("at", "start")}
    return orjson.dumps(fields | times, option=orjson.OPT_UTC_Z)
