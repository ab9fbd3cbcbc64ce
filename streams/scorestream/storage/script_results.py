"""What scripts have returned, in frames. A result never changes, so a retraction takes back what was added."""

import polars as pl
import sqlalchemy as sa

from scorestream.storage.frames import Packed, pack, unpack
from scorestream.storage.schema import metadata, next_number

script_results = sa.Table(
    "script_results",
    metadata,
    sa.Column("script", sa.Text, primary_key=True),  # a fingerprint of its text and of how it is called
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("folder", sa.Text),  # where it ran, for processes that have not read the definitions file
    sa.Column("rows", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

_SMALL = 2000  # rows
_MOST_SMALL = 32


def latest(connection: sa.Connection, script: str) -> tuple[int, str | None]:
    """The number of the newest frame, or 0, and its folder."""
    query = sa.select(script_results.c.id, script_results.c.folder).where(script_results.c.script == script)
    row = connection.execute(query.order_by(script_results.c.id.desc()).limit(1)).first()
    return (row.id, row.folder) if row else (0, None)


def after(connection: sa.Connection, script: str, number: int) -> list[pl.DataFrame]:
    """The later frames. They may repeat results from earlier ones, which were merged into them."""
    query = sa.select(script_results.c.data).where(script_results.c.script == script, script_results.c.id > number)
    return list(map(unpack, connection.scalars(query)))


def add(connection: sa.Connection, script: str, folder: str | None, results: Packed) -> int:
    """Gives the new frame's number. Small frames are merged into it once there are many."""
    small = (script_results.c.script == script, script_results.c.rows < _SMALL)
    if (
        results.rows < _SMALL
        and connection.execute(sa.select(sa.func.count()).where(*small)).scalar_one() >= _MOST_SMALL
    ):
        taken = connection.scalars(script_results.delete().where(*small).returning(script_results.c.data))
        results = pack(pl.concat(map(unpack, [*taken, results.data])))
    number = next_number(connection, "script results")
    connection.execute(script_results.insert(), {"script": script, "id": number, "folder": folder, **results._asdict()})
    return number
