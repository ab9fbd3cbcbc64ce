"""Pulls: how far each table has been read from ServiceNow, and what was last sent of each of its records."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import among, put_rows, upsert

GONE = 0  # the digest of a record whose deletion was delivered

pulls = sa.Table(
    "pulls",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("alive_at", Instant, nullable=False),
    sa.Column("finished_at", Instant, nullable=False, default=0),
    sa.Column("until", Instant, nullable=False, default=0),
    sa.Column("problem", sa.Text),
    sa.Column("progress", sa.JSON, nullable=False, default={}),
)

records = sa.Table(
    "pulled_records",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digest", sa.BigInteger),
    sa.Column("changed_at", Instant, nullable=False),
    sa.Column("deleted_at", Instant),
    sa.Column("updates", sa.BigInteger),
    sa.Column("comparison", sa.Integer, nullable=False),
)


@dataclass(frozen=True)
class PullState:
    table: str
    holder: str  # the last to begin a poll; only that one may write
    alive_at: int
    finished_at: int  # when a poll last failed, or ended with no comparison under way
    until: int  # all changes from before this instant have been delivered
    problem: str | None  # why the last poll failed
    progress: dict[str, Any]  # where to go on from

    @property
    def blocked_reason(self) -> str | None:
        return self.problem and f"table '{self.table}' is not being pulled: {self.problem}"


class Sent(NamedTuple):
    """The last change that was sent of a record."""

    digest: int | None  # of its row; None if it is not known what has arrived
    changed_at: int
    deleted_at: int | None  # of its last deletion, even if it has come back since
    updates: int | None  # its `sys_mod_count`
    comparison: int  # the last full comparison that has met it; 0 if the pull has never seen it


def every(connection: sa.Connection) -> dict[str, PullState]:
    return {row.table_name: PullState(*row) for row in connection.execute(sa.select(pulls))}


def take_over(connection: sa.Connection, table: str, holder: str, now: int) -> PullState:
    taken = {"holder": holder, "alive_at": now}
    insert = upsert(connection, pulls).values(table_name=table, **taken)
    connection.execute(insert.on_conflict_do_update(index_elements=["table_name"], set_=taken))
    return every(connection)[table]


def update(connection: sa.Connection, table: str, holder: str, **values: Any) -> bool:
    """False if another has taken over."""
    return bool(connection.execute(pulls.update().filter_by(table_name=table, holder=holder).values(**values)).rowcount)


def sent(connection: sa.Connection, table: str, keys: Collection[str]) -> dict[str, Sent]:
    query = sa.select(*records.c[1:]).where(*_of(connection, table, keys))
    return {key: Sent(*rest) for key, *rest in connection.execute(query)}


def put(connection: sa.Connection, table: str, changed: Mapping[str, Sent]) -> None:
    put_rows(connection, records, [(table, key, *one) for key, one in changed.items()])


def mark(connection: sa.Connection, table: str, keys: Collection[str], **values: Any) -> None:
    if keys:
        connection.execute(records.update().where(*_of(connection, table, keys)).values(**values))


def send_again(connection: sa.Connection, table: str) -> None:
    """Has each record sent once more when it is next seen, with its history."""
    connection.execute(records.update().where(*_live(table)).values(digest=None, updates=None))


def count(connection: sa.Connection, table: str, unmet_by: int | None = None) -> int:
    """Of the records that are not deleted: all, or those that a comparison has not met."""
    return connection.execute(sa.select(sa.func.count()).where(*_live(table, unmet_by))).scalar_one()


def unmet(connection: sa.Connection, table: str, comparison: int, after: str, most: int) -> list[str]:
    """In the order of their keys."""
    query = sa.select(records.c.key).where(*_live(table, comparison), records.c.key > after)
    return list(connection.scalars(query.order_by(records.c.key).limit(most)))


def forget(connection: sa.Connection, table: str, key: str) -> None:
    connection.execute(records.delete().filter_by(table_name=table, key=key))


def _of(connection: sa.Connection, table: str, keys: Collection[str]) -> list[sa.ColumnElement[bool]]:
    return [records.c.table_name == table, among(connection, records.c.key, pl.Series(list(keys), dtype=pl.String))]


def _live(table: str, unmet_by: int | None = None) -> list[sa.ColumnElement[bool]]:
    found = [records.c.table_name == table, records.c.digest.is_distinct_from(GONE)]
    return found if unmet_by is None else [*found, records.c.comparison < unmet_by]
