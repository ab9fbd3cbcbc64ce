"""Cells that successive reports have in common, stored once for all of them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from scorestream.storage.reports import SHARED, Subject, about, reports, subject_columns
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import put_rows

Span = tuple[int, int]  # the starts of a first and a last period

# A row's cells are in each SHARED report of its subject that starts from `first_start` to `period_start`.
shared_cells = sa.Table(
    "shared_cells",
    metadata,
    *subject_columns(primary_key=True),
    sa.Column("first_start", Instant, primary_key=True),
    sa.Column("cells", sa.Text, nullable=False),
)
_C = shared_cells.c


def starts_around(connection: sa.Connection, subject: Subject, first: int, last: int) -> set[int]:
    """Of the reports whose cells are here: those from `first` to `last`, and the nearest on either side."""
    start = reports.c.period_start
    query = sa.select(start).where(*about(reports, subject), reports.c.size > 0, reports.c.cells == SHARED)
    before, after = query.where(start < first).order_by(start.desc()), query.where(start > last).order_by(start)
    parts = (before.limit(1), query.where(start.between(first, last)), after.limit(1))
    return {at for part in parts for at in connection.scalars(part)}


def overlapping(connection: sa.Connection, subject: Subject, first: int, last: int) -> dict[Span, str]:
    query = sa.select(_C.first_start, _C.period_start, _C.cells).where(*about(shared_cells, subject))
    rows = connection.execute(query.where(_C.period_start >= first, _C.first_start <= last))
    return {(since, until): cells for since, until, cells in rows}


def replace(connection: sa.Connection, subject: Subject, gone: Collection[Span], new: Mapping[Span, str]) -> None:
    if gone:
        one = (_C.first_start == sa.bindparam("first"), _C.period_start == sa.bindparam("last"))
        spans = [{"first": first, "last": last} for first, last in gone]
        connection.execute(shared_cells.delete().where(*about(shared_cells, subject), *one), spans)
    put_rows(connection, shared_cells, [(*subject, last, first, cells) for (first, last), cells in new.items()])


def drop_before(connection: sa.Connection, indicator: str, start: int) -> None:
    connection.execute(shared_cells.delete().where(_C.indicator == indicator, _C.period_start < start))
