"""Segments: the versions that one commit of intake added to a stream, numbered in order across all streams."""

from collections.abc import Iterator, Sequence

import polars as pl
import sqlalchemy as sa

from scorestream.engine.versions import SEGMENT
from scorestream.storage import streams, twins
from scorestream.storage.counters import next_number
from scorestream.storage.frames import Packed, unpack
from scorestream.storage.schema import metadata

segments = sa.Table(
    "segments",
    metadata,
    streams.stream_column(primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),  # of merged segments, the last; their rows carry SEGMENT
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# LOG and OFFSET of every message that a stream has read before it settled, also of those that gave no version.
rereads = sa.Table(
    "rereads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    streams.stream_column(),
    sa.Column("data", sa.LargeBinary, nullable=False),
)


def add(connection: sa.Connection, stream: int, versions: Packed) -> None:
    number = next_number(connection, "segment")
    connection.execute(segments.insert(), {"stream": stream, "number": number, **versions._asdict()})
    streams.update(connection, stream, head=number)


def read(
    connection: sa.Connection,
    stream: int,
    columns: Sequence[str] | None = None,
    after: int = 0,
    through: int | None = None,
) -> Iterator[pl.DataFrame]:
    """The versions of the segments after `after`, in order and with SEGMENT, a stored row at a time.

    `through` is the number of a stored row.
    """
    for number in sizes(connection, stream, after):
        if through is not None and number > through:
            return
        data = connection.execute(_DATA, {"stream": stream, "number": number}).scalar_one()
        frame = twins.unpack(data, columns and [*columns, SEGMENT])
        if SEGMENT in frame.columns:
            yield frame.filter(pl.col(SEGMENT) > after)
        else:
            yield frame.with_columns(pl.lit(number, pl.Int64).alias(SEGMENT))


def sizes(connection: sa.Connection, stream: int, after: int = 0) -> dict[int, int]:
    """How many versions each stored row holds, by its number and in order."""
    query = sa.select(segments.c.number, segments.c.rows).where(segments.c.stream == stream, segments.c.number > after)
    return dict(connection.execute(query.order_by(segments.c.number)).all())


def replace(connection: sa.Connection, stream: int, merged: dict[int, int], versions: Packed) -> None:
    """Puts one row in place of neighbours, given as `sizes` gave them, unless they have changed since."""
    if merged.items() <= sizes(connection, stream, min(merged) - 1).items():
        connection.execute(segments.delete().where(segments.c.stream == stream, segments.c.number.in_(merged)))
        connection.execute(segments.insert(), {"stream": stream, "number": max(merged), **versions._asdict()})


def add_reread(connection: sa.Connection, stream: int, places: Packed) -> None:
    connection.execute(rereads.insert(), {"stream": stream, "data": places.data})


def reread(connection: sa.Connection, stream: int) -> list[pl.DataFrame]:
    return [unpack(data) for data in connection.scalars(sa.select(rereads.c.data).where(rereads.c.stream == stream))]


def drop_rereads(connection: sa.Connection, stream: int) -> None:
    connection.execute(rereads.delete().where(rereads.c.stream == stream))


_DATA = sa.select(segments.c.data).where(
    segments.c.stream == sa.bindparam("stream"), segments.c.number == sa.bindparam("number")
)
