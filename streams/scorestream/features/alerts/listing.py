"""Alerts as rows for the command, the API and the page, and thresholds as lines for the charts."""

from collections.abc import Collection
from typing import NamedTuple

from scorestream.clock import utc
from scorestream.features.alerts import tables
from scorestream.features.alerts.tables import AlertDelivery
from scorestream.features.targets.subjects import attached
from scorestream.query.query import Query
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known


class AlertRow(NamedTuple):
    id: int
    time: str | None
    rule: str
    kind: str
    indicator: str
    domain: str | None
    period: str
    value: float
    limit: float
    text: str
    topic: str | None
    notice: str | None


def list_alerts(
    snapshot: Snapshot,
    limit: int | None,
    skip: int = 0,
    indicator: str | None = None,
    allowed_domains: Collection[str] | None = None,
) -> tuple[list[AlertRow], int]:
    """A page of them, the latest first, and the number on all pages."""
    d = snapshot.definitions
    if indicator is not None:
        known("indicator", indicator, d.indicators)
    page, total = tables.latest(snapshot.connection, limit, skip, indicator, covered(d, allowed_domains))
    listed = [
        AlertRow(
            alert.id,
            utc(alert.at),
            *(getattr(alert, key) for key in AlertRow._fields[2:-2]),
            *(delivery_state(made.get(way)) for way in tables.WAYS),
        )
        for alert, made in page
    ]
    return listed, total


def delivery_state(delivery: AlertDelivery | None) -> str | None:
    if delivery is None:
        return None
    if delivery.problem:
        return f"{'given up' if delivery.due is None else 'waiting'}: {delivery.problem}"
    return "sent" if delivery.due is None else "waiting"


class ThresholdLine(NamedTuple):
    name: str  # the threshold's title or name
    condition: str  # above or below
    value: float


def threshold_lines(snapshot: Snapshot, query: Query) -> list[ThresholdLine]:
    """Those with a fixed value, of exactly the query's scores."""
    return [
        ThresholdLine(threshold.title or name, condition, value)
        for name, threshold in attached(snapshot, snapshot.definitions.alerts.thresholds, query).items()
        for condition, value in (("above", threshold.above), ("below", threshold.below))
        if value is not None
    ]
