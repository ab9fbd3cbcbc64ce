"""The tasks of manual control indicators, and which of their reminders have gone out."""

from typing import Any

import polars as pl
import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import among

tasks = sa.Table(
    "control_tasks",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("template", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False, index=True),  # open, completed or cancelled
    sa.Column("owner", sa.Text),
    sa.Column("opened_at", Instant, nullable=False),
    sa.Column("due_at", Instant, nullable=False),
    sa.Column("instructions", sa.Text),
    sa.Column("completed_at", Instant),
    sa.Column("completed_by", sa.Text),
    sa.Column("run", sa.BigInteger),  # which holds its result
    sa.Column("subject", sa.Text, nullable=False),  # its row of the batch that opened it, as JSON
    sa.Column("reminded", sa.Text),  # the latest reminder sent: soon or overdue
    sa.Column("tried_at", Instant),  # when a worker took up sending the next one
)

IS_OPEN = tasks.c.state == "open"


def find(connection: sa.Connection, task: int) -> sa.Row[Any] | None:
    return connection.execute(sa.select(tasks).where(tasks.c.id == task)).first()


def count_open(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(IS_OPEN)).scalar_one()


def owners(connection: sa.Connection) -> list[str]:
    return sorted(filter(None, connection.scalars(sa.select(tasks.c.owner).distinct())))


def items_with_open(connection: sa.Connection, template: str) -> list[str]:
    return list(connection.scalars(sa.select(tasks.c.item).where(IS_OPEN, tasks.c.template == template)))


def update(connection: sa.Connection, task: int, **values: Any) -> None:
    connection.execute(tasks.update().where(tasks.c.id == task).values(**values))


def cancel(connection: sa.Connection, template: str, items: pl.Series) -> None:
    chosen = IS_OPEN & (tasks.c.template == template) & among(connection, tasks.c.item, items)
    connection.execute(tasks.update().where(chosen).values(state="cancelled"))


def to_remind(connection: sa.Connection, soon: int, overdue: int, tried_before: int) -> sa.Row[Any] | None:
    """A task that is owed a reminder: one if it is due by `soon`, and another if it was due by `overdue`."""
    owed = (tasks.c.reminded.is_(None) & (tasks.c.due_at <= soon)) | (
        tasks.c.reminded.is_distinct_from("overdue") & (tasks.c.due_at <= overdue)
    )
    tried_at = sa.func.coalesce(tasks.c.tried_at, 0)
    query = sa.select(tasks).where(IS_OPEN, owed, tried_at <= tried_before)
    return connection.execute(query.order_by(tried_at, tasks.c.id).limit(1)).first()
