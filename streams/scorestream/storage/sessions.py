"""The sessions of people who signed in through an OpenID provider. Only a hash of each secret is stored."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.clock import SECOND
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.tokens import digest_of

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
    sa.Column("began_at", Instant, nullable=False),
    sa.Column("seconds", sa.BigInteger, nullable=False),
)

_END = sessions.c.began_at + sessions.c.seconds * SECOND
_SESSIONS = sa.select(sessions.c.name, sessions.c.groups, sessions.c.began_at, _END)


@dataclass(frozen=True)
class Session:
    name: str
    groups: list[str]  # not roles, so that a change to what a group may do holds at once
    began_at: int
    ends_at: int


def begin(connection: sa.Connection, name: str, groups: Collection[str], now: int, seconds: int) -> str:
    """The new session's secret. Those that have ended are forgotten."""
    connection.execute(sessions.delete().where(now >= _END))
    secret = secrets.token_urlsafe(32)
    row = {"digest": digest_of(secret), "name": name, "groups": sorted(groups), "began_at": now, "seconds": seconds}
    connection.execute(sessions.insert(), row)
    return secret


def find(connection: sa.Connection, secret: str, now: int) -> Session | None:
    """None if it is unknown or has ended."""
    row = connection.execute(_SESSIONS.where(sessions.c.digest == digest_of(secret), now < _END)).first()
    return Session(*row) if row else None


def every(connection: sa.Connection, now: int) -> list[Session]:
    """Those that have not ended, oldest first."""
    return [Session(*row) for row in connection.execute(_SESSIONS.where(now < _END).order_by(sessions.c.began_at))]


def end(connection: sa.Connection, secret: str) -> None:
    connection.execute(sessions.delete().filter_by(digest=digest_of(secret)))


def end_all_of(connection: sa.Connection, name: str) -> None:
    connection.execute(sessions.delete().filter_by(name=name))
