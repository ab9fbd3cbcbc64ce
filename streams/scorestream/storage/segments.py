"""Segments: the versions that one commit of intake added to a stream, numbered in order across all streams."""

import secrets
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.columns import repeated
from scorestream.engine.versions import AT, INPUT, KEY, KIND, OFFSET, POSITION, SEGMENT, SEPARATOR, SEQUENCE, Kind
from scorestream.storage import frames, streams
from scorestream.storage.frames import Packed
from scorestream.storage.schema import metadata, next_number
from scorestream.storage.sharding import SHARD_WIDTH, SHARDS, numbers_of

# A segment is one row, or one for each of several runs of shards.
segments = sa.Table(
    "segments",
    metadata,
    streams.stream_column(primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),  # of merged segments, the last; their rows carry SEGMENT
    sa.Column("first_shard", sa.Integer, primary_key=True),
    sa.Column("last_shard", sa.Integer, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("attempt", sa.BigInteger),  # of a restore from the archive; the row is dropped unless that one settles
    sa.Column("stamps", sa.LargeBinary, nullable=False),  # in the first row: each commit's number and its stamp
    sa.Column("offsets", sa.LargeBinary),  # each input with its lowest and highest offset, unless from format 0001
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Column("latest", sa.BigInteger),  # the time of the segment's latest version, unless from an earlier format
    sa.Index("segments_by_latest", "stream", "latest"),
)

# INPUT and OFFSET of every message that a stream has read before it settled, also of those that gave no version.
rereads = sa.Table(
    "rereads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    streams.stream_column(),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

_INSERT = segments.insert()
_OF_STREAM = segments.c.stream == sa.bindparam("stream")
_WHOLE = sa.select(segments.c.data).where(_OF_STREAM, segments.c.number == sa.bindparam("number"))
_DATA = _WHOLE.where(segments.c.first_shard == sa.bindparam("shard"))
_STAMPS = (
    sa.select(segments.c.stamps)
    .where(_OF_STREAM, segments.c.number >= sa.bindparam("number"))
    .order_by(segments.c.number, segments.c.first_shard)
    .limit(1)
)
_LATER = _OF_STREAM, segments.c.number > sa.bindparam("after")
_NEXT = sa.select(segments.c.number).where(*_LATER).order_by(segments.c.number).limit(1000).subquery()
_FOLLOWING = (
    sa.select(*segments.c["number", "first_shard", "last_shard", "rows"], sa.func.length(segments.c.data))
    .where(*_LATER, segments.c.number <= sa.select(sa.func.max(_NEXT.c.number)).scalar_subquery())
    .order_by(segments.c.number, segments.c.first_shard)
)

_SHARED = {pl.String(): KEY, pl.Datetime("us"): AT, pl.Int64(): SEQUENCE}  # by the type of the field
_ENDS = pl.col(OFFSET).min().alias("lowest"), pl.col(OFFSET).max()
_LEAST_PART = 3_000  # versions; Parquet costs about as much for fewer


class Part(NamedTuple):
    rows: int
    data: bytes
    offsets: bytes
    latest: int | None


Segment = Mapping[range, Part]  # by shards


class Stored(NamedTuple):
    """One row."""

    number: int
    shards: range
    rows: int
    size: int  # in bytes


def by_shard(versions: pl.DataFrame, shared: bool = False) -> Segment:
    """Divided if several workers may share the store, so that each reads only its own. All need a truncate."""
    count = min(len(SHARDS), 1 << max(0, (len(versions) // _LEAST_PART).bit_length() - 1))
    ends = versions[[INPUT, OFFSET]].group_by(INPUT).agg(_ENDS).iter_rows()
    offsets = b"".join(struct.pack("<3q", *row) for row in ends if None not in row)
    latest = cast(int | None, versions[AT].max())
    if not shared or count == 1 or (versions[KIND] == Kind.TRUNCATE).any():
        return {SHARDS: Part(*pack(versions), offsets, latest)}
    width = len(SHARDS) // count
    places = numbers_of(versions[KEY]) // (width * SHARD_WIDTH)
    parts = versions.with_columns(pl.Series("::part", places)).partition_by("::part", include_key=False, as_dict=True)
    return {SHARDS[at * width : (at + 1) * width]: Part(*pack(part), offsets, latest) for (at,), part in parts.items()}


def add(connection: sa.Connection, stream: int, segment: Segment, attempt: int | None = None) -> int:
    """Gives its number. With an `attempt`, it does not count until `keep_attempt`."""
    number = next_number(connection, "segment")
    _insert(connection, stream, number, segment, np.array([number, secrets.randbits(63)], "<i8").tobytes(), attempt)
    if attempt is None:
        streams.update(connection, stream, head=number)
    return number


def keep_attempt(connection: sa.Connection, stream: int, attempt: int) -> None:
    """Drops the segments of all other attempts to restore the stream."""
    connection.execute(segments.delete().where(segments.c.stream == stream, segments.c.attempt != attempt))
    last = connection.scalar(sa.select(sa.func.max(segments.c.number)).filter_by(stream=stream))
    streams.update(connection, stream, head=last or 0)


def drop_attempt(connection: sa.Connection, stream: int, attempt: int) -> None:
    connection.execute(segments.delete().filter_by(stream=stream, attempt=attempt))


def stamp(connection: sa.Connection, stream: int, number: int) -> int | None:
    """The commit's random number. After a restore from a backup, its number may be given again, but not that."""
    stamps = np.frombuffer(connection.scalar(_STAMPS, {"stream": stream, "number": number}) or b"", "<i8")
    return next(iter(stamps[1::2][stamps[::2] == number].tolist()), None)


def latest(connection: sa.Connection, stream: int) -> int:
    """The time of the stream's latest version, or 0."""
    return connection.scalar(sa.select(sa.func.max(segments.c.latest)).filter_by(stream=stream)) or 0


def read(
    connection: sa.Connection,
    stream: int,
    columns: Sequence[str] | None = None,
    after: int = 0,
    through: int | None = None,
) -> Iterator[pl.DataFrame]:
    """The versions of the segments after `after`, in order and with SEGMENT, a stored segment at a time.

    `through` is the number of a stored segment. One that an erasure has emptied is passed over.
    """
    at = after
    while some := following(connection, stream, at):
        for at, rows in groupby(some, lambda one: one.number):
            if through is not None and at > through:
                return
            if parts := [read_one(connection, stream, one, columns, after) for one in rows if one.rows]:
                yield pl.concat(parts, how="diagonal")


def whole(connection: sa.Connection, stream: int, number: int) -> pl.DataFrame:
    """All versions of the stored segment, with SEGMENT."""
    rows = connection.scalars(_WHOLE, {"stream": stream, "number": number})
    return pl.concat([_numbered(unpack(data, None), number) for data in rows], how="diagonal")


def following(connection: sa.Connection, stream: int, after: int) -> list[Stored]:
    """The rows of the next stored segments, in order. There may be more after them."""
    rows = connection.execute(_FOLLOWING, {"stream": stream, "after": after})
    return [Stored(row[0], range(row[1], row[2] + 1), row[3], row[4]) for row in rows]


def read_one(
    connection: sa.Connection, stream: int, row: Stored, columns: Sequence[str] | None = None, after: int = 0
) -> pl.DataFrame:
    data = connection.execute(_DATA, {"stream": stream, "number": row.number, "shard": row.shards[0]}).scalar_one()
    frame = unpack(data, columns and [*columns, SEGMENT])
    return frame.filter(pl.col(SEGMENT) > after) if SEGMENT in frame.columns else _numbered(frame, row.number)


def _numbered(frame: pl.DataFrame, number: int) -> pl.DataFrame:
    return frame if SEGMENT in frame.columns else frame.hstack([pl.Series(SEGMENT, np.full(len(frame), number))])


def held(connection: sa.Connection, stream: int, wanted: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    """Those of the inputs and offsets that gave a version. It opens only segments whose offsets lie around one."""
    by_input = {number: [at for _, at in own] for number, own in groupby(sorted(wanted), lambda one: one[0])}
    asked, found = pl.DataFrame(list(wanted), {INPUT: pl.Int32, OFFSET: pl.Int64}, orient="row"), set[Any]()
    query = sa.select(*segments.c["number", "first_shard", "offsets"]).filter_by(stream=stream)
    for number, shard, offsets in connection.execute(query).all() if wanted else ():
        if offsets is None or any(
            bisect_left(by_input.get(input_id, ()), lowest) < bisect_right(by_input.get(input_id, ()), highest)
            for input_id, lowest, highest in struct.iter_unpack("<3q", offsets)
        ):
            data = connection.execute(_DATA, {"stream": stream, "number": number, "shard": shard}).scalar_one()
            found.update(asked.join(unpack(data, asked.columns), on=asked.columns, how="semi").iter_rows())
    return found


def sizes(connection: sa.Connection, stream: int, after: int = 0) -> dict[int, int]:
    """How many versions each stored segment holds, by its number and in order."""
    query = sa.select(segments.c.number, segments.c.rows).where(segments.c.stream == stream, segments.c.number > after)
    rows = connection.execute(query.order_by(segments.c.number)).all()
    return {number: sum(size for _, size in parts) for number, parts in groupby(rows, lambda row: row[0])}


def replace(connection: sa.Connection, stream: int, merged: dict[int, int], segment: Segment) -> bool:
    """Puts one segment in place of neighbours, given as `sizes` gave them. False if they have changed since."""
    if not merged.items() <= sizes(connection, stream, min(merged) - 1).items():
        return False
    these = segments.c.stream == stream, segments.c.number.in_(merged)
    stamps = b"".join(connection.scalars(sa.select(segments.c.stamps).where(*these)))
    connection.execute(segments.delete().where(*these))
    _insert(connection, stream, max(merged), segment, stamps)
    return True


def _insert(
    connection: sa.Connection, stream: int, number: int, segment: Segment, stamps: bytes, attempt: int | None = None
) -> None:
    common, first = {"stream": stream, "number": number, "attempt": attempt}, min(shards[0] for shards in segment)
    rows = [
        {"first_shard": shards[0], "last_shard": shards[-1], "stamps": stamps if shards[0] == first else b""}
        | common
        | packed._asdict()
        for shards, packed in segment.items()
    ]
    connection.execute(_INSERT, rows)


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
    columns = []
    for column in versions:
        may_copy = column.name == POSITION or (column.dtype in _SHARED and not column.name.startswith("::"))
        if may_copy and len(column) and column.equals(_copy(versions, column)):
            column = repeated(column.name + SEPARATOR, None, column.dtype, len(column))
        columns.append(column)
    return frames.pack(pl.DataFrame(columns))


def unpack(data: bytes, columns: Sequence[str] | None) -> pl.DataFrame:
    """With `columns`, only those of them that the segment has."""
    needed = columns and [*columns, *(name + SEPARATOR for name in columns), *_SHARED.values(), KIND]
    frame = frames.unpack(data, needed and list(dict.fromkeys(needed)))
    stored = {column.name.removesuffix(SEPARATOR): column for column in frame}
    wanted = stored if columns is None else {name: stored[name] for name in columns if name in stored}
    return pl.DataFrame([one if one.name == name else _copy(frame, one).alias(name) for name, one in wanted.items()])


def _copy(versions: pl.DataFrame, column: pl.Series) -> pl.Series:
    """What the column holds if it is a copy. A deletion has its key's field, and no other."""
    if column.name.removesuffix(SEPARATOR) == POSITION:
        return versions[SEQUENCE].set(versions[SEQUENCE] == 0, None)
    shared = versions[_SHARED[column.dtype]]
    if shared.name != KEY and cast(int, versions[KIND].max() or 0) > Kind.UPDATE:
        shared = shared.set(versions[KIND] > Kind.UPDATE, None)
    return shared.cast(column.dtype)
