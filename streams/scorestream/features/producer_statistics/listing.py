"""The producer and consumer tables, as users see them."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, Literal

import sqlalchemy as sa

from scorestream.clock import utc
from scorestream.features.producer_statistics import tables
from scorestream.suggest import is_found

Rows = tuple[tuple[str, ...], list[tuple[object, ...]]]  # the columns, and the rows

Measure = Literal["bytes", "messages"]

_PRODUCER = ("number", "type", "table", "id", "topic", "domain")


def producer_list(connection: sa.Connection, equal: Mapping[str, str]) -> Rows:
    """`equal` holds the wanted `id`, `topic` or `domain`, if any."""
    return _PRODUCER, [_producer(row) for row in tables.listed(connection, "producer", **equal)]


def producer_statistics(connection: sa.Connection, equal: Mapping[str, str], since: int, until: int) -> Rows:
    columns = (*_PRODUCER, "collection_time", "produced_bytes", "produced_messages", "failed", "aborted")
    return columns, [
        (*_producer(hour.of), utc(hour.start), hour.bytes, hour.messages, hour.failed, hour.aborted)
        for hour in tables.hours(connection, "producer", since, until, **equal)
    ]


def consumer_statistics(connection: sa.Connection, equal: Mapping[str, str], since: int, until: int) -> Rows:
    columns = ("group", "topic", "collection_time", "consumed_bytes", "consumed_messages", "lag", "catch_up_seconds")
    return columns, [
        (hour.of.id, hour.of.topic, utc(hour.start), hour.bytes, hour.messages, hour.lag, hour.catch_up_seconds)
        for hour in tables.hours(connection, "consumer", since, until, **equal)
    ]


def containing(typed: str, table: Rows) -> Rows:
    """The rows in whose id, group, topic or table each typed word is found."""
    columns, rows = table
    searched = [at for at, name in enumerate(columns) if name in ("id", "group", "topic", "table")]
    return (columns, [row for row in rows if is_found(typed, *(row[at] for at in searched))]) if typed else table


def largest_first(statistics: Rows, measure: Measure) -> Rows:
    """Of `producer_statistics`."""
    columns, rows = statistics
    place = columns.index(f"produced_{measure}")
    return columns, sorted(rows, key=itemgetter(place), reverse=True)


def as_dicts(table: Rows) -> list[dict[str, Any]]:
    return [dict(zip(table[0], row, strict=True)) for row in table[1]]


def _producer(row: tables.Client) -> tuple[object, ...]:
    return tuple(getattr(row, column) for column in _PRODUCER)
