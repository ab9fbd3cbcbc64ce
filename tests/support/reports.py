"""Producer reports: making them, and reading back what they should say."""

from scorestream.clock import HOUR
from scorestream.producer.hourly import hour_totals, read_report
from scorestream.producer.report import HourReport, Identity, Totals
from tests.support.kafka import read_all

NOON = 494_340 * HOUR  # 2026-05-24 12:00 UTC
DESK = Identity("SCRIPT_V2", "incident", "desk", "global")


def report(process="a", sequence=1, *, role="producer", identity=DESK, topic="orders", hour=NOON, at=None, **totals):
    return HourReport(role, identity, process, sequence, at or hour + sequence, topic, hour, Totals(**totals))


def reports_in(settings):
    return [read_report(message.value()) for message in read_all(settings, settings.topic("producer-reports"))]


def reported(settings):
    """All processes and hours together."""
    return hour_totals(reports_in(settings))


def weigh(messages):
    """The number and bytes of messages that a consumer has read."""
    size = 0
    for message in messages:
        size += len(message.key() or b"") + len(message.value() or b"")
        size += sum(len(name.encode()) + len(value or b"") for name, value in message.headers() or ())
    return len(messages), size
