"""Who did what through the pages and the API."""

from typing import NamedTuple

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata, next_number

actions = sa.Table(
    "actions",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", Instant, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("route", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
)

MOST_KEPT = 100_000


class Action(NamedTuple):
    at: int
    actor: str
    route: str
    detail: str


def add(connection: sa.Connection, action: Action) -> None:
    number = next_number(connection, "action")
    connection.execute(actions.insert(), {"id": number, **action._asdict()})
    connection.execute(actions.delete().where(actions.c.id <= number - MOST_KEPT))


def latest(connection: sa.Connection, limit: int | None, skip: int = 0) -> list[Action]:
    query = sa.select(*(actions.c[name] for name in Action._fields)).order_by(actions.c.id.desc())
    return [Action(*row) for row in connection.execute(query.limit(limit).offset(skip))]


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(actions)).scalar_one()
