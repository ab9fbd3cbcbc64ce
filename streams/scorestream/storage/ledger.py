"""A build's entries, in pages. Scoring appends journal pages, which folding turns into pages for each cut.

Nothing is updated in place, so workers never wait for each other's rows, and sums are 128 bits wide.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.engine.codes import decoded
from scorestream.engine.plan import Cut
from scorestream.engine.versions import SEPARATOR
from scorestream.storage.builds import build_column
from scorestream.storage.counters import next_number
from scorestream.storage.frames import Packed, unpack
from scorestream.storage.schema import metadata

JOURNAL: Cut = ("::journal",)  # entries with all of their dimensions

pages = sa.Table(
    "pages",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    build_column(),
    sa.Column("cut", sa.Text, nullable=False),
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index(None, "build", "cut", "id", "rows"),
)


class Page(NamedTuple):
    id: int
    cut: Cut
    rows: int


def add(connection: sa.Connection, build: int, cut: Cut, entries: Packed) -> None:
    page = {"id": next_number(connection, "page"), "build": build, "cut": SEPARATOR.join(cut), **entries._asdict()}
    connection.execute(pages.insert(), page)


def contents(connection: sa.Connection, build: int, cuts: Iterable[Cut] | None = None) -> list[Page]:
    """Oldest first."""
    query = sa.select(pages.c.id, pages.c.cut, pages.c.rows).where(pages.c.build == build)
    if cuts is not None:
        query = query.where(pages.c.cut.in_([SEPARATOR.join(cut) for cut in cuts]))
    return sorted(
        Page(page, tuple(filter(None, cut.split(SEPARATOR))), rows) for page, cut, rows in connection.execute(query)
    )


def read(connection: sa.Connection, wanted: Iterable[Page], columns: list[str] | None = None) -> list[pl.DataFrame]:
    return [decoded(frame) for frame in read_as_stored(connection, wanted, columns)]


def read_as_stored(
    connection: sa.Connection, wanted: Iterable[Page], columns: list[str] | None = None
) -> list[pl.DataFrame]:
    """Texts may be coded, in each page in a way of its own."""
    query = sa.select(pages.c.data).where(pages.c.id.in_([page.id for page in wanted]))
    return [unpack(data, columns) for data in connection.scalars(query)]


def remove(connection: sa.Connection, gone: Collection[Page]) -> bool:
    """Removes all of the pages, or none if another worker has removed one already."""
    these = pages.c.id.in_([page.id for page in gone])
    if connection.scalar(sa.select(sa.func.count()).where(these)) != len(gone):
        return False
    connection.execute(pages.delete().where(these))
    return True
