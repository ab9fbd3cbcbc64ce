"""Numbers that are never given twice. Writers take turns, so they are also committed in order."""

import sqlalchemy as sa

from scorestream.store.schema import metadata
from scorestream.store.statements import upsert

counters = sa.Table(
    "counters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
)


def next_number(connection: sa.Connection, name: str) -> int:
    first = upsert(connection, counters).values(name=name, value=1)
    counted = first.on_conflict_do_update(index_elements=["name"], set_={"value": counters.c.value + 1})
    return int(connection.execute(counted.returning(counters.c.value)).scalar_one())
