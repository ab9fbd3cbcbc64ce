"""Deletes old rows from an SQL table, which may be the store's or a user's."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from scorestream.errors import ScorestreamError
from scorestream.features.cleaner.cascade import Cascade, ForeignKey, Selection, among, foreign_keys
from scorestream.features.cleaner.conditions import Condition, column_of, old_enough, type_of
from scorestream.features.cleaner.databases import UserDatabase
from scorestream.features.cleaner.key_ranges import ByKey, ByPage, ranges_of
from scorestream.features.cleaner.spec import RunSpec, Split
from scorestream.model.definitions.model import Definitions
from scorestream.storage.database import Store
from scorestream.suggest import did_you_mean

CHUNK = 50_000  # rows, where one statement deletes them
SMALL_CHUNK = 2_000  # where each is looked at first, or all writers wait for the deletion
_RANGES_AT_ONCE = 8


class OldRows:
    def __init__(
        self,
        database: Store | UserDatabase,
        table: sa.Table,
        ranges: ByKey | ByPage,
        due: sa.ColumnElement[bool],
        condition: Condition | None,
        cascade: Cascade,
    ) -> None:
        self._database, self._table, self._ranges = database, table, ranges
        self._due, self._condition, self._cascade = due, condition, cascade

    def split(self, position: Any) -> Split:
        """Ranges that hold nothing old enough give no chunk."""
        chunks = []
        for _ in range(_RANGES_AT_ONCE):
            with self._database.read() as connection:
                end = self._ranges.end(connection, position)
                any_old = sa.select(1).select_from(self._table).where(self._within(position, end)).limit(1)
                if connection.execute(any_old).first():
                    chunks.append([position, end])
            if (position := end) is None:
                break
        return Split(chunks, position)

    def clean(self, bounds: Any, *, dry: bool) -> int:
        with self._database.read() if dry else self._database.write() as connection:
            selections = list(self._selections(connection, self._within(*bounds), lock=not dry))
            if dry:
                counts = (sa.select(sa.func.count()).select_from(table).where(which) for table, which in selections)
                return sum(connection.execute(count).scalar_one() for count in counts)
            return sum(connection.execute(table.delete().where(which)).rowcount for table, which in selections)

    def _within(self, start: Any, end: Any) -> sa.ColumnElement[bool]:
        return sa.and_(self._ranges.between(start, end), self._due)

    def _selections(self, connection: sa.Connection, old: sa.ColumnElement[bool], lock: bool) -> Iterator[Selection]:
        chosen, key = [old], list(self._table.primary_key)
        if self._condition:
            keys = self._meeting(connection, self._condition, old, lock=False)
            if lock:  # only those that met it are locked, and then judged again
                again = (
                    self._meeting(connection, self._condition, some & self._due, lock) for some in among(key, keys)
                )
                keys = [one for some in again for one in some]
            chosen = list(among(key, keys))
        if self._cascade.reaches_beyond(self._table):
            yield from self._cascade.selections(connection, [(self._table, which) for which in chosen], lock=lock)
        else:
            yield from ((self._table, which) for which in chosen)

    def _meeting(
        self, connection: sa.Connection, condition: Condition, which: sa.ColumnElement[bool], lock: bool
    ) -> list[Sequence[Any]]:
        query = sa.select(*self._table.primary_key, *condition.cells).where(which)
        rows = connection.execute(query.with_for_update() if lock else query).all()
        width = len(self._table.primary_key)
        return [row[:width] for row, holds in zip(rows, condition.holds(rows), strict=True) if holds]


def user_rows(database: UserDatabase, d: Definitions, spec: RunSpec) -> OldRows:
    """Names in the rule are only ever looked up among those that the database itself gives."""
    rule, schema = spec.rule, sa.MetaData()
    with database.read() as connection:
        inspector = sa.inspect(connection)

        def reflected(name: str) -> sa.Table:
            if name not in (names := inspector.get_table_names(rule.schema_name)):
                raise ScorestreamError(f"database '{rule.database}' has no table '{name}'{did_you_mean(name, names)}")
            return sa.Table(name, schema, schema=rule.schema_name, autoload_with=connection)

        table, links = reflected(rule.table), []
        if rule.cascade:
            schema.reflect(connection, schema=rule.schema_name)
            links = foreign_keys(connection, schema.tables.values())
        for path in () if isinstance(rule.cascade, bool) else rule.cascade:
            if len(table.primary_key) != 1:
                raise ScorestreamError(f"'{path}' cannot refer to '{rule.table}', whose primary key is not one field")
            name, _, field = path.rpartition(".")
            links.append(ForeignKey([column_of(reflected(name), field)], list(table.primary_key)))
        cascade, conditional = Cascade(links), bool(rule.where or rule.query)
        careful = conditional or cascade.reaches_beyond(table)
        ranges = ranges_of(connection, table, rule.chunk_size or (SMALL_CHUNK if careful else CHUNK))
        dialect = connection.dialect.name
    if not table.primary_key and (careful or isinstance(ranges, ByKey)):
        raise ScorestreamError(f"table '{rule.table}' needs a primary key to be cleaned by this rule")
    types = {column.name: type_of(column) for column in table.c}
    match = column_of(table, rule.match or "")
    due = old_enough(match, types[match.name], spec, rule.epoch_unit, dialect)
    if dialect == "sqlite":  # its values need not be of their column's type, so keys go back as they came
        for column in (column for one in schema.tables.values() for column in one.c):
            column.type = sa.types.NullType()
    return OldRows(database, table, ranges, due, Condition(d, table, types, spec) if conditional else None, cascade)
