"""Controls and risks as runs have found them, with their issues."""

import polars as pl
import sqlalchemy as sa

from scorestream.storage.schema import Instant, counters, metadata, next_number
from scorestream.storage.statements import among, insert_frame, read_frame

items = sa.Table(
    "control_items",
    metadata,
    sa.Column("item", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("title", sa.Text),
    sa.Column("owner", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("indicators", sa.Integer, nullable=False),
    sa.Column("failing", sa.Integer, nullable=False),
    sa.Column("errors", sa.Integer, nullable=False),
    sa.Column("issue", sa.BigInteger),  # the open one
)

issues = sa.Table(
    "control_issues",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("item", sa.Text, nullable=False, index=True),
    sa.Column("state", sa.Text, nullable=False),  # open or closed
    sa.Column("opened_at", Instant, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("template", sa.Text, nullable=False),  # of the latest failure
    sa.Column("failed_at", Instant, nullable=False),
    sa.Column("closed_at", Instant),
    sa.Column("closed_by", sa.Text),
)


def find_items(connection: sa.Connection, names: pl.Series) -> pl.DataFrame:
    return read_frame(connection, sa.select(items).where(among(connection, items.c.item, names)))


def item_title(connection: sa.Connection, name: str) -> str | None:
    title: str | None = connection.scalar(sa.select(items.c.title).where(items.c.item == name))
    return title


def drop_items(connection: sa.Connection, names: pl.Series) -> None:
    connection.execute(items.delete().where(among(connection, items.c.item, names)))


def put_items(connection: sa.Connection, rows: pl.DataFrame) -> None:
    drop_items(connection, rows["item"])
    insert_frame(connection, items, rows)


def open_issues(connection: sa.Connection, names: pl.Series) -> pl.DataFrame:
    return read_frame(connection, sa.select(issues.c.item, issues.c.id.label("issue")).where(_open(connection, names)))


def record_failures(connection: sa.Connection, names: pl.Series, template: str, at: int) -> None:
    """Updates each item's open issue, or opens one."""
    later = issues.c.failed_at <= at
    update = issues.update().values(
        failures=issues.c.failures + 1,
        template=sa.case((later, template), else_=issues.c.template),
        failed_at=sa.case((later, sa.literal(at, Instant)), else_=issues.c.failed_at),
    )
    updated = connection.scalars(update.where(_open(connection, names)).returning(issues.c.item)).all()
    new = names.to_frame("item").filter(~pl.col("item").is_in(updated))
    facts = {"state": "open", "opened_at": at, "failures": 1, "template": template, "failed_at": at}
    new = new.with_columns(**{name: pl.lit(value) for name, value in facts.items()})
    insert_frame(connection, issues, numbered(connection, "control issue", new))


def close_issues(connection: sa.Connection, names: pl.Series, at: int, by: str) -> None:
    closing = {"state": "closed", "closed_at": at, "closed_by": by}
    connection.execute(issues.update().where(_open(connection, names)).values(closing))


def numbered(connection: sa.Connection, counter: str, rows: pl.DataFrame) -> pl.DataFrame:
    """With an `id` each, from the counter."""
    if rows.is_empty():
        return rows
    first = next_number(connection, counter)
    connection.execute(counters.update().where(counters.c.name == counter).values(value=first + len(rows) - 1))
    return rows.with_columns(id=pl.int_range(first, first + len(rows)))


def _open(connection: sa.Connection, names: pl.Series) -> sa.ColumnElement[bool]:
    return among(connection, issues.c.item, names) & (issues.c.state == "open")
