"""A build's deltas, stored in blocks. Scoring appends to the delta log, and compaction totals that by each grouping.

Nothing is updated in place, so workers never wait for each other's rows, and sums are 128 bits wide.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.engine.numbering import decoded
from scorestream.engine.plan import Grouping
from scorestream.engine.versions import SEPARATOR
from scorestream.storage.builds import build_column
from scorestream.storage.frames import Packed, unpack
from scorestream.storage.schema import metadata, next_number

DELTA_LOG: Grouping = ("::journal",)  # deltas with all of their dimensions

blocks = sa.Table(
    "pages",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    build_column(),
    sa.Column("cut", sa.Text, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index(None, "build", "cut", "id", "rows"),
)


class Block(NamedTuple):
    id: int
    grouping: Grouping
    rows: int


def add(connection: sa.Connection, build: int, grouping: Grouping, deltas: Packed) -> None:
    block = {"id": next_number(connection, "page"), "build": build, "cut": SEPARATOR.join(grouping), **deltas._asdict()}
    connection.execute(blocks.insert(), block)


def contents(connection: sa.Connection, build: int, groupings: Iterable[Grouping] | None = None) -> list[Block]:
    """Oldest first."""
    query = sa.select(blocks.c.id, blocks.c.cut, blocks.c.rows).where(blocks.c.build == build)
    if groupings is not None:
        query = query.where(blocks.c.cut.in_([SEPARATOR.join(grouping) for grouping in groupings]))
    return sorted(
        Block(block, tuple(filter(None, grouping.split(SEPARATOR))), rows)
        for block, grouping, rows in connection.execute(query)
    )


def read(connection: sa.Connection, wanted: Iterable[Block], columns: list[str] | None = None) -> list[pl.DataFrame]:
    return [decoded(frame) for frame in read_as_stored(connection, wanted, columns)]


def read_as_stored(
    connection: sa.Connection, wanted: Iterable[Block], columns: list[str] | None = None
) -> list[pl.DataFrame]:
    """Texts may be coded, in each block in a way of its own."""
    query = sa.select(blocks.c.data).where(blocks.c.id.in_([block.id for block in wanted]))
    return [unpack(data, columns) for data in connection.scalars(query)]


def remove(connection: sa.Connection, gone: Collection[Block]) -> bool:
    """Removes all of the blocks, or none if another worker has removed one already."""
    these = blocks.c.id.in_([block.id for block in gone])
    if connection.scalar(sa.select(sa.func.count()).where(these)) != len(gone):
        return False
    connection.execute(blocks.delete().where(these))
    return True
