"""Upserts and bulk transfers of frames, which SQLite and PostgreSQL spell differently."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import orjson
import polars as pl
import sqlalchemy as sa

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

_DTYPES: dict[type, pl.DataType] = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}


def upsert(connection: sa.Connection, table: sa.Table) -> "postgresql.Insert | sqlite.Insert":
    """An insert that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return _insert(connection.dialect.name, table)


@cache
def overwriting(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> sa.Insert:
    """An insert that sets those columns where the table has a row with the same primary key."""
    insert = _insert(dialect, table)
    replaced = {name: insert.excluded[name] for name in columns}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=replaced)


def _insert(dialect: str, table: sa.Table) -> "postgresql.Insert | sqlite.Insert":
    # Loading the dialect that is not in use would delay every command.
    if dialect == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def put_rows(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[object, ...]]) -> None:
    """Inserts or replaces rows that have the table's columns in order."""
    if not rows:
        return
    statement = overwriting(connection.dialect.name, table, tuple(one.name for one in table.c if not one.primary_key))
    if connection.dialect.positional:  # the driver takes the tuples as they are, in a third of the time
        connection.exec_driver_sql(str(statement.compile(connection)), list(rows))
    else:
        connection.execute(statement, [dict(zip(table.c.keys(), row, strict=True)) for row in rows])


def schema_of(columns: sa.ColumnCollection[str, Any]) -> pl.Schema:
    return pl.Schema({name: _DTYPES[column.type.python_type] for name, column in columns.items()})


def read_frame(connection: sa.Connection, query: "sa.Select[*tuple[Any, ...]]") -> pl.DataFrame:
    rows = list(map(tuple, connection.execute(query).all()))
    return pl.DataFrame(rows, schema_of(query.selected_columns), orient="row")


def insert_frame(connection: sa.Connection, table: sa.Table, frame: pl.DataFrame) -> None:
    """Takes those of the table's columns that the frame has. Defaults are not applied."""
    if frame.is_empty():
        return
    frame = frame.select(pl.col(name).cast(kind) for name, kind in schema_of(table.c).items() if name in frame.columns)
    frame = frame.with_columns(pl.col(pl.String).str.replace_all("\0", "\ufffd", literal=True))  # PostgreSQL has no NUL
    into = table.name + " (" + ", ".join(f'"{name}"' for name in frame.columns) + ")"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join('?' * frame.width)})", frame.rows())
        return
    import psycopg

    statement, driver = f"COPY {into} FROM STDIN (FORMAT csv)", connection.connection.driver_connection
    assert driver is not None
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(frame.write_csv(include_header=False, quote_style="non_numeric"))
    except psycopg.Error as error:  # SQLAlchemy is bypassed here, and the store explains only its errors
        raise sa.exc.DBAPIError.instance(statement, None, error, psycopg.Error) from error


def among(connection: sa.Connection, column: sa.Column[str], values: pl.Series) -> sa.ColumnElement[bool]:
    """`column IN values`, with one parameter however many there are."""
    if connection.dialect.name == "sqlite":
        return column.in_(sa.select(sa.func.json_each(orjson.dumps(values.to_list()).decode()).table_valued("value")))
    return column == sa.any_(sa.literal(values.to_list(), sa.ARRAY(sa.Text)))
