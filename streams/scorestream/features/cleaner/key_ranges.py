"""Splits a table into ranges of about equal size, each of which the database finds without a scan."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

Edge = Any  # between two ranges, fit for JSON; None at either end of the table

_MOST_PAGES = 2_000
_PLAIN_TABLE = sa.text(
    "SELECT pg_relation_size(oid) / current_setting('block_size')::int, reltuples / nullif(relpages, 0) FROM pg_class"
    " WHERE oid = to_regclass(:name) AND relkind = 'r' AND NOT relhassubclass"
    " AND current_setting('server_version_num')::int >= 140000"
)


class ByKey:
    """In the order of the primary key."""

    def __init__(self, table: sa.Table, rows: int) -> None:
        self._key, self._rows = list(table.primary_key), rows

    def end(self, connection: sa.Connection, start: Edge) -> Edge:
        following = sa.select(*self._key).where(self.between(start, None)).order_by(*self._key)
        row = connection.execute(following.offset(self._rows).limit(1)).first()
        return row and [_written(value) for value in row]

    def between(self, start: Edge, end: Edge) -> sa.ColumnElement[bool]:
        key = sa.tuple_(*self._key)
        return sa.and_(
            sa.true() if start is None else key >= self._read(start),
            sa.true() if end is None else key < self._read(end),
        )

    def _read(self, edge: Sequence[Any]) -> sa.Tuple:
        def value(column: sa.Column[Any], written: Any) -> Any:
            if isinstance(written, dict):
                return bytes.fromhex(written["hex"])
            as_given = isinstance(column.type, sa.types.NullType)
            return written if as_given else TypeAdapter(column.type.python_type).validate_python(written)

        pairs = zip(self._key, edge, strict=True)
        return sa.tuple_(*(sa.literal(value(column, written), column.type) for column, written in pairs))


class ByPage:
    """In PostgreSQL's physical order, so that each page is read once however the keys are scattered.

    A row that an update moves into a range that is done waits for the next run.
    """

    def __init__(self, pages: int, step: int) -> None:
        self._pages, self._step = pages, step

    def end(self, connection: sa.Connection, start: Edge) -> Edge:
        end = (start or 0) + self._step
        return end if end < self._pages else None

    def between(self, start: Edge, end: Edge) -> sa.ColumnElement[bool]:
        last = self._pages if end is None else end
        return sa.literal_column(f"ctid >= '({int(start or 0)},0)' AND ctid < '({int(last)},0)'")


def ranges_of(connection: sa.Connection, table: sa.Table, rows: int) -> ByKey | ByPage:
    if connection.dialect.name == "postgresql":
        # The preparer doubles percent signs for a statement's text, but this name is a parameter.
        name = connection.dialect.identifier_preparer.format_table(table).replace("%%", "%")
        if plain := connection.execute(_PLAIN_TABLE, {"name": name}).first():
            pages, density = plain
            return ByPage(pages, min(max(1, round(rows / (density if (density or 0) > 0 else 100))), _MOST_PAGES))
    return ByKey(table, rows)


def _written(value: object) -> object:
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return value if isinstance(value, int | float | str) else TypeAdapter(type(value)).dump_python(value, mode="json")
