"""Changes to final scores."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from scorestream.clock import to_datetime
from scorestream.errors import UsageError
from scorestream.pipeline.materialize.audit import ScoreChange, score_changes
from scorestream.query.period_names import named_instant
from scorestream.query.query import check_rows
from scorestream.query.scores import periods_of
from scorestream.query.selection import covered
from scorestream.web.access import DomainViewer
from scorestream.web.listing import MAX_PAGE, ROWS, Listing
from scorestream.web.parameters import By, Choice, Domains, First, Last

router = APIRouter(tags=["scores"], responses=ROWS)


@router.get("/api/indicators/{indicator:path}/audit")
def restatements(
    visitor: DomainViewer,
    indicator: str,
    listing: Listing,
    by: By = (),
    first: First = None,
    last: Last = None,
    domain: Domains = (),
    since: Annotated[str | None, Query(description="A time: only the changes from then on.")] = None,
    cause: str | None = None,
    everything: Annotated[bool, Query(alias="all", description="The changes to the totals and to all cells.")] = False,
) -> Response:
    """What changed in final periods and why, latest first. `total` counts one row past the page at most."""
    with visitor.site.snapshot() as snapshot:
        d, query = snapshot.definitions, Choice(domain=domain).query(visitor, snapshot, indicator, by, first, last)
        domains = () if covered(d, query.domain) is None else query.domain or ()
        if len(domains) > 1 or len(query.by) > 2:
            raise UsageError("the audit is read for one domain, and by two breakdowns at most")
        periods = periods_of(d, indicator)
        check_rows(listing.offset + (listing.size or 0), "choose a shorter range, or a later 'since'")
        found = score_changes(
            snapshot,
            indicator,
            grouping=None if everything else query.by,
            domain=domains[0] if domains else None,
            starts=range(periods.start(query.window.start if first else 0), periods.start(query.window.stop)),
            since=named_instant(since, d.timezone) if since else 0,
            cause=cause,
            limit=listing.offset + (listing.size or MAX_PAGE) + 1,
        )
        return listing.of(ScoreChange._fields, [(to_datetime(change.at), *change[1:]) for change in found])
