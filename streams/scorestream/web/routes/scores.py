"""Indicators and their scores."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from operator import itemgetter
from typing import Annotated

import fastapi
import polars as pl
from fastapi import APIRouter, Response

from scorestream.clock import to_datetime
from scorestream.engine.plan import PERIOD
from scorestream.features.targets.targets import latest_standings
from scorestream.model.definitions.resolve import breakdowns_of, frequency_of
from scorestream.query.query import Query
from scorestream.query.ranking import Ranking, Sort
from scorestream.query.remarks import closed_through, future_remarks, series_remarks
from scorestream.query.rows import DOCUMENT_KEYS, Row, flat_table, rows
from scorestream.query.scores import periods_of, scores
from scorestream.query.selection import permitted
from scorestream.query.snapshot import Snapshot
from scorestream.web.access import DomainViewer
from scorestream.web.listing import ROWS, Listing
from scorestream.web.parameters import (
    AsReported,
    By,
    Choice,
    Chosen,
    Compare,
    Domains,
    First,
    Last,
    SeriesName,
    Varied,
    notes_for,
    open_indicators,
)
from scorestream.web.ranges import begun, recent
from scorestream.web.scorecards import scorecard

router = APIRouter(tags=["scores"], responses=ROWS)

_ROWS_AT_ONCE = 50_000
_DESCRIBED = ("title", "description", "kind", "unit", "precision", "direction")
_FIGURES = ("value", "change", "change_fraction", "trend", "target", "gap")


@router.get("/api/indicators")
def indicators(visitor: DomainViewer, listing: Listing, contains: str = "") -> Response:
    """The indicators that you may read."""
    with visitor.site.snapshot() as snapshot:
        d = snapshot.definitions
    found = [
        (name, *(getattr(d.indicators[name], key) for key in _DESCRIBED), frequency_of(d, name), breakdowns_of(d, name))
        for name in open_indicators(visitor, d, contains=contains)
    ]
    return listing.of(["name", *_DESCRIBED, "frequency", "breakdowns"], found)


@router.get("/api/scorecards")
def scorecards(
    visitor: DomainViewer,
    listing: Listing,
    contains: str = "",
    last: Last = None,
    domain: Domains = (),
    compare: Compare = "previous",
) -> Response:
    """For each indicator, its last ended period with the change and the target, and the value of the live one."""
    with visitor.site.snapshot() as snapshot:
        names = open_indicators(visitor, snapshot.definitions, domain, contains)
        queries = (Choice(domain=domain).query(visitor, snapshot, name, last=last) for name in listing.paged(names))
        cards = [scorecard(snapshot, recent(begun(snapshot, query)), compare=compare) for query in queries]
        domains = permitted(snapshot.definitions, list(filter(None, domain)), visitor.allowed_domains)
        judged = latest_standings(snapshot, listing.paged(names), last, domains)
        missed = Counter(one.indicator for _, one in judged if one.met is False)
        notes = [notes_for(visitor, snapshot, card.query.indicator) for card in cards]
    found = [
        (
            card.query.indicator,
            card.title,
            card.last and card.last.name,
            *(getattr(card, figure) for figure in _FIGURES),
            card.last and card.last.status,
            card.live and card.live.value,
            card.last and card.last.reason,
            remarks,
            card.compared and card.compared.name,
            missed[card.query.indicator],
        )
        for card, remarks in zip(cards, notes, strict=True)
    ]
    columns = ["indicator", "title", "period", *_FIGURES, "status", "live_value", "reason", "notes"]
    return listing.page([*columns, "compared_period", "targets_missed"], found, len(names))


@router.get("/api/indicators/{indicator:path}/scores")
def indicator_scores(
    visitor: DomainViewer,
    indicator: str,
    chosen: Chosen,
    variation: Varied,
    listing: Listing,
    by: By = (),
    first: First = None,
    last: Last = None,
    series: SeriesName = None,
    top: Annotated[
        int | None, fastapi.Query(ge=1, description="Only this many elements of each period, or without `by` periods.")
    ] = None,
    sort: Annotated[Sort | None, fastapi.Query(description="Which values come first.")] = None,
    as_reported: AsReported = None,
) -> Response:
    """As `scorestream scores`. JSON adds each period's `start`."""
    with variation.snapshot(visitor, indicator, as_reported) as snapshot:
        d, query = snapshot.definitions, chosen.query(visitor, snapshot, indicator, by, first, last, series)
        answer = scores(snapshot, query)
        notes = [*notes_for(visitor, snapshot, indicator), *series_remarks(d, query, "frequency={}")]
        notes += future_remarks(snapshot, query)
        parts, total = _page_of(snapshot, query, answer, listing), len(answer)
        if ranking := Ranking(top, sort):
            ranked = ranking.rows(snapshot, query, answer)
            parts, total = iter([list(listing.paged(ranked))]), len(ranked)
        if listing.form != "json":
            lines = (line for part in parts for line in flat_table(query.by, part)[1])
            return listing.page(flat_table(query.by, [])[0], lines, total, notes=notes)
        periods = periods_of(d, indicator, query.series)
        start = cache(lambda period: to_datetime(periods.start(period)))
        columns = ["period", "start", *DOCUMENT_KEYS[1:]]
        documents = (row.as_document(query.by) | {"start": start(row.period)} for part in parts for row in part)
        table = map(itemgetter(*columns), documents)
        about = {"indicator": indicator, "frequency": periods.frequency, "timezone": periods.zone}
        return listing.page(columns, table, total, **about, closed_through=closed_through(snapshot, query), notes=notes)


def _page_of(snapshot: Snapshot, query: Query, answer: pl.DataFrame, listing: Listing) -> Iterator[list[Row]]:
    """In parts. Only the periods that the page touches are labelled and put in order, a few at a time."""
    periods, sizes = answer.group_by(PERIOD).len().sort(PERIOD).get_columns()
    starts = list(accumulate(sizes, initial=0))
    at, end = listing.offset, min(listing.offset + (listing.size or len(answer)), len(answer))
    while at < end:
        first, stop = bisect_right(starts, at) - 1, bisect_left(starts, min(at + _ROWS_AT_ONCE, end))
        found = rows(snapshot, query, answer.filter(pl.col(PERIOD).is_between(periods[first], periods[stop - 1])))
        yield found[at - starts[first] : end - starts[first]]
        at = starts[stop]
