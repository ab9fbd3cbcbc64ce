"""Producers and consumers, hour by hour."""

from collections import Counter, defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from scorestream.clock import DAY
from scorestream.features.producer_statistics.listing import (
    Rows,
    consumer_statistics,
    containing,
    producer_list,
    producer_statistics,
)
from scorestream.features.producer_statistics.routes import Id, matching, visible
from scorestream.web.access import DomainKafkaAdmin
from scorestream.web.parameters import Contains
from scorestream.web.rendering import NavigationLink, render

router = APIRouter()
NAVIGATION = [NavigationLink("Producers", "/producers", 80)]

_NAMED_BARS = 5
_BAR_WIDTH = 50 * 60_000


@router.get("/producers")
def page(
    request: Request,
    visitor: DomainKafkaAdmin,
    name: Id = None,
    topic: str | None = None,
    domain: str | None = None,
    contains: Contains = "",
    days: Annotated[int, Query(ge=1, le=90)] = 2,
) -> Response:
    equal, now = matching(name, topic, domain), visitor.site.clock()
    during = (now - days * DAY, now + DAY)
    with visitor.site.store.read() as connection:
        producers = visible(visitor, domain, containing(contains, producer_list(connection, equal)))
        hours = visible(visitor, domain, containing(contains, producer_statistics(connection, equal, *during)))
        consumed = None if visitor.domains else consumer_statistics(connection, matching(None, topic), *during)
    charts = {
        "Messages produced an hour": _hourly(hours, "id", "produced_messages"),
        "Bytes produced an hour": _hourly(hours, "id", "produced_bytes"),
    }
    if consumed:
        consumed = containing(contains, consumed)
        charts["Messages consumed an hour"] = _hourly(consumed, "group", "consumed_messages")
        charts["Consumer lag"] = _hourly(consumed, "group", "lag")
    return render(
        request,
        "producers.html",
        producers=producers,
        charts=charts,
        days=days,
        contains=contains,
        is_narrowed=bool(contains or equal),
    )


def _hourly(table: Rows, who: str, measure: str) -> list[dict[str, Any]]:
    """Stacked bars: the largest few by name, and the others together."""
    rows: list[dict[str, Any]] = [dict(zip(table[0], row, strict=True)) for row in table[1]]
    totals: Counter[str] = Counter()
    for row in rows:
        totals[row[who]] += row[measure] or 0
    named = {name for name, _ in totals.most_common(_NAMED_BARS)}
    bars: dict[str, Counter[str]] = defaultdict(Counter)
    for row in sorted(rows, key=lambda row: (row[who] not in named, row[who])):
        bars[row[who] if row[who] in named else "All others"][row["collection_time"]] += row[measure] or 0
    return [
        {"kind": "bars", "name": name, "x": list(by), "y": list(by.values()), "milliseconds": _BAR_WIDTH}
        for name, by in bars.items()
    ]
