"""Claims: work that falls due at an instant is taken by one worker, once."""

import sqlalchemy as sa

from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import put_rows

claims = sa.Table(
    "claims",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("until", Instant, nullable=False),
)


def claimed_until(connection: sa.Connection, name: str) -> int | None:
    """None if it was never claimed."""
    until: int | None = connection.scalar(sa.select(claims.c.until).where(claims.c.name == name))
    return until


def claim(connection: sa.Connection, name: str, seen: int | None, until: int) -> bool:
    """Moves the claim from where `claimed_until` saw it, in a write transaction. False if another worker was first."""
    if claimed_until(connection, name) != seen:
        return False
    put_rows(connection, claims, [(name, until)])
    return True
