"""Delivering stored alerts. A worker takes a delivery for a while before it makes it, so that no other does."""

import logging
from collections.abc import Callable, Sequence

from scorestream.clock import MINUTE, Clock
from scorestream.errors import ScorestreamError
from scorestream.features.alerts import tables
from scorestream.features.alerts.tables import Alert, Delivery, Way
from scorestream.notices import NoticeFailed, send_notice
from scorestream.storage.database import Store

log = logging.getLogger(__name__)

LEASE = 5 * MINUTE  # after which a delivery whose worker has died is due again
NOTICE_TRIES = 11  # each after twice as long as the last, from a minute: 17 hours in all

_MOST = 200  # alerts at a time


def send_notices(store: Store, clock: Clock) -> None:
    """One for each rule with alerts that are due. A failure is kept with the alert, and tried again later."""
    while taken := _take(store, "notice", clock(), _of_first_rule):
        some, tries = taken
        first, problem = some[0], None
        try:
            send_notice(first.channel or "", first.title, "\n".join(alert.text for alert in some))
        except NoticeFailed as failure:
            problem = str(failure)
            log.warning("The notice of the alert '%s' was not sent: %s", first.rule, problem)
        again = clock() + MINUTE * 2 ** (tries - 1) if problem and tries < NOTICE_TRIES else None
        _finish(store, "notice", some, Delivery(again, tries, problem))


def send_to_topic(store: Store, clock: Clock, send: Callable[[Sequence[Alert]], None]) -> None:
    """Raises what `send` does, and those alerts are then due again at once."""
    while taken := _take(store, "topic", clock(), list):
        some, tries = taken
        try:
            send(some)
        except ScorestreamError as failure:
            _finish(store, "topic", some, Delivery(clock(), tries, str(failure)))
            raise
        _finish(store, "topic", some, Delivery(None, tries, None))


def _take(
    store: Store, way: Way, now: int, choose: Callable[[list[Alert]], list[Alert]]
) -> tuple[list[Alert], int] | None:
    """Some alerts, and which try this is."""
    with store.read() as connection:
        if not tables.due(connection, way, now, 1):
            return None
    with store.write() as connection:
        if not (due := tables.due(connection, way, now, _MOST)):
            return None
        some = choose([alert for alert, _ in due])
        tries = 1 + min(tries for alert, tries in due if alert in some)
        tables.set_delivery(connection, way, some, Delivery(now + LEASE, tries, None))
    return some, tries


def _of_first_rule(due: list[Alert]) -> list[Alert]:
    return [alert for alert in due if (alert.rule, alert.channel) == (due[0].rule, due[0].channel)]


def _finish(store: Store, way: Way, some: list[Alert], delivery: Delivery) -> None:
    with store.write() as connection:
        tables.set_delivery(connection, way, some, delivery)
