"""Segments: the versions that one commit of intake added to a stream, numbered in order across all streams."""

from collections.abc import Iterator, Sequence

import polars as pl
import sqlalchemy as sa

from scorestream.engine.versions import AT, KEY, KIND, POSITION, SEGMENT, SEPARATOR, SEQUENCE, Kind
from scorestream.storage import frames, streams
from scorestream.storage.frames import Packed
from scorestream.storage.schema import metadata, next_number

segments = sa.Table(
    "segments",
    metadata,
    streams.stream_column(primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),  # of merged segments, the last; their rows carry SEGMENT
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# INPUT and OFFSET of every message that a stream has read before it settled, also of those that gave no version.
rereads = sa.Table(
    "rereads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    streams.stream_column(),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

_DATA = sa.select(segments.c.data).where(
    segments.c.stream == sa.bindparam("stream"), segments.c.number == sa.bindparam("number")
)

_SHARED = {pl.String(): KEY, pl.Datetime("us"): AT, pl.Int64(): SEQUENCE}  # by the type of the field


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
        frame = unpack(data, columns and [*columns, SEGMENT])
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


def add_reread(connection: sa.Connection, stream: int, offsets: Packed) -> None:
    connection.execute(rereads.insert(), {"stream": stream, "data": offsets.data})


def reread(connection: sa.Connection, stream: int) -> list[pl.DataFrame]:
    return list(map(frames.unpack, connection.scalars(sa.select(rereads.c.data).filter_by(stream=stream))))


def drop_rereads(connection: sa.Connection, stream: int) -> None:
    connection.execute(rereads.delete().where(rereads.c.stream == stream))


def pack(versions: pl.DataFrame) -> Packed:
    """Stores shared columns once.

    A version's key, time and sequence are mostly fields of the record too, and its position is mostly its sequence.
    Such a column is stored empty, with SEPARATOR after its name. Its type says which column it copies.
    """
    fields = {
        name: kind
        for name, kind in versions.schema.items()
        if name == POSITION or (kind in _SHARED and not name.startswith("::"))
    }
    if not fields or versions.is_empty():
        return frames.pack(versions)
    same = versions.select(pl.col(name).eq_missing(_copy(name, kind)).all() for name, kind in fields.items()).row(0)
    copies = {name: kind for (name, kind), is_copy in zip(fields.items(), same, strict=True) if is_copy}
    emptied = versions.with_columns(pl.lit(None, kind).alias(name) for name, kind in copies.items())
    return frames.pack(emptied.rename({name: name + SEPARATOR for name in copies}))


def unpack(data: bytes, columns: Sequence[str] | None) -> pl.DataFrame:
    """With `columns`, only those of them that the segment has."""
    scan = pl.scan_parquet(data)
    stored = {name.removesuffix(SEPARATOR): (name, kind) for name, kind in scan.collect_schema().items()}
    wanted = stored if columns is None else {name: stored[name] for name in columns if name in stored}
    return scan.select(
        pl.col(name) if name == held else _copy(name, kind).alias(name) for name, (held, kind) in wanted.items()
    ).collect()


def _copy(name: str, kind: pl.DataType) -> pl.Expr:
    """A deletion has its key's field, and no other."""
    if name == POSITION:
        return pl.when(pl.col(SEQUENCE) != 0).then(SEQUENCE)
    shared = pl.col(_SHARED[kind])
    return shared if _SHARED[kind] == KEY else pl.when(pl.col(KIND) <= Kind.UPDATE).then(shared.cast(kind))
