"""Sends stored alerts to their channels and to their topic, whose messages `topics/alerts.yaml` describes.

A worker leases a delivery before it makes it, so that no other worker makes it too.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing

import orjson
from confluent_kafka import OFFSET_BEGINNING

from scorestream.clock import MINUTE, Clock, to_datetime
from scorestream.connectors.kafka.admin import Admin
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.errors import ScorestreamError
from scorestream.features.alerts import tables
from scorestream.features.alerts.tables import AlertDelivery, StoredAlert, Way
from scorestream.features.alerts.wording import notice_line, title_of
from scorestream.notices import NoticeFailed, send_notice
from scorestream.pipeline.publish.sending import Sender
from scorestream.query.snapshot import Reader
from scorestream.settings import Settings
from scorestream.storage.database import Store

log = logging.getLogger(__name__)

LEASE = 5 * MINUTE  # after which a delivery whose worker has died is due again
NOTICE_TRIES = 11  # each after twice as long as the last, from a minute: 17 hours in all

_MOST = 200  # alerts at a time

ALERTS = "alerts"  # the role of the topic


def send_notices(reader: Reader) -> None:
    """One for each rule with alerts that are due. A failure is kept with the alert, and tried again later."""
    store, clock = reader.store, reader.clock
    while taken := _take(store, "notice", clock(), _of_first_rule):
        some, tries = taken
        first, problem = some[0], None
        with reader.snapshot() as snapshot:
            text = "\n".join(notice_line(snapshot, alert) for alert in some)
        try:
            send_notice(first.channel or "", title_of(first), text)
        except NoticeFailed as failure:
            problem = str(failure)
            log.warning("The notice of the alert '%s' was not sent: %s", first.rule, problem)
        again = clock() + MINUTE * 2 ** (tries - 1) if problem and tries < NOTICE_TRIES else None
        _finish(store, "notice", some, AlertDelivery(again, tries, problem))


def send_to_topic(store: Store, clock: Clock, send: Callable[[Sequence[StoredAlert]], None]) -> None:
    """Raises what `send` does, and those alerts are then due again at once."""
    while taken := _take(store, "topic", clock(), list):
        some, tries = taken
        try:
            send(some)
        except ScorestreamError as failure:
            _finish(store, "topic", some, AlertDelivery(clock(), tries, str(failure)))
            raise
        _finish(store, "topic", some, AlertDelivery(None, tries, None))


def _take(
    store: Store, way: Way, now: int, choose: Callable[[list[StoredAlert]], list[StoredAlert]]
) -> tuple[list[StoredAlert], int] | None:
    """Some alerts, and which try this is."""
    with store.read() as connection:
        if not tables.due(connection, way, now, 1):
            return None
    with store.write() as connection:
        if not (due := tables.due(connection, way, now, _MOST)):
            return None
        some = choose([alert for alert, _ in due])
        tries = 1 + min(tries for alert, tries in due if alert in some)
        tables.set_delivery(connection, way, some, AlertDelivery(now + LEASE, tries, None))
    return some, tries


def _of_first_rule(due: list[StoredAlert]) -> list[StoredAlert]:
    return [alert for alert in due if (alert.rule, alert.channel) == (due[0].rule, due[0].channel)]


def _finish(store: Store, way: Way, some: list[StoredAlert], delivery: AlertDelivery) -> None:
    with store.write() as connection:
        tables.set_delivery(connection, way, some, delivery)


def publish(settings: Settings, alerts: Sequence[StoredAlert]) -> None:
    """Leaves out those that the topic holds, as it does if a worker died just after sending them."""
    with Admin(settings) as admin:
        admin.ensure_own_topics([ALERTS])
    held = {message.key() for message in read_to_end(settings, "upkeep", settings.topic(ALERTS), {0: OFFSET_BEGINNING})}
    with closing(Sender(settings, ALERTS)) as sender:
        sender.send((key, _value(alert), ()) for alert in alerts if (key := _key(alert)) not in held)


def _key(alert: StoredAlert) -> bytes:
    return orjson.dumps([alert.rule, alert.kind, to_datetime(alert.start)], option=orjson.OPT_UTC_Z)


def _value(alert: StoredAlert) -> bytes:
    fields = {key: value for key, value in alert._asdict().items() if key != "channel"}
    times = {key: to_datetime(fields[key]) for key in ("at", "start")}
    return orjson.dumps(fields | times, option=orjson.OPT_UTC_Z)
