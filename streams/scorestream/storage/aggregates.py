"""A build's deltas, stored in blocks. Scoring appends to the delta log, and compaction totals that by each grouping.

Nothing is updated in place, so workers never wait for each other's rows, and sums are 128 bits wide.
`levels.py` says how one grouping's blocks are arranged.
"""

import secrets
from collections.abc import Collection, Iterable
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.engine.numbering import decoded
from scorestream.engine.plan import Grouping
from scorestream.engine.versions import SEPARATOR
from scorestream.storage.builds import build_column
from scorestream.storage.frames import Packed, unpack
from scorestream.storage.schema import last_number, metadata, next_number

DELTA_LOG: Grouping = ("::journal",)  # deltas with all of their dimensions


class Extent(NamedTuple):
    """Where a block belongs among those of its grouping. At level 0 it may hold any periods."""

    level: int = 0
    start: int = 0  # the first period of its range
    earliest: int = 0  # the periods of its first and last deltas
    latest: int = 0


blocks = sa.Table(
    "pages",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    build_column(),
    sa.Column("cut", sa.Text, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    *(sa.Column(name, sa.Integer, nullable=False, server_default="0") for name in Extent._fields),
    # With every column but `data`, past which SQLite would otherwise have to read.
    sa.Index("ix_pages_contents", "build", "cut", "id", "rows", *Extent._fields),
)

_ANY_PERIODS = Extent()

# Building these takes longer than running them.
_ALL = sa.select(*blocks.c["id", "cut", "rows", *Extent._fields]).where(blocks.c.build == sa.bindparam("build"))
_SOME = _ALL.where(blocks.c.cut.in_(sa.bindparam("groupings")))
_INSERT = blocks.insert()
_DATA = sa.select(blocks.c.data).where(blocks.c.id.in_(sa.bindparam("ids")))


class Block(NamedTuple):
    id: int
    grouping: Grouping
    rows: int
    extent: Extent


class Rewrite(NamedTuple):
    """New blocks for old, in one grouping."""

    grouping: Grouping
    seen: list[Block]  # all that it had
    gone: list[Block]
    new: list[tuple[Packed, Extent]]


def add(
    connection: sa.Connection, build: int, grouping: Grouping, deltas: Packed, extent: Extent = _ANY_PERIODS
) -> None:
    # Readers cache blocks by number. With random steps, a store that is restored under them gives none again.
    number = next_number(connection, "page", 1 + secrets.randbits(24))
    block = {"id": number, "build": build, "cut": SEPARATOR.join(grouping)}
    connection.execute(_INSERT, block | deltas._asdict() | extent._asdict())


def newest(connection: sa.Connection) -> int:
    """The last number that any block was given."""
    return last_number(connection, "page")


def contents(connection: sa.Connection, build: int, groupings: Iterable[Grouping] | None = None) -> list[Block]:
    """Oldest first."""
    named = {"build": build, "groupings": [SEPARATOR.join(grouping) for grouping in groupings or ()]}
    return sorted(
        Block(block, tuple(filter(None, grouping.split(SEPARATOR))), rows, Extent._make(extent))
        for block, grouping, rows, *extent in connection.execute(_ALL if groupings is None else _SOME, named).all()
    )


def read(connection: sa.Connection, wanted: Iterable[Block], columns: list[str] | None = None) -> list[pl.DataFrame]:
    return [decoded(frame) for frame in read_as_stored(connection, wanted, columns)]


def read_as_stored(
    connection: sa.Connection, wanted: Iterable[Block], columns: list[str] | None = None
) -> list[pl.DataFrame]:
    """Texts may be coded, in each block in a way of its own."""
    ids = [block.id for block in wanted]
    return [unpack(data, columns) for data in connection.scalars(_DATA, {"ids": ids})] if ids else []


def replace(connection: sa.Connection, build: int, rewrites: Collection[Rewrite]) -> bool:
    """Makes all of the rewrites, or none if another worker has changed one of their groupings. The log may grow."""
    seen = sorted(block for one in rewrites if one.grouping != DELTA_LOG for block in one.seen)
    if contents(connection, build, {one.grouping for one in rewrites} - {DELTA_LOG}) != seen:
        return False
    if not remove(connection, [block for one in rewrites for block in one.gone]):
        return False
    for one in rewrites:
        for deltas, extent in one.new:
            add(connection, build, one.grouping, deltas, extent)
    return True


def remove(connection: sa.Connection, gone: Collection[Block]) -> bool:
    """Removes all of the blocks, or none if another worker has removed one already."""
    these = blocks.c.id.in_([block.id for block in gone])
    if connection.scalar(sa.select(sa.func.count()).where(these)) != len(gone):
        return False
    connection.execute(blocks.delete().where(these))
    return True
