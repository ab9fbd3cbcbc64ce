"""Which dead letters are still to be sent to their topic."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from scorestream.storage.dead_letters import dead_letters
from scorestream.storage.logs import logs

_MOST_LETTERS, _MOST_BYTES = 1_000, 32 << 20
_KEY = list(dead_letters.primary_key)


def unpublished(connection: sa.Connection) -> Sequence[sa.Row[Any]]:
    """Some of them, if there are any: with their own columns, and the log's `identity`, `name` and `partition`."""
    sizes = sa.select(sa.func.length(dead_letters.c.value), *_KEY).where(dead_letters.c.published == sa.false())
    chosen, total = [], 0
    for size, *key in connection.execute(sizes.limit(_MOST_LETTERS)).all():
        if total < _MOST_BYTES:
            chosen.append(tuple(key))
            total += size or 0
    if not chosen:
        return []
    query = sa.select(dead_letters, *logs.c["identity", "name", "partition"]).join_from(dead_letters, logs)
    return connection.execute(query.where(sa.tuple_(*_KEY).in_(chosen)).order_by(*_KEY)).all()


def mark_published(connection: sa.Connection, letters: Sequence[sa.Row[Any]]) -> None:
    keys = [(letter.table_name, letter.log, letter.offset) for letter in letters]
    connection.execute(dead_letters.update().where(sa.tuple_(*_KEY).in_(keys)), {"published": True})
