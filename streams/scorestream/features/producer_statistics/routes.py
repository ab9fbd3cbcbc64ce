"""Producers, and the hourly statistics of producers and consumers."""

from datetime import UTC, date, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from scorestream.clock import DAY, HOUR, to_instant
from scorestream.errors import UsageError
from scorestream.features.producer_statistics.listing import (
    Measure,
    Rows,
    consumer_statistics,
    containing,
    largest_first,
    producer_list,
    producer_statistics,
)
from scorestream.query.selection import covered, permitted
from scorestream.web.access import DomainKafkaAdmin, KafkaAdmin, Visitor
from scorestream.web.listing import ROWS, Listing
from scorestream.web.parameters import Contains

router = APIRouter(tags=["producers"], responses=ROWS)

Id = Annotated[str | None, Query(alias="id", description="Only this producer id or consumer group.")]
First = Annotated[date, Query(alias="from", description="The first UTC day.")]
Hour = Annotated[datetime | None, Query(description="Only the hour that holds this time, by default in UTC.")]
Last = Annotated[date, Query(alias="to", description="The last UTC day.")]


@router.get("/api/producers")
def producers(
    visitor: DomainKafkaAdmin,
    listing: Listing,
    name: Id = None,
    topic: str | None = None,
    domain: str | None = None,
    contains: Contains = "",
) -> Response:
    """One row for each producer and topic."""
    with visitor.site.store.read() as connection:
        found = producer_list(connection, matching(name, topic, domain))
    return listing.of(*visible(visitor, domain, containing(contains, found)))


@router.get("/api/producers/statistics")
def producer_hours(
    visitor: DomainKafkaAdmin,
    listing: Listing,
    name: Id = None,
    topic: str | None = None,
    domain: str | None = None,
    contains: Contains = "",
    first: First = date.min,
    last: Last = date.max,
    hour: Hour = None,
    sort: Annotated[Measure | None, Query(description="Puts the largest first.")] = None,
) -> Response:
    """One row for each producer, topic and hour."""
    during = _instants(first, last) if hour is None else (hour_start(hour), hour_start(hour) + HOUR)
    with visitor.site.store.read() as connection:
        hours = containing(contains, producer_statistics(connection, matching(name, topic, domain), *during))
    return listing.of(*visible(visitor, domain, largest_first(hours, sort) if sort else hours))


@router.get("/api/consumers/statistics")
def consumer_hours(
    visitor: KafkaAdmin,
    listing: Listing,
    name: Id = None,
    topic: str | None = None,
    first: First = date.min,
    last: Last = date.max,
) -> Response:
    """One row for each of our consumer groups, topic and hour."""
    with visitor.site.store.read() as connection:
        return listing.of(*consumer_statistics(connection, matching(name, topic), *_instants(first, last)))


def visible(visitor: Visitor, domain: str | None, table: Rows) -> Rows:
    """The rows of the visitor's domains. It refuses a `domain` that is not one of them."""
    if not visitor.domains:
        return table
    with visitor.site.snapshot() as snapshot:
        d = snapshot.definitions
    domains = covered(d, permitted(d, [domain] if domain else [], visitor.domains))
    columns, rows = table
    return columns, [row for row in rows if domains is None or row[columns.index("domain")] in domains]


def matching(name: str | None, topic: str | None, domain: str | None = None) -> dict[str, str]:
    return {column: value for column, value in {"id": name, "topic": topic, "domain": domain}.items() if value}


def hour_start(time: datetime) -> int:
    return to_instant(time if time.tzinfo else time.replace(tzinfo=UTC)) // HOUR * HOUR


def _instants(first: date, last: date) -> tuple[int, int]:
    if first > last:
        raise UsageError("'from' is after 'to'")
    epoch = date(1970, 1, 1)
    return (first - epoch).days * DAY, ((last - epoch).days + 1) * DAY
