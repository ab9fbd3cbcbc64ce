"""Purges: erased records that have been taken out of a stream's segments, and so must leave every copy of those."""

import secrets
from hashlib import sha256
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.storage import streams
from scorestream.storage.schema import metadata, next_number
from scorestream.storage.sharding import numbers_of

purges = sa.Table(
    "purges",
    metadata,
    streams.stream_column(primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("stamp", sa.BigInteger, nullable=False),
    sa.Column("record", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
)

_SINCE = (
    sa.select(*purges.c["number", "stamp", "record", "digest"])
    .where(purges.c.stream == sa.bindparam("stream"), purges.c.number >= sa.bindparam("number"))
    .order_by(purges.c.number)
)


class Purge(NamedTuple):
    number: int
    stamp: int  # random, as a segment's is
    record: int
    digest: str  # tells its key from others that have the same record number

    def names(self, key: str) -> bool:
        return _digest(self.stamp, key) == self.digest


def add(connection: sa.Connection, stream: int, key: str) -> None:
    stamp, record = secrets.randbits(62) + 1, int(numbers_of(pl.Series([key]))[0])
    purge = Purge(next_number(connection, "purge"), stamp, record, _digest(stamp, key))
    connection.execute(purges.insert(), {"stream": stream, **purge._asdict()})


def since(connection: sa.Connection, stream: int, number: int = 0) -> list[Purge]:
    """From that one on, in order."""
    return [Purge(*row) for row in connection.execute(_SINCE, {"stream": stream, "number": number})]


def _digest(stamp: int, key: str) -> str:
    return sha256(f"{stamp} {key}".encode()).hexdigest()
