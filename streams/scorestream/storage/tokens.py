"""Tokens for the API and the pages. Only a hash of each secret is stored."""

import hashlib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.errors import UsageError
from scorestream.storage.schema import Instant, metadata
from scorestream.suggest import did_you_mean

ROLES = ("viewer", "admin", "kafka_admin")

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("roles", sa.JSON, nullable=False),
    sa.Column("domains", sa.JSON, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("revoked_at", Instant),
)

_NAME = re.compile(r"\w[\w.@ -]{0,99}")
_IN_FORCE = tokens.c.revoked_at.is_(None)
_TOKENS = sa.select(*(column for column in tokens.c if column.name != "digest"))


@dataclass(frozen=True)
class Token:
    name: str
    roles: list[str]
    domains: list[str]  # none means all
    created_at: int
    revoked_at: int | None


def create(connection: sa.Connection, name: str, roles: Collection[str], domains: Collection[str], now: int) -> str:
    """The new token's secret, which cannot be read back."""
    if not _NAME.fullmatch(name):
        raise UsageError("a token's name is up to 100 letters, digits, spaces and . @ _ -")
    for role in roles:
        if role not in ROLES:
            raise UsageError(f"there is no role {role!r}; the roles are {', '.join(ROLES)}")
    if "" in domains:
        raise UsageError("a domain's name cannot be empty")
    if connection.scalar(sa.select(tokens.c.name).where(tokens.c.name == name, _IN_FORCE)):
        raise UsageError(f"a token named {name!r} exists; revoke it first, or choose another name")
    secret = f"sst_{secrets.token_urlsafe(32)}"
    token = Token(name, sorted(set(roles)), list(dict.fromkeys(domains)), now, None)
    connection.execute(tokens.insert(), {"digest": digest_of(secret), **vars(token)})
    return secret


def revoke(connection: sa.Connection, name: str, now: int) -> None:
    names = [token.name for token in every(connection) if token.revoked_at is None]
    if name not in names:
        raise UsageError(f"no token in force is named {name!r}{did_you_mean(name, names)}")
    connection.execute(tokens.update().where(tokens.c.name == name, _IN_FORCE).values(revoked_at=now))


def find(connection: sa.Connection, secret: str) -> Token | None:
    """None if it is unknown or revoked."""
    row = connection.execute(_TOKENS.where(tokens.c.digest == digest_of(secret), _IN_FORCE)).first()
    return Token(*row) if row else None


def every(connection: sa.Connection) -> list[Token]:
    """Revoked ones too, oldest first."""
    return [Token(*row) for row in connection.execute(_TOKENS.order_by(tokens.c.created_at, tokens.c.name))]


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
