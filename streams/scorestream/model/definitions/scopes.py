"""Parses expressions in the setting of a table or source. The parsers are loaded on first use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from scorestream.errors import ScorestreamError
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.names import find_field, owner_of
from scorestream.model.definitions.problems import Unresolved
from scorestream.model.definitions.table import Table
from scorestream.model.definitions.values import WEEKDAYS
from scorestream.model.expressions import rollups
from scorestream.model.expressions.build import all_of
from scorestream.model.expressions.scope import PLAIN, ExpressionError, Scope, ScriptSignature
from scorestream.model.expressions.tree import Field, Node, Rollup


class ExpressionParser:
    """Typed trees from the texts of the definitions, each parsed once."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._values: dict[str, Node] = {}
        self._queries: dict[str, Node] = {}

    def field(self, name: str) -> Field:
        """A field given by its plain name, with dots for references and nested objects."""
        return self.scope.resolve(tuple(name.split(".")))

    def value(self, text: str) -> Node:
        if text not in self._values:
            from scorestream.model.expressions.sql import parse_sql

            self._values[text] = parse_sql(text, self.scope)
        return self._values[text]

    def condition(self, where: str | None = None, query: str | None = None) -> Node:
        """Both must hold. TRUE if there is neither."""
        terms = [] if where is None else [self._where(where)]
        terms += [] if query is None else [self._query(query)]
        return all_of(*terms)

    def _where(self, text: str) -> Node:
        node = self.value(text)
        require_type(node, ("boolean",), "a condition must be true or false")
        return node

    def _query(self, text: str) -> Node:
        if text not in self._queries:
            from scorestream.model.expressions.encoded import parse_query

            self._queries[text] = parse_query(text, self.scope)
        return self._queries[text]


def require_type(node: Node, allowed: tuple[str, ...], rule: str) -> None:
    """Raises `ExpressionError` with the `rule` that is broken. For a text field it suggests the first allowed type."""
    if node.type in allowed:
        return
    if isinstance(node, Field) and node.type == "text":
        raise ExpressionError(
            f"{rule}, but {node.name!r} is text; declare its type in its table, "
            f"as in `fields: {{{node.name}: {allowed[0]}}}`"
        )
    raise ExpressionError(f"{rule}, but this is of type {node.type}")


def source_parser(d: Definitions, source: str) -> ExpressionParser:
    if source not in d.sources:
        raise Unresolved(f"unknown source {source!r}")
    found = d.sources[source]
    return table_parser(d, found.table, found.changes_of, found.timezone)


@memoized
def table_parser(
    d: Definitions, table: str, changes_of: str | None = None, zone: str | None = None
) -> ExpressionParser:
    if table not in d.tables:
        raise Unresolved(f"unknown table {table!r}")
    scope = field_finder(d, table, zone).scope
    scripts = {name: ScriptSignature(s.fields, s.returns, s.reads_period) for name, s in d.scripts.items()}
    return ExpressionParser(replace(scope, changes_of=changes_of, scripts=scripts))


def field_finder(d: Definitions, table: str, zone: str | None = None) -> "FieldFinder":
    return FieldFinder(d.tables, replace(scope_of(d, PLAIN.resolve, "UTC"), timezone=zone or d.timezone), table)


class _Circular(ScorestreamError):
    """No `ExpressionError`, so that the expressions on the way let it pass."""


@dataclass(frozen=True)
class FieldFinder:
    """Gives the names in a table their meaning. That of a rollup takes parsing its expressions in the child table."""

    tables: Mapping[str, Table]
    settings: Scope
    table: str
    within: tuple[tuple[str, str], ...] = ()  # the tables and rollups that are being parsed, the outermost first

    @property
    def scope(self) -> Scope:
        zone = self.tables[self.table].timezone
        return replace(self.settings, resolve=self._field, table_timezone=zone, has_versions=True, scripts=None)

    def children_of(self, name: str) -> ExpressionParser:
        """For the expressions of one of the table's rollups."""
        if (child := self.tables[self.table].rollups[name].table) not in self.tables:
            raise Unresolved(f"unknown table {child!r}")
        return ExpressionParser(replace(self, table=child, within=(*self.within, (self.table, name))).scope)

    def _field(self, parts: tuple[str, ...]) -> Field:
        field = find_field(self.tables, self.table, parts)
        owner = owner_of(self.tables, self.table, field)
        if field.name not in self.tables[owner].rollups:
            return field
        if (owner, field.name) in self.within[:1]:
            raise _Circular(f"a rollup cannot read itself: {' -> '.join(n for _, n in (*self.within, self.within[0]))}")
        if (owner, field.name) in self.within:
            raise Unresolved(f"the rollup {field.name!r} reads itself")
        try:
            return replace(replace(self, table=owner)._rollup(field.name), via=field.via)
        except (ExpressionError, _Circular) as error:
            if self.within and isinstance(error, _Circular):
                raise
            raise Unresolved(f"the rollup {field.name!r} is wrong: {error}") from None

    def _rollup(self, name: str) -> Rollup:
        spec, parser = self.tables[self.table].rollups[name], self.children_of(name)
        condition, value = rollups.checked(parser.condition(spec.where, spec.query)), None
        if spec.aggregate != "count":
            value = rollups.aggregated(parser.value(spec.value or ""), spec.aggregate)
        kind = rollups.type_of(spec.aggregate, value)
        return Rollup(
            name, kind, table=spec.table, link=spec.field, aggregate=spec.aggregate, condition=condition, value=value
        )


def scope_of(d: Definitions, resolve: Callable[[tuple[str, ...]], Field], table_timezone: str) -> Scope:
    """With the definitions' settings of time, and without scripts."""
    return Scope(
        resolve=resolve,
        timezone=d.timezone,
        day_starts_at=d.day_starts_at,
        week_starts_on=WEEKDAYS.index(d.week_starts_on),
        fiscal_year_starts_in=d.fiscal_year_starts_in,
        calendars={name: calendar.resolved(d.timezone) for name, calendar in d.calendars.items()},
        table_timezone=table_timezone,
    )
