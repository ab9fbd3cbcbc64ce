"""Numbers that are never given twice. Writers take turns, so they are also committed in order."""

import sqlalchemy as sa

from scorestream.storage.schema import metadata

counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)

_COUNT = sa.text(
    "INSERT INTO counters (name, value) VALUES (:name, 1)"
    " ON CONFLICT (name) DO UPDATE SET value = counters.value + 1 RETURNING value"
)


def next_number(connection: sa.Connection, name: str) -> int:
    return int(connection.execute(_COUNT, {"name": name}).scalar_one())
