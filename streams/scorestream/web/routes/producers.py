"""Producers, and the hourly statistics of producers and consumers."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response

from scorestream.analytics.producers import consumer_statistics, producer_list, producer_statistics
from scorestream.clock import DAY
from scorestream.errors import UsageError
from scorestream.web.access import DomainKafkaAdmin, KafkaAdmin, Visitor
from scorestream.web.listing import ROWS, Listing

router = APIRouter(tags=["producers"], responses=ROWS)

Id = Annotated[str | None, Query(alias="id", description="Only this producer id or consumer group.")]
First = Annotated[date, Query(alias="from", description="The first UTC day.")]
Last = Annotated[date, Query(alias="to", description="The last UTC day.")]


@router.get("/api/producers")
def producers(
    visitor: DomainKafkaAdmin, listing: Listing, name: Id = None, topic: str | None = None, domain: str | None = None
) -> Response:
    """One row for each producer and topic."""
    equal = matching(visitor, name, topic, domain)
    with visitor.site.store.read() as connection:
        return listing.of(*producer_list(connection, equal))


@router.get("/api/producers/statistics")
def producer_hours(
    visitor: DomainKafkaAdmin,
    listing: Listing,
    name: Id = None,
    topic: str | None = None,
    domain: str | None = None,
    first: First = date.min,
    last: Last = date.max,
) -> Response:
    """One row for each producer, topic and hour."""
    equal = matching(visitor, name, topic, domain)
    with visitor.site.store.read() as connection:
        return listing.of(*producer_statistics(connection, equal, *_instants(first, last)))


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
    equal = matching(visitor, name, topic, None)
    with visitor.site.store.read() as connection:
        return listing.of(*consumer_statistics(connection, equal, *_instants(first, last)))


def matching(visitor: Visitor, name: str | None, topic: str | None, domain: str | None) -> dict[str, str]:
    if visitor.domains:
        with visitor.site.snapshot() as snapshot:
            domain = visitor.domain(snapshot.definitions, domain)
    return {column: value for column, value in {"id": name, "topic": topic, "domain": domain}.items() if value}


def _instants(first: date, last: date) -> tuple[int, int]:
    if first > last:
        raise UsageError("'from' is after 'to'")
    epoch = date(1970, 1, 1)
    return (first - epoch).days * DAY, ((last - epoch).days + 1) * DAY
