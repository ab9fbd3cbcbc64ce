"""The API's list of alerts."""

from fastapi import APIRouter, Response

from scorestream.features.alerts.listing import AlertRow, list_alerts
from scorestream.web.access import DomainViewer
from scorestream.web.listing import ROWS, Listing

router = APIRouter(tags=["targets and alerts"], responses=ROWS)


@router.get("/api/alerts")
def alerts(visitor: DomainViewer, listing: Listing, indicator: str | None = None) -> Response:
    """As `scorestream alerts`: those that have fired, the latest first."""
    with visitor.site.snapshot() as snapshot:
        found, total = list_alerts(snapshot, listing.to_fetch, listing.offset, indicator, visitor.allowed_domains)
    return listing.page(AlertRow._fields, found, total)
