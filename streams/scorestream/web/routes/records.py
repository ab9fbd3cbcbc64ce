"""The records behind a score: listed, compared, explained, and their words."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Response

from scorestream.errors import UsageError
from scorestream.query.records.display import (
    has_caveat,
    score_document,
    summary,
    table_of,
    table_of_contributions,
    table_of_terms,
)
from scorestream.query.records.lists import (
    MOVEMENTS,
    Comparison,
    Movement,
    RecordList,
    RecordPage,
    comparisons,
    record_lists,
)
from scorestream.query.records.why import other_period, why
from scorestream.query.records.words import words
from scorestream.web.access import DomainViewer
from scorestream.web.listing import ROWS, Listing
from scorestream.web.parameters import AsReported, By, Chosen, Period, SeriesName, Varied, notes_for

router = APIRouter(tags=["records"], responses=ROWS)

Fields = Annotated[tuple[str, ...], Query(description="Only this field, beside the key.")]
Top = Annotated[int, Query(ge=1, le=1000)]


@router.get("/api/indicators/{indicator:path}/records")
def records(
    visitor: DomainViewer,
    indicator: str,
    period: Period,
    chosen: Chosen,
    variation: Varied,
    listing: Listing,
    compare: Annotated[str | None, Query(description="Another period: what moved in, moved out and is shared.")] = None,
    movement: Annotated[tuple[Movement, ...], Query(description="With `compare`, only these.")] = MOVEMENTS,
    series: SeriesName = None,
    field: Fields = (),
    top: Annotated[int | None, Query(ge=1, description="Only this many, those with the highest values.")] = None,
    as_reported: AsReported = None,
) -> Response:
    """As `scorestream records`. `lists` holds the score and the full counts, for a formula those of each component."""
    page = RecordPage(0, listing.size and listing.offset + listing.size, field, top)
    with variation.snapshot(visitor, indicator, as_reported, shares_deltas=True) as snapshot:
        d, query = snapshot.definitions, chosen.period_query(visitor, snapshot, indicator, period, series=series)
        lists: Sequence[RecordList | Comparison] = (
            comparisons(snapshot, query, other_period(snapshot, query, compare), page, movement)
            if compare
            else record_lists(snapshot, query, page)
        )
        notes = notes_for(visitor, snapshot, indicator)
    most = d.limits.max_snapshot_records
    if all(found.refusal for found in lists):
        raise UsageError("; ".join(summary(found, most) for found in lists))
    if listing.form != "json":  # which has no place for `lists`
        notes += [summary(found, most) for found in lists if has_caveat(found)]
    sizes = (
        [found.count] if isinstance(found, RecordList) else [found.counts.get(way, 0) for way in set(movement)]
        for found in lists
    )
    columns, rows = table_of(lists, d.indicators[indicator].kind == "formula")
    total = sum(min(size, most, top or most) for each in sizes for size in each)
    return listing.page(columns, listing.paged(rows), total, lists=[_about(found) for found in lists], notes=notes)


@router.get("/api/indicators/{indicator:path}/why")
def explanation(
    visitor: DomainViewer,
    indicator: str,
    period: Period,
    chosen: Chosen,
    variation: Varied,
    listing: Listing,
    compare: Annotated[
        str | None, Query(description="The other period, `usual` or `year`; by default the one before.")
    ] = None,
    by: By = (),
    top: Top = 10,
    as_reported: AsReported = None,
    field: Fields = (),
) -> Response:
    """As `scorestream why`: a row for each contribution to the change, and in `records` what moved in and out."""
    with variation.snapshot(visitor, indicator, as_reported, shares_deltas=True) as snapshot:
        query = chosen.period_query(visitor, snapshot, indicator, period, by)
        other = other_period(snapshot, query, compare)
        found = why(snapshot, query, other, top=top, page=RecordPage(limit=top, fields=field))
        notes = notes_for(visitor, snapshot, indicator)
    return listing.of(
        *table_of_contributions(found),
        before=score_document(found.before),
        after=score_document(found.after),
        change=found.change,
        additive=found.additive,
        skipped=found.skipped,
        records=[_about(moved) | {"rows": moved.rows.to_dicts()} for moved in found.records],
        notes=notes,
    )


@router.get("/api/indicators/{indicator:path}/words")
def word_counts(
    visitor: DomainViewer,
    indicator: str,
    chosen: Chosen,
    variation: Varied,
    listing: Listing,
    period: Period = "now",
    by: By = (),
    phrase: Annotated[tuple[str, ...], Query(description="Count this phrase too.")] = (),
    top: Top = 50,
) -> Response:
    """As `scorestream words`."""
    with variation.snapshot(visitor, indicator) as snapshot:
        query = chosen.period_query(visitor, snapshot, indicator, period, by)
        found = words(snapshot, query, top=top, phrases=phrase)
        notes = notes_for(visitor, snapshot, indicator)
    if found.refusal:
        raise UsageError(f"the words are withheld: {found.refusal}")
    return listing.of(*table_of_terms(found.terms, query.by), notes=notes)


def _about(found: RecordList | Comparison) -> dict[str, object]:
    shared = {"indicator": found.query.indicator, "cut": found.cut, "unknown": found.unknown, "refusal": found.refusal}
    shared["mismatch"] = found.mismatch
    if isinstance(found, RecordList):
        return shared | {"score": score_document(found.score), "count": found.count}
    return shared | {
        "before": score_document(found.before),
        "after": score_document(found.after),
        "counts": found.counts,
    }
