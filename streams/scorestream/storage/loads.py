"""Loads: each time that a file was collected into a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from scorestream.storage.archive import spans
from scorestream.storage.inputs import inputs
from scorestream.storage.schema import Instant, metadata, next_number

loads = sa.Table(
    "loads",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("table_name", sa.Text, nullable=False),
    sa.Column("log", sa.Integer, sa.ForeignKey(inputs.c.id), nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("loaded_at", Instant, nullable=False),
    sa.Column("snapshot_at", Instant),
    sa.Column("rows", sa.BigInteger),
    sa.Column("complete", sa.Boolean, nullable=False, default=False),
    sa.Column("undone_at", Instant),
)

_STANDING = loads.c.table_name == sa.bindparam("table"), loads.c.undone_at.is_(None)
_LAST_SNAPSHOT = sa.select(sa.func.max(loads.c.snapshot_at)).where(*_STANDING)
_LAST_LOAD = sa.select(sa.func.max(sa.func.coalesce(loads.c.snapshot_at, loads.c.loaded_at))).where(*_STANDING)


@dataclass(frozen=True)
class Load:
    id: int
    table: str
    input: int
    name: str
    digest: str  # of the file's content
    loaded_at: int
    snapshot_at: int | None  # when the file was the whole table, with any others of the same `loaded_at`
    rows: int | None
    complete: bool  # it was read to its end
    undone_at: int | None

    @property
    def time(self) -> int:
        """That of its rows that have none of their own."""
        return self.loaded_at if self.snapshot_at is None else self.snapshot_at


def every(connection: sa.Connection, table: str | None = None) -> list[Load]:
    """In the order of loading."""
    query = sa.select(loads) if table is None else sa.select(loads).filter_by(table_name=table)
    return [Load(*row) for row in connection.execute(query.order_by(loads.c.id))]


def add(connection: sa.Connection, **values: Any) -> Load:
    insert = loads.insert().values(id=next_number(connection, "load"), **values)
    return Load(*connection.execute(insert.returning(*loads.c)).one())


def update(connection: sa.Connection, load: int, **values: Any) -> None:
    connection.execute(loads.update().filter_by(id=load).values(**values))


def drop_empty(connection: sa.Connection, among: Sequence[int]) -> None:
    """Those whose file was refused before any of it was kept."""
    for load in every(connection):
        if load.id in among and not load.complete:
            kept = sa.exists().where(spans.c.log.in_(inputs_of(connection, load)))
            connection.execute(loads.delete().where(loads.c.id == load.id, ~kept))


def snapshots(counted: Sequence[Load]) -> list[list[Load]]:
    """The files of each snapshot that was read whole, in the order of time. Of two for one time, the later counts."""
    commands: dict[tuple[int, int], list[Load]] = {}
    for load in counted:
        if load.snapshot_at is not None:
            commands.setdefault((load.snapshot_at, load.loaded_at), []).append(load)
    whole = {at: files for (at, _), files in commands.items() if all(load.complete for load in files)}
    return [whole[at] for at in sorted(whole)]


def judged_until(connection: sa.Connection, table: str, dated: bool) -> int | None:
    """The last instant at which a load was compared with the table, so that a change up to then may alter what it adds.

    That is a snapshot's time, and in a table that is not `dated` the time of any load.
    """
    last: int | None = connection.scalar(_LAST_SNAPSHOT if dated else _LAST_LOAD, {"table": table})
    return last


def undone_inputs(connection: sa.Connection, table: str) -> set[int]:
    return {number for load in every(connection, table) if load.undone_at for number in inputs_of(connection, load)}


def inputs_of(connection: sa.Connection, load: Load) -> list[int]:
    """The file's own input, and for a dump of topics those of its partitions."""
    identity = connection.execute(sa.select(inputs.c.identity).filter_by(id=load.input)).scalar_one()
    return [load.input, *connection.scalars(sa.select(inputs.c.id).where(inputs.c.identity.startswith(f"{identity}#")))]
