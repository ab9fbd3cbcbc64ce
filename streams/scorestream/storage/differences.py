"""The scores that each of the latest recollections changed, in blocks of Parquet."""

from collections.abc import Sequence

import polars as pl
import sqlalchemy as sa

from scorestream.storage.frames import Packed, unpack
from scorestream.storage.jobs import jobs
from scorestream.storage.schema import metadata

differences = sa.Table(
    "differences",
    metadata,
    sa.Column("job", sa.Integer, sa.ForeignKey(jobs.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("first", sa.BigInteger, primary_key=True),  # the number of its first row, among the job's
    sa.Column("stop", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

COLUMNS = (
    *("indicator", "period", "breakdown", "element", "second_breakdown", "second_element", "domain"),
    *("change", "before", "after"),
)
MOST_ROWS = 1_000_000  # of one job
JOBS_KEPT = 10


def add(connection: sa.Connection, job: int, blocks: Sequence[Packed]) -> None:
    """Each block has COLUMNS. Forgets those of the oldest jobs."""
    first = 0
    for rows, data in blocks:
        connection.execute(differences.insert(), {"job": job, "first": first, "stop": first + rows, "data": data})
        first += rows
    kept = sa.select(differences.c.job).distinct().order_by(differences.c.job.desc()).limit(JOBS_KEPT)
    connection.execute(differences.delete().where(differences.c.job.not_in(kept)))


def count(connection: sa.Connection, job: int) -> int:
    return connection.scalar(sa.select(sa.func.max(differences.c.stop)).where(differences.c.job == job)) or 0


def read(connection: sa.Connection, job: int, limit: int | None = None, skip: int = 0) -> list[tuple[object, ...]]:
    """Rows of COLUMNS."""
    stop = MOST_ROWS if limit is None else skip + limit
    wanted = differences.c.job == job, differences.c.stop > skip, differences.c.first < stop
    query = sa.select(differences.c.first, differences.c.data).where(*wanted).order_by(differences.c.first)
    if not (blocks := connection.execute(query).all()):
        return []
    return pl.concat(unpack(data) for _, data in blocks).slice(skip - blocks[0][0], limit).rows()


def clear(connection: sa.Connection) -> None:
    connection.execute(differences.delete())
