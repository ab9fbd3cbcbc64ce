"""How the scores stand against their targets, and the latest alerts."""

from fastapi import APIRouter, Request, Response

from scorestream.features.alerts.listing import list_alerts
from scorestream.features.targets.targets import standings
from scorestream.web.access import DomainViewer
from scorestream.web.rendering import NavigationLink, render

router = APIRouter()
NAVIGATION = [NavigationLink("Alerts", "/alerts", 20)]

_SHOWN = 100


@router.get("/alerts")
def page(request: Request, visitor: DomainViewer) -> Response:
    with visitor.site.snapshot() as snapshot:
        alerts, total = list_alerts(snapshot, _SHOWN, allowed_domains=visitor.allowed_domains)
        found = standings(snapshot, allowed_domains=visitor.allowed_domains)
    return render(request, "alerts.html", alerts=alerts, total=total, standings=found)
