"""A rule's tests of a row. The database judges the age; our own evaluator judges conditions, which never become SQL."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import sqlalchemy as sa

from scorestream.clock import DAY, SECOND, to_datetime
from scorestream.connectors.formats.values.fields import type_field
from scorestream.engine.periods import Periods
from scorestream.errors import ScorestreamError
from scorestream.features.cleaner.spec import RunSpec
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.scopes import ExpressionParser, scope_of
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.tree import Field, Type, bounds, fields
from scorestream.suggest import did_you_mean

_NANOSECONDS = {"days": 1000 * DAY, "s": 1000 * SECOND, "ms": SECOND, "us": 1000, "ns": 1}
_TYPES: dict[type, Type] = {
    sa.Boolean: "boolean",
    sa.Integer: "integer",
    sa.Float: "decimal",
    sa.Numeric: "decimal",
    sa.DateTime: "datetime",
    sa.Date: "date",
}


def type_of(column: sa.Column[Any]) -> Type:
    return next((ours for theirs, ours in _TYPES.items() if isinstance(column.type, theirs)), "text")


def column_of(table: sa.Table, name: str) -> sa.Column[Any]:
    if name not in table.c:
        raise ExpressionError(f"table '{table.name}' has no field '{name}'{did_you_mean(name, table.c.keys())}")
    return table.c[name]


def old_enough(
    column: sa.Column[Any], kind: Type, spec: RunSpec, unit: str | None, dialect: str
) -> sa.ColumnElement[bool]:
    """A date is old enough once all of its day is. An empty or unreadable time never is."""
    if unit:
        if kind not in ("integer", "decimal"):
            raise ScorestreamError(f"'{column.name}' is not a number, so 'epoch_unit' does not apply to it")
        return column < sa.literal(spec.cutoff * 1000 // _NANOSECONDS[unit], sa.BigInteger)
    moment = to_datetime(spec.cutoff)
    local = moment.astimezone(ZoneInfo(spec.rule.timezone)).replace(tzinfo=None)
    if dialect == "sqlite" and kind in ("datetime", "date", "text"):
        # SQLite would take a bare number for a day before Christ, and a bare time for one in the year 2000.
        cell = sa.cast(column, sa.Text)
        zoned = cell.op("GLOB", is_comparison=True)("??????????*[Z+-]*")
        limit = sa.case(
            (sa.func.length(cell) == 10, local.date().isoformat()),
            (zoned, moment.astimezone(UTC).isoformat()),
            else_=local.isoformat(),
        )
        return cell.like("____-__-__%") & (sa.func.julianday(cell) < sa.func.julianday(limit))
    if kind == "datetime":
        return column < (moment if getattr(column.type, "timezone", False) else local)
    if kind == "date":
        return column < local.date()
    raise ScorestreamError(f"'{column.name}' is not a date or a time; for a number, give the rule an 'epoch_unit'")


class Condition:
    """A rule's `where` and `query`, in which the period is the day of the run."""

    def __init__(self, d: Definitions, table: sa.Table, types: Mapping[str, Type], spec: RunSpec) -> None:
        def resolve(parts: tuple[str, ...]) -> Field:
            name = column_of(table, ".".join(parts)).name
            return Field(name, types[name])

        rule = spec.rule
        node = ExpressionParser(scope_of(d, resolve, rule.timezone)).condition(rule.where, rule.query)
        days = Periods(zone=d.timezone, day_starts_at=d.day_starts_at, now=spec.now)
        self._bounds = [
            pl.lit(days.bound(bound, pl.Series([days.holding(spec.now)]))).first() for bound in bounds(node)
        ]
        self._test, self._fields = to_polars(node), sorted(fields(node), key=lambda field: field.name)
        self._reading = Table(key=("",), timezone=rule.timezone, epoch_unit=rule.epoch_unit if rule.database else "us")
        self.cells = [sa.cast(table.c[field.name], sa.Text).label(None) for field in self._fields]

    def holds(self, rows: Sequence[Sequence[Any]]) -> list[bool]:
        """For rows that end with `cells`. It does not hold where a value cannot be read as its field's type."""
        frame, readable = pl.int_range(len(rows), eager=True).to_frame("::row"), pl.lit(True)
        for index, field in enumerate(self._fields, -len(self._fields)):
            cells = pl.Series(field.column, [row[index] for row in rows], pl.String)
            values, misfits = type_field(cells, self._reading, field.name, field.type)
            frame, readable = frame.with_columns(values.alias(field.column)), readable & ~misfits
        verdict = (self._test & readable).fill_null(False).alias("::holds")
        return frame.with_columns(self._bounds).with_columns(verdict)["::holds"].to_list()
