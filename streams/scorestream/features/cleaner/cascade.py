"""The rows that go with some others, because they refer to them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

Columns = Sequence[sa.Column[Any]]
Selection = tuple[sa.Table, sa.ColumnElement[bool]]

_VALUES_AT_ONCE = 30_000  # a statement's parameters are limited
_TUPLES_AT_ONCE = 500  # PostgreSQL nests their comparisons
_SQLITE_ACTION = sa.text(
    'SELECT max(on_delete) FROM pragma_foreign_key_list(:table) WHERE "from" = :field AND "table" = :to COLLATE NOCASE'
)


class ForeignKey(NamedTuple):
    fields: Columns  # of the table that refers
    to: Columns


def foreign_keys(connection: sa.Connection, tables: Iterable[sa.Table]) -> list[ForeignKey]:
    """But for those that tell the database to keep the referring row."""

    def on_delete(key: sa.ForeignKeyConstraint) -> str:
        if connection.dialect.name != "sqlite":
            return (key.ondelete or "").upper()
        # Reflection misses the action of a key that is declared with its column.
        named = {"table": key.table.name, "field": key.elements[0].parent.name, "to": key.referred_table.name}
        return str(connection.scalar(_SQLITE_ACTION, named))

    return [
        ForeignKey([element.parent for element in key.elements], [element.column for element in key.elements])
        for table in tables
        for key in table.foreign_key_constraints
        if not on_delete(key).startswith("SET")
    ]


def among(columns: Columns, keys: Sequence[Sequence[Any]]) -> Iterator[sa.ColumnElement[bool]]:
    step = _VALUES_AT_ONCE if len(columns) == 1 else _TUPLES_AT_ONCE
    for start in range(0, len(keys), step):
        some = keys[start : start + step]
        if len(columns) == 1:
            yield columns[0].in_([key[0] for key in some])
        else:
            yield sa.tuple_(*columns).in_([tuple(key) for key in some])


class Cascade:
    def __init__(self, links: Iterable[ForeignKey]) -> None:
        self._links: dict[sa.Table, list[ForeignKey]] = defaultdict(list)
        for link in links:
            self._links[link.to[0].table].append(link)

    def reaches_beyond(self, table: sa.Table) -> bool:
        return table in self._links

    def selections(self, connection: sa.Connection, first: Iterable[Selection], *, lock: bool) -> list[Selection]:
        """Those rows and all that refer to them, each row once, in an order in which they can be deleted."""
        found: list[Selection] = []
        seen: dict[sa.Table, dict[tuple[Any, ...], Any]] = {}  # rows by key
        waiting = list(first)
        for table, condition in waiting:
            key, links = list(table.primary_key), self._links.get(table, [])
            if not key:
                found.append((table, condition))
            if read := list(dict.fromkeys([*key, *(column for link in links for column in link.to)])):
                query, known = sa.select(*read).where(condition), seen.setdefault(table, {})
                rows = connection.execute(query.with_for_update() if lock else query).mappings()
                new = {name: row for row in rows if (name := tuple(row[part] for part in key or read)) not in known}
                known |= new
                for link in links:
                    referred = list({tuple(row[column] for column in link.to) for row in new.values()})
                    waiting += [(link.fields[0].table, some) for some in among(link.fields, referred)]
        # A table's rows go together, since they may refer to each other.
        for table, known in seen.items():
            if table.primary_key:
                found += [(table, some) for some in among(list(table.primary_key), list(reversed(known)))]
        return sorted(found, key=lambda selection: self._depth(selection[0], frozenset()))

    def _depth(self, table: sa.Table, above: frozenset[sa.Table]) -> int:
        """Greater than that of every table that refers to it."""
        referring = {link.fields[0].table for link in self._links.get(table, [])} - above - {table}
        return 1 + max((self._depth(other, above | {table}) for other in referring), default=0)
