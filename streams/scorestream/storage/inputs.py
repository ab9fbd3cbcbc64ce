"""Inputs, which are topics' partitions and files, and how far each stream has read them.

The database calls an input a `log`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata, next_number
from scorestream.storage.statements import overwriting
from scorestream.storage.streams import READING_VERSION, reading_version_column, stream_column

_PULL = "pull#"

inputs = sa.Table(
    "logs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("identity", sa.Text, nullable=False, unique=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("partition", sa.Integer),
    sa.Column("first_seen", Instant, nullable=False),
)

positions = sa.Table(
    "positions",
    metadata,
    stream_column(primary_key=True),
    sa.Column("log", sa.Integer, sa.ForeignKey(inputs.c.id), primary_key=True),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("end_offset", sa.BigInteger),
    sa.Column("carried", sa.Boolean, nullable=False, default=False),
    sa.Column("last_offset", sa.BigInteger),  # of the last message read
    sa.Column("last_digest", sa.BigInteger),
    reading_version_column(),
)

_OFFSETS = sa.select(positions.c.log, positions.c.next_offset).where(positions.c.stream == sa.bindparam("stream"))


@dataclass(frozen=True)
class Input:
    id: int
    identity: str  # a topic's id, the partition and any input that it succeeds, or a digest of a file's content
    name: str  # of the topic or file
    partition: int | None  # None for a file
    first_seen: int

    @property
    def is_pull(self) -> bool:
        return self.identity.startswith(_PULL)

    @property
    def topic_id(self) -> str:
        return self.identity.rpartition("/")[0].rpartition(":")[2]


@dataclass(frozen=True)
class Position:
    input: Input
    stream: int
    next_offset: int
    end_offset: int | None  # of a partition, when it was last asked for
    carried: bool  # the stream has this input's versions from its parent, and has not read them itself
    last_offset: int | None  # of the last message read from a partition
    last_digest: int | None
    reading_version: int  # the earliest under which any of the stream's versions from this input was read

    @property
    def outdated(self) -> bool:
        return self.reading_version < READING_VERSION

    @property
    def lag(self) -> int:
        return max(0, (self.end_offset or 0) - self.next_offset)


def find(connection: sa.Connection, input_id: int) -> Input:
    return Input(*connection.execute(sa.select(inputs).filter_by(id=input_id)).one())


def register(connection: sa.Connection, identity: str, name: str, partition: int | None, now: int) -> Input:
    """The input with that identity, which is added if it is new."""
    if row := connection.execute(sa.select(inputs).where(inputs.c.identity == identity)).first():
        return Input(*row)
    added = Input(next_number(connection, "log"), identity, name, partition, now)
    connection.execute(inputs.insert(), vars(added))
    return added


def register_partition(
    connection: sa.Connection, topic: str, topic_id: str, partition: int, now: int, after: int = 0
) -> Input:
    """The partition's newest input, which is added unless one is newer than the input `after`.

    A partition that was truncated gives its offsets to other messages, so it goes on as another input.
    """
    query = sa.select(inputs).where(inputs.c.name == topic, inputs.c.partition == partition, inputs.c.id > after)
    newer = (Input(*row) for row in connection.execute(query.order_by(inputs.c.id.desc())).all())
    identity = f"{topic}:{topic_id}/{partition}" + (f"+{after}" if after else "")
    found = next((one for one in newer if one.topic_id == topic_id), None)
    return found or register(connection, identity, topic, partition, now)


def positions_of(connection: sa.Connection, streams: Collection[int]) -> list[Position]:
    columns = (column for column in positions.c if column.name != "log")
    query = sa.select(inputs, *columns).join_from(positions, inputs).where(positions.c.stream.in_(streams))
    width = len(inputs.c)
    return [Position(Input(*row[:width]), *row[width:]) for row in connection.execute(query.order_by(inputs.c.id))]


def newest_inputs(held: Sequence[Position]) -> list[Position]:
    """Those in partitions, and of a topic that was created again or a partition that was truncated only the latest."""
    topics = {(at.stream, at.input.name): at.input.topic_id for at in held if at.input.partition is not None}
    current = (at for at in held if topics.get((at.stream, at.input.name)) == at.input.topic_id)
    return list({(at.stream, at.input.name, at.input.partition): at for at in current}.values())


def reads_topics(connection: sa.Connection, stream: int) -> bool:
    return any(at.input.partition is not None for at in positions_of(connection, [stream]))


def offsets(connection: sa.Connection, stream: int) -> dict[int, int]:
    """The next offset to read, by input."""
    return dict(connection.execute(_OFFSETS, {"stream": stream}).all())


def advance(
    connection: sa.Connection,
    stream: int,
    next_offsets: Mapping[int, int],
    last: Mapping[int, tuple[int, int]] | None = None,
) -> None:
    """`last` has the offset and digest of the last message, for the inputs that had one."""
    rows = {input_id: {"next_offset": offset} for input_id, offset in next_offsets.items()}
    marked = {
        input_id: rows.pop(input_id) | {"last_offset": offset, "last_digest": digest}
        for input_id, (offset, digest) in (last or {}).items()
        if input_id in rows
    }
    put(connection, stream, rows)
    put(connection, stream, marked)


def put(connection: sa.Connection, stream: int, values: Mapping[int, Mapping[str, Any]]) -> None:
    """Adds or changes the stream's positions, by input. Each gives the same columns, `next_offset` among them."""
    if values:
        statement = overwriting(connection.dialect.name, positions, tuple(next(iter(values.values()))))
        connection.execute(
            statement, [{"stream": stream, "log": input_id, **given} for input_id, given in values.items()]
        )


def mark_outdated(connection: sa.Connection, stream: int, reading_versions: Mapping[int, int]) -> None:
    for input_id, version in reading_versions.items():
        connection.execute(positions.update().filter_by(stream=stream, log=input_id).values(reading_version=version))


def register_pull(connection: sa.Connection, table: str, now: int) -> Input:
    """A new input for what a pull collects without a broker."""
    return register(connection, f"{_PULL}{next_number(connection, 'pull')}", f"pull of {table}", None, now)


def plain_files(connection: sa.Connection) -> set[int]:
    """The inputs of files, but for the partitions in a dump of topics."""
    return set(
        connection.scalars(sa.select(inputs.c.id).where(inputs.c.partition.is_(None), ~inputs.c.identity.contains("#")))
    )
