"""What all tables share: the `metadata` on which each module declares its own, and counters for their numbers."""

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

Instant = sa.BigInteger  # microseconds since 1970


counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

_LAST = sa.select(counters.c.value).where(counters.c.name == sa.bindparam("name"))
_COUNT = sa.text(
    "INSERT INTO counters (name, value) VALUES (:name, :step)"
    " ON CONFLICT (name) DO UPDATE SET value = counters.value + :step RETURNING value"
)


def last_number(connection: sa.Connection, name: str) -> int:
    return connection.scalar(_LAST, {"name": name}) or 0


def next_number(connection: sa.Connection, name: str, step: int = 1) -> int:
    """No number is given twice. Writers take turns, so numbers are also committed in order."""
    return int(connection.execute(_COUNT, {"name": name, "step": step}).scalar_one())
