"""What SQLite and PostgreSQL spell differently."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite


def upsert(connection: sa.Connection, table: sa.Table) -> "postgresql.Insert | sqlite.Insert":
    """An insert that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    # Loading the dialect that is not in use would delay every command.
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def put_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[object, ...]]) -> None:
    """Inserts or replaces rows that have the table's columns in order."""
    if not rows:
        return
    insert = upsert(connection, table)
    replaced = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    statement = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=replaced)
    if connection.dialect.positional:  # the driver takes the tuples as they are, in a third of the time
        connection.exec_driver_sql(str(statement.compile(connection)), list(rows))
    else:
        connection.execute(statement, [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
