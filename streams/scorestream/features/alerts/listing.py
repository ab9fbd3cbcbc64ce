"""Alerts as rows, for the command, the API and the page."""

from collections.abc import Collection
from typing import NamedTuple

from scorestream.clock import utc
from scorestream.features.alerts import tables
from scorestream.features.alerts.tables import Delivery
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known


class Listed(NamedTuple):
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
) -> tuple[list[Listed], int]:
    """A page of them, the latest first, and the number on all pages."""
    d = snapshot.definitions
    if indicator is not None:
        known("indicator", indicator, d.indicators)
    page, total = tables.latest(snapshot.connection, limit, skip, indicator, covered(d, allowed_domains))
    listed = [
        Listed(
            alert.id,
            utc(alert.at),
            *(getattr(alert, key) for key in Listed._fields[2:-2]),
            *(_state(made.get(way)) for way in tables.WAYS),
        )
        for alert, made in page
    ]
    return listed, total


def _state(delivery: Delivery | None) -> str | None:
    if delivery is None:
        return None
    if delivery.problem:
        return f"{'given up' if delivery.due is None else 'waiting'}: {delivery.problem}"
    return "sent" if delivery.due is None else "waiting"
