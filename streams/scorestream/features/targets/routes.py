"""The API's routes for targets and forecasts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from scorestream.features.targets.forecasts import COLUMNS, beside_targets, forecast
from scorestream.features.targets.targets import Standing, standings
from scorestream.web.access import DomainViewer
from scorestream.web.listing import ROWS, Listing
from scorestream.web.parameters import Chosen, First, Last, SeriesName, notes_for

router = APIRouter(tags=["targets and alerts"], responses=ROWS)


@router.get("/api/targets")
def targets(
    visitor: DomainViewer, listing: Listing, indicator: str | None = None, first: First = None, last: Last = None
) -> Response:
    """As `scorestream targets`: scores beside their targets. A positive gap is better than the target."""
    with visitor.site.snapshot() as snapshot:
        found = standings(snapshot, indicator, first, last, visitor.allowed_domains)
        rows = [(*one, notes_for(visitor, snapshot, one.indicator)) for one in listing.paged(found)]
    return listing.page((*Standing._fields, "notes"), rows, len(found))


@router.get("/api/indicators/{indicator:path}/forecast")
def indicator_forecast(
    visitor: DomainViewer,
    indicator: str,
    chosen: Chosen,
    listing: Listing,
    periods: Annotated[int | None, Query(description="How many to forecast. By default, a season.")] = None,
    last: Last = None,
    series: SeriesName = None,
    method: Annotated[str | None, Query(description="By default, the one with the least hold-out error.")] = None,
    basis: Annotated[int | None, Query(description="Use only this many periods' scores.")] = None,
) -> Response:
    """As `scorestream forecast`. JSON adds the `method`, and the hold-out `errors` of all that were tried."""
    with visitor.site.snapshot() as snapshot:
        query = chosen.query(visitor, snapshot, indicator, last=last, series=series)
        found = forecast(snapshot, query, periods, method, basis)
        rows, notes = beside_targets(snapshot, query, found), notes_for(visitor, snapshot, indicator)
    return listing.of(COLUMNS, rows, method=found.method, errors=found.errors, notes=notes)
