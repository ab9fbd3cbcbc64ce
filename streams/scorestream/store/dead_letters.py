"""Dead letters: the messages and rows that could not be read, once each, with their original bytes."""

from base64 import b64encode
from collections.abc import Sequence

import sqlalchemy as sa

from scorestream.changes.batches import Rejected
from scorestream.store.logs import logs
from scorestream.store.schema import Instant, metadata
from scorestream.store.statements import upsert

dead_letters = sa.Table(
    "dead_letters",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("log", sa.Integer, sa.ForeignKey(logs.c.id), primary_key=True),
    sa.Column("offset", sa.BigInteger, primary_key=True),
    sa.Column("message_time", Instant, nullable=False),
    sa.Column("rejected_at", Instant, nullable=False),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("published", sa.Boolean, nullable=False, default=False, index=True),
    sa.Column("key", sa.LargeBinary),
    sa.Column("headers", sa.JSON),  # names with their values in Base64
    sa.Column("value", sa.LargeBinary),
    sa.Index(None, "table_name", "rejected_at"),
)


def add(connection: sa.Connection, table: str, rejected: Sequence[Rejected], now: int) -> None:
    rows = [
        {
            "table_name": table,
            "log": letter.log,
            "offset": letter.offset,
            "message_time": letter.time,
            "rejected_at": now,
            "cause": letter.cause,
            "reason": letter.reason.replace("\0", "\\0"),
            "key": letter.key,
            "headers": [
                (name, value if value is None else b64encode(value).decode()) for name, value in letter.headers or ()
            ],
            "value": letter.value,
        }
        for letter in rejected
    ]
    if rows:
        connection.execute(upsert(connection, dead_letters).on_conflict_do_nothing(), rows)


def unheard_of(connection: sa.Connection, table: str, rejected: Sequence[Rejected]) -> list[Rejected]:
    """Those that are not dead letters yet, as they are when a log is read again."""
    if not rejected:
        return []
    offsets = [letter.offset for letter in rejected]
    query = sa.select(dead_letters.c.log, dead_letters.c.offset).where(
        dead_letters.c.table_name == table,
        dead_letters.c.log.in_({letter.log for letter in rejected}),
        dead_letters.c.offset.between(min(offsets), max(offsets)),
    )
    known = {tuple(row) for row in connection.execute(query)}
    return [letter for letter in rejected if (letter.log, letter.offset) not in known]


def count(connection: sa.Connection, table: str, since: int = 0) -> int:
    query = sa.select(sa.func.count()).where(dead_letters.c.table_name == table, dead_letters.c.rejected_at >= since)
    return connection.execute(query).scalar_one()
