"""How far the scores topic is known to match the reports, and which of its keys may have to be withdrawn."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.reports import reports, subject_columns
from scorestream.storage.schema import metadata
from scorestream.storage.statements import upsert

checkpoints = sa.Table(
    "publisher_checkpoints",
    metadata,
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("topic_id", sa.Text, nullable=False),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("start_offset", "next_offset", "revision")),
)

withdrawals = sa.Table(
    "withdrawals",
    metadata,
    *subject_columns(primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),  # at which it was added, so that a later one is another
)

_CHECKPOINT = sa.select(checkpoints)
_ITS_REPORT = sa.and_(*(column == withdrawals.c[column.name] for column in reports.primary_key))
_WITHDRAWALS = sa.select(withdrawals, reports.c.parts).outerjoin_from(withdrawals, reports, _ITS_REPORT)


class Checkpoint(NamedTuple):
    topic: str
    topic_id: str
    start_offset: int  # where the topic began
    next_offset: int  # the messages before it were sent from this store, or have been compared with it
    revision: int  # the reports up to it have been sent


class Withdrawal(NamedTuple):
    """A key that the topic may hold, though its report has had fewer parts since, or has gone."""

    indicator: str
    breakdown: str
    second_breakdown: str
    domain: str
    period_start: int
    part: int


class DueWithdrawal(NamedTuple):
    withdrawal: Withdrawal
    revision: int
    parts_left: int | None  # those of the stored report, if there is one


def checkpoint(connection: sa.Connection) -> Checkpoint | None:
    """None if the store has never published."""
    row = connection.execute(_CHECKPOINT).first()
    return Checkpoint._make(row) if row else None


def set_checkpoint(connection: sa.Connection, reached: Checkpoint) -> None:
    connection.execute(checkpoints.delete())
    connection.execute(checkpoints.insert(), reached._asdict())


def withdraw(connection: sa.Connection, new: Sequence[Withdrawal], revision: int) -> None:
    """A store that has never published notes nothing, since its first publisher compares the whole topic."""
    if new and checkpoint(connection):
        connection.execute(
            upsert(connection, withdrawals).on_conflict_do_nothing(),
            [one._asdict() | {"revision": revision} for one in new],
        )


def drop_reports(connection: sa.Connection, indicator: str, before: int, revision: int) -> None:
    """Deletes those that start before the instant. They leave no withdrawn report behind."""
    old = (reports.c.indicator == indicator, reports.c.period_start < before)
    most = connection.scalar(sa.select(sa.func.max(reports.c.parts)).where(*old)) if checkpoint(connection) else None
    for part in range(most or 0):
        keys = sa.select(*reports.primary_key, sa.literal(part), sa.literal(revision, sa.BigInteger))
        keys = keys.where(*old, reports.c.parts > part)
        insert = upsert(connection, withdrawals).from_select(list(withdrawals.c), keys)
        connection.execute(insert.on_conflict_do_nothing())
    connection.execute(reports.delete().where(*old))


def due_withdrawals(connection: sa.Connection) -> list[DueWithdrawal]:
    return [DueWithdrawal(Withdrawal._make(row[:-2]), *row[-2:]) for row in connection.execute(_WITHDRAWALS)]


def forget(connection: sa.Connection, done: Iterable[DueWithdrawal]) -> None:
    if rows := [one.withdrawal._asdict() | {"revision": one.revision} for one in done]:
        connection.execute(withdrawals.delete().where(*(c == sa.bindparam(c.name) for c in withdrawals.c)), rows)
