"""Reports that are owed to their recipients, or have been mailed. There is one row for each, which is never reused."""

from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import upsert

mailings = sa.Table(
    "mailings",
    metadata,
    sa.Column("dashboard", sa.Text, primary_key=True),
    sa.Column("report", sa.Text, primary_key=True),
    sa.Column("address", sa.Text, primary_key=True),
    sa.Column("filters", sa.Text, primary_key=True),  # they tell apart the reports that go to one address
    sa.Column("frequency", sa.Text, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("due", Instant, index=True),  # null once it is sent or given up
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("sent_at", Instant),
    sa.Column("problem", sa.Text),  # why it has not been sent
)


class Mailing(NamedTuple):
    dashboard: str
    report: str
    address: str
    filters: str
    frequency: str
    period: str
    due: int | None
    tries: int = 0
    sent_at: int | None = None
    problem: str | None = None


def add(connection: sa.Connection, mailing: Mailing) -> None:
    """Unless it is there already, in whatever state."""
    connection.execute(upsert(connection, mailings).values(mailing._asdict()).on_conflict_do_nothing())


def due(connection: sa.Connection, now: int) -> list[Mailing]:
    query = sa.select(mailings).where(mailings.c.due <= now).order_by(mailings.c.period, *mailings.primary_key)
    return [Mailing(*row) for row in connection.execute(query)]


def change(connection: sa.Connection, old: Mailing, new: Mailing) -> bool:
    """False if another worker has changed it meanwhile."""
    return bool(connection.execute(mailings.update().filter_by(**old._asdict()).values(new._asdict())).rowcount)


def put(connection: sa.Connection, mailing: Mailing) -> None:
    """Whatever another worker has made of it meanwhile."""
    key = {column.name: getattr(mailing, column.name) for column in mailings.primary_key}
    connection.execute(mailings.update().filter_by(**key).values(mailing._asdict()))


def latest(connection: sa.Connection, limit: int) -> list[Mailing]:
    query = sa.select(mailings).order_by(mailings.c.period.desc(), *mailings.primary_key).limit(limit)
    return [Mailing(*row) for row in connection.execute(query)]
