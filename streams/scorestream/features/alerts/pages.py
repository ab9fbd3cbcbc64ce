"""The alerts that have fired, and how the scores stand against their targets."""

from collections.abc import Mapping
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from scorestream import wording
from scorestream.features.alerts import tables
from scorestream.features.alerts.listing import delivery_state
from scorestream.features.alerts.tables import AlertDelivery, StoredAlert, Way
from scorestream.features.alerts.wording import doubt_of, finding, subject_of, title_of
from scorestream.model.definitions.resolve import zone_of
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.web.access import DomainViewer, Visitor
from scorestream.web.rendering import NavigationLink, PageNumber, render
from scorestream.web.watched import Watched, verdicts, watched

router = APIRouter()
NAVIGATION = [NavigationLink("Alerts", "/alerts", 20)]

_PAGE = 25


class _Fired(NamedTuple):
    title: str
    time: str
    score: Watched | None  # None if the definitions no longer have it
    text: str
    deliveries: dict[Way, str | None]


@router.get("/alerts")
def page(request: Request, visitor: DomainViewer, page: PageNumber = 1) -> Response:
    with visitor.site.snapshot() as snapshot:
        d = snapshot.definitions
        domains = covered(d, visitor.allowed_domains)
        found, total = tables.latest(snapshot.connection, _PAGE, (page - 1) * _PAGE, domains=domains)
        fired = [_fired(visitor, snapshot, *one) for one in found]
        judged = verdicts(visitor, snapshot, d.indicators)
    return render(request, "alerts.html", alerts=fired, paging=(page, _PAGE, total), verdicts=judged)


def _fired(visitor: Visitor, snapshot: Snapshot, alert: StoredAlert, made: Mapping[Way, AlertDelivery]) -> _Fired:
    d, text = snapshot.definitions, alert.text
    if score := watched(visitor, snapshot, subject_of(alert), alert.period):
        value, phrase = finding(d.indicators[alert.indicator], alert.kind, alert.value, alert.limit)
        text = f"{value}, {phrase}. {doubt_of(alert)}"
    return _Fired(
        title_of(alert),
        wording.local_time(alert.at, zone_of(d, alert.indicator) if score else d.timezone),
        score,
        text,
        {way: delivery_state(delivery) for way, delivery in made.items()},
    )
