"""One indicator: its trend, and a closer look at one period."""

from dataclasses import replace
from functools import cache, partial
from typing import Annotated
from zoneinfo import available_timezones

import fastapi
from fastapi import APIRouter, Request, Response

from scorestream.errors import UsageError
from scorestream.model.definitions.resolve import frequency_of
from scorestream.query.closed.stored import closings_of
from scorestream.query.period_names import named_periods
from scorestream.query.records.lists import score_of
from scorestream.query.remarks import closed_through, series_remarks
from scorestream.query.rows import Element, rows
from scorestream.query.scores import periods_of
from scorestream.query.selection import has_domains
from scorestream.web import views
from scorestream.web.access import DomainViewer
from scorestream.web.charts import guide_traces, trend_traces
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
from scorestream.web.rendering import PageNumber, render
from scorestream.web.scorecards import recent, scorecard
from scorestream.web.wording import heading

router = APIRouter()

MAX_POINTS = 5000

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
    page: PageNumber = 1,
) -> Response:
    with variation.snapshot(visitor, name) as snapshot:
        d, query = snapshot.definitions, chosen.query(visitor, snapshot, name, (), first, last, series)
        periods, unvaried = periods_of(d, name, query.series), snapshot.unvaried or snapshot
        unit, lengths = _RANGES.get(periods.frequency.removeprefix("fiscal_"), _OTHER_RANGES)
        length = length or lengths[1]
        query = query if first else recent(query, length)
        if len(query.window) > MAX_POINTS:
            raise UsageError(f"a chart shows up to {MAX_POINTS:,} periods; choose a shorter range, or a longer period")
        trend = rows(snapshot, query)
        card = scorecard(snapshot, query, trend)
        latest = card.last or card.live
        at = (
            named_periods(periods, period, snapshot.now)[-1]
            if period
            else latest.period
            if latest
            else query.window[-1]
        )
        one = replace(query, window=range(at, at + 1))
        offered = views.offered(d, name, closed=bool(closings_of(snapshot, name)))
        view = view if view in offered else offered[0]
        asked = views.Asked(snapshot, one, query.window, trend, by, across, compare, page)
        try:
            values, refusal = views.VIEWS[view](asked), None
        except UsageError as error:
            values, refusal = {"by": by, "across": across}, str(error)
        return render(
            request,
            "indicator.html",
            name=name,
            card=card,
            trend=trend,
            traces=[*guide_traces(snapshot, card, periods), *trend_traces(periods, trend, at)],
            score=score_of(snapshot, one),
            neighbours=[
                periods.name(near) if 0 <= near <= periods.holding(snapshot.now) else None for near in (at - 1, at + 1)
            ],
            span=[periods.name(end) for end in (query.window[0], query.window[-1])],
            ranges=[(count, f"Last {count} {unit}") for count in sorted({*lengths, length})],
            length=length,
            own=periods_of(unvaried.definitions, name),
            frequency=snapshot.variant.shifts or snapshot.variant.frequency,
            frequencies=frequency_names(unvaried, name),
            zones=_zones(),
            closed=closed_through(snapshot, query),
            current=variation.current,
            series=str(query.series or ""),
            series_names=series_names(frequency_of(d, name)),
            domains=open_domains(visitor, d) if has_domains(d, name) else [],
            filters={
                words: shown_elements(visitor, snapshot, query, key, value)[0].label
                for words in chosen.element
                for key, _, value in [words.partition("=")]
            },
            notes=[*notes_for(visitor, snapshot, name), *series_remarks(d, query, "the frequency '{}'")],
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


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def _narrowed(elements: list[str], chosen: dict[str, Element]) -> list[str]:
    """The `element` parameters, with the chosen element in place of any other of its breakdown."""
    kept = [words for words in elements if words.partition("=")[0] not in chosen]
    return [*kept, *(f"{breakdown}={element.value or ''}" for breakdown, element in chosen.items())]
