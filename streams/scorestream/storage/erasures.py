"""What a table's streams must leave out: erased records, and the versions that no period from its cutoff on needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa

from scorestream.engine.versions import SEPARATOR
from scorestream.storage.erased import Erased, key_digest
from scorestream.storage.schema import Instant, metadata
from scorestream.storage.statements import upsert
from scorestream.storage.streams import Stream, streams

Cause = Literal["erasure", "cleaning"]

erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("fields", sa.Text, primary_key=True),  # the table's key at the time, joined by SEPARATOR
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("digested", sa.Boolean, primary_key=True),  # `key` holds the key's digest
    sa.Column("erased_at", Instant, nullable=False),
)

cutoffs = sa.Table(
    "version_floors",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("floor", Instant, nullable=False),
)

# The table's streams up to that number hold what should be gone, so the table needs a later one.
outdated = sa.Table(
    "outdated_streams",
    metadata,
    sa.Column("table_name", sa.Text, primary_key=True),
    sa.Column("cause", sa.Text, primary_key=True),
    sa.Column("through", sa.Integer, nullable=False),
)


def of(connection: sa.Connection, stream: Stream) -> Erased:
    keys: dict[tuple[str, ...], set[str]] = defaultdict(set)
    digests: dict[tuple[str, ...], set[str]] = defaultdict(set)
    query = sa.select(erasures.c.fields, erasures.c.key, erasures.c.digested).filter_by(table_name=stream.table_name)
    for fields, key, digested in connection.execute(query):
        held = digests if digested else keys
        held[tuple(fields.split(SEPARATOR))].add(key)
    return Erased(stream, keys, digests)


def erase(connection: sa.Connection, table: str, fields: Sequence[str], key: str, now: int) -> None:
    row = {"table_name": table, "fields": SEPARATOR.join(fields), "key": key, "digested": False, "erased_at": now}
    connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), row)
    _outdate(connection, table, "erasure")


def version_cutoffs(connection: sa.Connection) -> dict[str, int]:
    """By table, the instant before which no period can be scored from its versions any more."""
    return dict(connection.execute(sa.select(cutoffs)).all())


def raise_cutoff(connection: sa.Connection, table: str, cutoff: int) -> None:
    insert = upsert(connection, cutoffs).values(table_name=table, floor=cutoff)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["table_name"], set_={"floor": cutoff}, where=cutoffs.c.floor < cutoff
        )
    )
    _outdate(connection, table, "cleaning")


def wanted(connection: sa.Connection) -> list[tuple[str, Cause, int]]:
    """Tables that were to get a new stream, each with the cause and the last stream that will not do."""
    return [(table, cause, through) for table, cause, through in connection.execute(sa.select(outdated))]


def fulfil(connection: sa.Connection, table: str, cause: Cause, through: int) -> None:
    """Does nothing if more was asked for meanwhile. Once an erasure is done, only a digest of its key stays."""
    done = connection.execute(outdated.delete().filter_by(table_name=table, cause=cause, through=through)).rowcount
    if done and cause == "erasure":
        plain = erasures.delete().filter_by(table_name=table, digested=False)
        for row in connection.execute(plain.returning(erasures)).mappings().all():
            digested = {**row, "key": key_digest(table, row["key"]), "digested": True}
            connection.execute(upsert(connection, erasures).on_conflict_do_nothing(), digested)


def _outdate(connection: sa.Connection, table: str, cause: Cause) -> None:
    through = connection.scalar(sa.select(sa.func.max(streams.c.id)))
    insert = upsert(connection, outdated).values(table_name=table, cause=cause, through=through)
    connection.execute(insert.on_conflict_do_update(index_elements=["table_name", "cause"], set_={"through": through}))
