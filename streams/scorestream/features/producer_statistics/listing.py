"""The producer and consumer tables, as users see them."""

from collections.abc import Mapping

import sqlalchemy as sa

from scorestream.clock import utc
from scorestream.features.producer_statistics import tables

Rows = tuple[tuple[str, ...], list[tuple[object, ...]]]  # the columns, and the rows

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


def _producer(row: tables.Client) -> tuple[object, ...]:
    return tuple(getattr(row, column) for column in _PRODUCER)
