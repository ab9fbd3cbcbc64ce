"""Producers and consumers, hour by hour."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from scorestream.clock import DAY, HOUR, utc
from scorestream.features.producer_statistics.listing import (
    Measure,
    as_dicts,
    consumer_statistics,
    containing,
    largest_first,
    producer_list,
    producer_statistics,
)
from scorestream.features.producer_statistics.routes import Hour, Id, hour_start, matching, visible
from scorestream.web.access import DomainKafkaAdmin
from scorestream.web.parameters import Contains
from scorestream.web.rendering import NavigationLink, PageNumber, render

router = APIRouter()
NAVIGATION = [NavigationLink("Producers", "/producers", 80)]

_NAMED_BARS, _NAMED_OF_HOUR = 5, 2
_BAR_WIDTH = 50 * 60_000
_ROWS = 25

_Row = dict[str, Any]


@router.get("/producers")
def page(
    request: Request,
    visitor: DomainKafkaAdmin,
    name: Id = None,
    topic: str | None = None,
    domain: str | None = None,
    contains: Contains = "",
    days: Annotated[int, Query(ge=1, le=90)] = 2,
    hour: Hour = None,
    sort: Measure = "bytes",
    page: PageNumber = 1,
) -> Response:
    """Without `hour`, the table is of the latest that has a report."""
    equal, now = matching(name, topic, domain), visitor.site.clock()
    during = (now - days * DAY, now + DAY)
    with visitor.site.store.read() as connection:
        producers = visible(visitor, domain, containing(contains, producer_list(connection, equal)))
        hours = visible(visitor, domain, containing(contains, producer_statistics(connection, equal, *during)))
        consumed = None if visitor.domains else consumer_statistics(connection, matching(None, topic), *during)
        rows = as_dicts(hours)
        times = sorted({row["collection_time"] for row in rows}, reverse=True)
        latest = hour or (datetime.fromisoformat(times[0]) if times else None)
        start = hour_start(latest) if latest else now // HOUR * HOUR
        of_hour = visible(
            visitor, domain, containing(contains, producer_statistics(connection, equal, start, start + HOUR))
        )
    labels, chosen = _labels(as_dicts(producers)), utc(start)
    rows = [row | {"label": labels[row["number"]]} for row in rows]
    charts = {
        "Messages produced an hour": _hourly(rows, "label", "produced_messages", chosen),
        "Bytes produced an hour": _hourly(rows, "label", "produced_bytes", chosen),
    }
    if consumed:
        consumed = containing(contains, consumed)
        charts["Messages consumed an hour"] = _hourly(as_dicts(consumed), "group", "consumed_messages", chosen)
        charts["Consumer lag"] = _hourly(as_dicts(consumed), "group", "lag", chosen)
    ranked = as_dicts(largest_first(of_hour, sort))
    return render(
        request,
        "producers.html",
        producers=producers,
        charts=charts,
        days=days,
        contains=contains,
        is_narrowed=bool(contains or equal),
        sort=sort,
        hour=chosen,
        asked_hour=hour and chosen,
        times=times if chosen in times or not hour else [chosen, *times],
        ranked=ranked[(page - 1) * _ROWS :][:_ROWS],
        total=sum(row[f"produced_{sort}"] for row in ranked),
        paging=(page, _ROWS, len(ranked)),
    )


def _labels(producers: Sequence[_Row]) -> dict[int, str]:
    """By number, a producer's id, with whatever tells it from others that have the same."""
    namesakes = defaultdict(list)
    for producer in producers:
        namesakes[producer["id"]].append(producer)
    labels = {}
    for name, some in namesakes.items():
        differing = [part for part in ("type", "table", "domain") if len({one[part] for one in some}) > 1]
        for one in some:
            parts = ", ".join(one[part] or f"no {part}" for part in differing)
            labels[one["number"]] = f"{name} ({parts})" if parts else name
    return labels


def _hourly(rows: Sequence[_Row], who: str, measure: str, hour: str | None) -> list[dict[str, Any]]:
    """Stacked bars: by name the largest of that hour and of the whole range, and the others together."""
    totals: Counter[str] = Counter()
    of_hour: Counter[str] = Counter()
    for row in rows:
        totals[row[who]] += row[measure] or 0
        if row["collection_time"] == hour:
            of_hour[row[who]] += row[measure] or 0
    largest = dict([*of_hour.most_common(_NAMED_OF_HOUR), *totals.most_common(_NAMED_BARS)])
    named = set(list(largest)[:_NAMED_BARS])
    bars: dict[str, Counter[str]] = defaultdict(Counter)
    for row in sorted(rows, key=lambda row: (row[who] not in named, row[who])):
        bars[row[who] if row[who] in named else "All others"][row["collection_time"]] += row[measure] or 0
    return [
        {"kind": "bars", "name": name, "x": list(by), "y": list(by.values()), "milliseconds": _BAR_WIDTH}
        for name, by in bars.items()
    ]
