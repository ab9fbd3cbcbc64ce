"""One indicator: its trend, and a closer look at one period."""

from dataclasses import replace
from functools import cache, partial
from typing import Annotated
from zoneinfo import available_timezones

import fastapi
from fastapi import APIRouter, Request, Response

from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.resolve import frequency_of
from scorestream.model.expressions.series import parse_series
from scorestream.query.closed.stored import closings_of
from scorestream.query.comparing import COMPARISONS, formatted_apart
from scorestream.query.records.lists import Movement, score_of
from scorestream.query.remarks import closed_through, series_remarks
from scorestream.query.rows import Element, rows
from scorestream.query.scores import periods_of
from scorestream.query.selection import has_domains
from scorestream.query.variants import varied
from scorestream.web import views
from scorestream.web.access import DomainViewer
from scorestream.web.charts import guide_traces, guides_for, trend_traces
from scorestream.web.parameters import (
    Chosen,
    First,
    Last,
    Varied,
    frequency_names,
    notes_for,
    open_domains,
    series_names,
    shown_elements,
)
from scorestream.web.ranges import MAX_POINTS, PageRange, named_past, seen_now
from scorestream.web.rendering import PageNumber, render
from scorestream.web.scorecards import partial_periods, scorecard
from scorestream.web.watched import verdicts
from scorestream.wording import comparisons, heading

router = APIRouter()

# By frequency: what its periods are called, and the ranges on offer, of which the second is the default.
_RANGES = {
    "hourly": ("hours", (24, 72, 168, 720)),
    "shift": ("shifts", (21, 90, 270)),
    "daily": ("days", (30, 90, 180, 365, 730)),
    "weekly": ("weeks", (13, 26, 52, 104)),
    "monthly": ("months", (6, 12, 24, 60)),
    "quarterly": ("quarters", (4, 8, 20)),
    "yearly": ("years", (3, 5, 10)),
}
_OTHER_RANGES = ("periods", (6, 12, 24))


@router.get("/indicators/{name:path}")
def indicator_page(
    request: Request,
    visitor: DomainViewer,
    name: str,
    chosen: Chosen,
    variation: Varied,
    first: First = None,
    last: Last = None,
    length: Annotated[int | None, fastapi.Query(alias="range", ge=1, le=MAX_POINTS)] = None,
    series: str | None = None,
    period: str | None = None,
    view: str = "",
    by: str | None = None,
    across: str | None = None,
    compare: str | None = None,
    movement: Movement | None = None,
    seen: str | None = None,
    page: PageNumber = 1,
) -> Response:
    span = PageRange(first, last, seen)
    with visitor.site.snapshot() as served:
        served.shares_deltas = True
        snapshot, over_time = served, None
        with span.noting():
            snapshot = varied(served, name, variation.frequency, variation.timezone, variation.current)
        d, periods = snapshot.definitions, periods_of(snapshot.definitions, name)
        with span.noting():
            wanted = parse_series(series) if series else None
            periods, over_time = periods_of(d, name, wanted), wanted
        so_far = str(over_time.so_far) if over_time else None
        unit, lengths = _RANGES.get(periods.frequency.removeprefix("fiscal_"), _OTHER_RANGES)
        length = length or lengths[1]
        query = span.query(snapshot, partial(chosen.query, visitor, snapshot, name, (), series=so_far), length)
        trend = rows(snapshot, query)
        card = scorecard(snapshot, query, trend, compare if compare in COMPARISONS else "usual")
        guides, latest = guides_for(snapshot, card), card.last or card.live
        at = latest.period if latest else query.window[-1]
        with span.noting():
            at = named_past(snapshot, periods, period)[-1] if period else at
        one = replace(query, window=range(at, at + 1))
        offered = views.offered(d, name, closed=bool(closings_of(snapshot, name)))
        view = view if view in offered else offered[0]
        asked = views.Asked(snapshot, one, query.window, trend, by, across, compare, movement, page)
        try:
            values, refusal = views.VIEWS[view](asked), None
        except UsageError as error:
            values, refusal = {"by": by, "across": across}, str(error)
        compared = values["other"].period if "other" in values and compare not in (None, "", *COMPARISONS) else None
        judged = verdicts(visitor, served, [name], chosen.domain, span.last, span.cut_at)
        return render(
            request,
            "indicator.html",
            name=name,
            card=card,
            trend=trend,
            traces=[*guide_traces(snapshot, card, periods, guides), *trend_traces(periods, trend, at)],
            score=score_of(snapshot, one),
            guides=guides,
            apart=partial(formatted_apart, card.indicator),
            missed=[verdict for verdict in judged if verdict.is_missed],
            steps=[_step(periods, snapshot.now, at, compared, way) for way in (-1, 1)],
            comparisons=comparisons(periods.frequency),
            span=span,
            seen=seen_now(served, [periods_of(d, name), periods_of(served.definitions, name)]),
            ends=[periods.name(end) for end in (query.window[0], query.window[-1])],
            ranges=[(count, f"Last {count} {unit}") for count in sorted({*lengths, length})],
            length=length,
            own=periods_of(served.definitions, name),
            frequency=snapshot.variant.shifts or snapshot.variant.frequency,
            frequencies=frequency_names(served, name),
            zones=_zones(),
            closed=closed_through(snapshot, query),
            current=variation.current,
            series=str(over_time or ""),
            series_names=series_names(frequency_of(d, name)),
            domains=open_domains(visitor, d) if has_domains(d, name) else [],
            filters={
                words: shown_elements(visitor, snapshot, query, key, value)[0].label
                for words in chosen.element
                for key, _, value in [words.partition("=")]
            },
            notes=[
                *notes_for(visitor, snapshot, name),
                *partial_periods(snapshot, card),
                *series_remarks(d, query, "the frequency '{}'"),
            ],
            breakdowns=asked.breakdowns,
            titles={key: breakdown.title or heading(key) for key, breakdown in d.breakdowns.items()},
            indicators={key: indicator.title or heading(key) for key, indicator in d.indicators.items()},
            columns=partial(views.record_columns, d),
            narrowed=_narrowed,
            offered=offered,
            view=view,
            refusal=refusal,
            **values,
        )


def _step(periods: Periods, now: int, at: int, compared: int | None, way: int) -> dict[str, str]:
    """The parameters for the next period that way, if there is one. A chosen period to compare with moves along."""
    moved = {"period": at + way} | ({} if compared is None else {"compare": compared + way})
    found = {key: periods.name(period) for key, period in moved.items() if 0 <= period <= periods.holding(now)}
    return found if "period" in found else {}


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def _narrowed(elements: list[str], chosen: dict[str, Element]) -> list[str]:
    """The `element` parameters, with the chosen element in place of any other of its breakdown."""
    kept = [words for words in elements if words.partition("=")[0] not in chosen]
    return [*kept, *(f"{breakdown}={element.value or ''}" for breakdown, element in chosen.items())]
