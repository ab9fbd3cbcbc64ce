"""Closing and reopening periods, the log of that, and what has changed since."""

from fastapi import APIRouter, Response
from pydantic import Field

from scorestream.clock import to_datetime
from scorestream.pipeline.materialize import closing
from scorestream.query.closed.adjustments import adjustments, table_of
from scorestream.storage import closings
from scorestream.web.access import Admin, DomainViewer
from scorestream.web.listing import ROWS, Listing, json_answer
from scorestream.web.parameters import By, Chosen, First, Last, SeriesName, Varied
from scorestream.web.routes.actions import Body

router = APIRouter(tags=["closed periods"])


class Closing(Body):
    through: str = Field(description="The last day, month, quarter or year to close.")
    reason: str | None = None


class Reopening(Body):
    first: str = Field(alias="from", description="The first day, month or year to reopen.")
    reason: str


@router.post("/api/close")
def close(visitor: Admin, asked: Closing) -> Response:
    """As `scorestream close`."""
    lines = closing.close(visitor.site.reader, asked.through, visitor.actor, asked.reason)
    return json_answer({"result": " ".join(lines)})


@router.post("/api/reopen")
def reopen(visitor: Admin, asked: Reopening) -> Response:
    """As `scorestream reopen`."""
    lines = closing.reopen(visitor.site.reader, asked.first, visitor.actor, asked.reason)
    return json_answer({"result": " ".join(lines)})


@router.get("/api/closings", responses=ROWS)
def log(visitor: Admin, listing: Listing) -> Response:
    """As `scorestream closings`."""
    with visitor.site.store.read() as connection:
        entries = closings.log(connection)
    return listing.of(closings.LOG_COLUMNS, [(to_datetime(entry.at), *entry[2:]) for entry in entries])


@router.get("/api/indicators/{indicator:path}/adjustments", responses=ROWS)
def indicator_adjustments(
    visitor: DomainViewer,
    indicator: str,
    chosen: Chosen,
    variation: Varied,
    listing: Listing,
    by: By = (),
    first: First = None,
    last: Last = None,
    series: SeriesName = None,
) -> Response:
    """As `scorestream adjustments`."""
    with variation.snapshot(visitor, indicator) as snapshot:
        query = chosen.query(visitor, snapshot, indicator, by, first, last or "now", series)
        return listing.of(*table_of(query.by, adjustments(snapshot, query, from_first=not first)))
