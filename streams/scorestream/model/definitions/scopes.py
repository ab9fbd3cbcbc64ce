"""Parses expressions in the setting of a table or source. The parsers are loaded on first use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.names import find_field
from scorestream.model.definitions.problems import Unresolved
from scorestream.model.definitions.values import WEEKDAYS
from scorestream.model.expressions.build import all_of
from scorestream.model.expressions.scope import ExpressionError, Scope, ScriptSignature
from scorestream.model.expressions.tree import Field, Node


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
    scope = scope_of(d, partial(find_field, d.tables, table), d.tables[table].timezone)
    scripts = {name: ScriptSignature(s.fields, s.returns, s.reads_period) for name, s in d.scripts.items()}
    return ExpressionParser(replace(scope, changes_of=changes_of, scripts=scripts, timezone=zone or d.timezone))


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
