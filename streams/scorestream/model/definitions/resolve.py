"""Works out what the definitions mean: typed trees, frequencies, breakdowns, limits, and the fields to keep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, combinations, product

from scorestream.clock import SECOND
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.controls import Controls, ItemRecords, RecordFilter, Template
from scorestream.model.definitions.indicator import Breakdown, ElementTable, Indicator, Source
from scorestream.model.definitions.limits import NO_LIMIT, PROFILES
from scorestream.model.definitions.model import Definitions, entries, memoized
from scorestream.model.definitions.names import (
    columns_in,
    declared_types,
    named_fields,
    structural_fields,
    whole_histories,
)
from scorestream.model.definitions.problems import Unresolved
from scorestream.model.definitions.scopes import require_type, source_parser, table_parser
from scorestream.model.definitions.table import Table
from scorestream.model.definitions.values import Model
from scorestream.model.expressions import build
from scorestream.model.expressions.formula import Component, parse_formula
from scorestream.model.expressions.scope import Scope
from scorestream.model.expressions.tree import TRUE, Call, Node, Type, fields


def source_condition(d: Definitions, source: str) -> Node:
    return source_parser(d, source).condition(d.sources[source].where, d.sources[source].query)


def indicator_condition(d: Definitions, indicator: str) -> Node:
    """The indicator's own condition, without its source's. TRUE if it has none."""
    found = d.indicators[indicator]
    return TRUE if found.source is None else source_parser(d, found.source).condition(found.where, found.query)


def indicator_value(d: Definitions, indicator: str) -> Node | None:
    """A number, or for `count_distinct` any type. None for `count`, formulas and manual scores."""
    found = d.indicators[indicator]
    if found.source is None or found.value is None or found.aggregate == "count":
        return None
    node = source_parser(d, found.source).value(found.value)
    return node if found.aggregate == "count_distinct" else _as_number(node, f"{found.aggregate} needs a number")


@memoized
def breakdown_element(d: Definitions, breakdown: str, source: str) -> Node:
    """A record's element, or its elements if the type is `list`; null for Unmatched.

    Buckets give their labels, a datetime its local text, and a fixed list of `elements` is applied. `elements_from` is
    left to the reader.
    """
    found, parser = d.breakdowns[breakdown], source_parser(d, source)
    node = parser.value(found.value)
    if found.buckets:
        return _bucket_label(node, found.buckets)
    return in_zone(node, parser.scope) if found.elements is None else allowed_only(node, found.elements, parser.scope)


def element_condition(d: Definitions, breakdown: str) -> Node:
    """Which records of the `elements_from` table are elements. TRUE if all are, or if there is no such table."""
    found = d.breakdowns[breakdown].elements_from
    return TRUE if found is None else table_parser(d, found.table).condition(found.where, found.query)


def _as_number(node: Node, rule: str) -> Node:
    """A boolean counts as 1 or 0, and a duration in seconds. Other types are refused with the `rule`."""
    if node.type == "boolean":
        return Call("cast", (node,), "integer")
    if node.type == "duration":
        return build.ratio(build.micros(node), build.constant(SECOND))
    require_type(node, ("decimal", "integer", "float"), rule)
    return node


def _bucket_label(value: Node, buckets: Mapping[str, tuple[Decimal | None, Decimal | None]]) -> Node:
    number = _as_number(value, "buckets need a number")
    branches = []
    for label, ends in buckets.items():
        tests = [
            build.compare(op, number, build.constant(end))
            for op, end in zip((">=", "<"), ends, strict=True)
            if end is not None
        ]
        branches.append((build.all_of(*tests) if tests else build.negate(build.is_null(number)), build.constant(label)))
    return build.case(branches)


def in_zone(value: Node, scope: Scope) -> Node:
    """A datetime as the text of its element. Other types need no zone, and stay as they are."""
    return Call("local_text", (value, build.constant(scope.timezone)), "text") if value.type == "datetime" else value


def is_time(element: Node) -> bool:
    """Whether `in_zone` or `allowed_only` made it from a datetime."""
    return isinstance(element, Call) and element.op in ("local_text", "named_time")


def allowed_only(value: Node, elements: Sequence[str], scope: Scope) -> Node:
    """A datetime becomes the element as the list spells it."""
    options = [build.constant(element) for element in elements]
    if value.type == "datetime":
        named = {build.coerce(option, "datetime", scope): option for option in options}
        return Call("named_time", (value, *chain.from_iterable(named.items())), "text")
    if value.type == "list":
        return Call("list_only", (value, *options), "list")
    return build.case([(build.one_of(value, options), value)])


def frequency_of(d: Definitions, indicator: str) -> str:
    """That of its source, of its components for a formula, or its own for a manual indicator (daily by default)."""
    return _periods(d, indicator)[0]


def shifts_of(d: Definitions, indicator: str) -> str | None:
    """The name of the shifts that are its periods, if its frequency is `shift`."""
    return _periods(d, indicator)[1]


def zone_of(d: Definitions, indicator: str) -> str:
    """The time zone of its periods: that of the sources that it rests on, or else that of the definitions."""
    return min(source_zones(d, indicator), default=d.timezone)


@memoized
def source_zones(d: Definitions, indicator: str) -> frozenset[str]:
    """Those of the sources that it rests on. The checks allow at most one."""
    if (source := d.sources.get(d.indicators[indicator].source or "")) is not None:
        return frozenset([source.timezone or d.timezone])
    return frozenset().union(*(source_zones(d, part.indicator) for part in components_of(d, indicator)))


@memoized
def breakdowns_of(d: Definitions, indicator: str) -> tuple[str, ...]:
    """Those it lists. A formula that lists none has those that all of its `[[ ]]` components have."""
    if listed := d.indicators[indicator].breakdowns:
        return listed
    shared = [breakdowns_of(d, part.indicator) for part in components_of(d, indicator) if part.follows_breakdown]
    return tuple(name for name in shared[0] if all(name in others for others in shared)) if shared else ()


@memoized
def can_break_down(d: Definitions, indicator: str, breakdown: str) -> bool:
    """Whether it lists the breakdown, or all that it rests on keeps the fields for it."""
    found = d.indicators[indicator]
    if breakdown in found.breakdowns:
        return True
    if found.source is None:
        parts = [part.indicator for part in components_of(d, indicator) if part.follows_breakdown]
        return bool(parts) and all(can_break_down(d, part, breakdown) for part in parts)
    with suppress(ScorestreamError):
        read = columns_in(d.tables, d.sources[found.source].table, breakdown_element(d, breakdown, found.source))
        return all(name in kept_columns(d, table) for table, name in read)
    return False


def components_of(d: Definitions, indicator: str) -> list[Component]:
    """A formula's direct components; none for other indicators."""
    formula = d.indicators[indicator].formula
    return [] if formula is None else list(dict.fromkeys(parse_formula(formula).components))


def component_periods(d: Definitions, part: Component) -> tuple[str, str | None]:
    frequency, shifts = _periods(d, part.indicator)
    if part.series:
        frequency = part.series.frequency_over(frequency)
    return frequency, shifts if frequency == "shift" else None


def _periods(d: Definitions, indicator: str) -> tuple[str, str | None]:
    found = d.indicators[indicator]
    if parts := components_of(d, indicator):
        try:
            return component_periods(d, parts[0])
        except ScorestreamError as error:
            raise Unresolved(str(error)) from None
    if found.kind == "manual":
        return found.frequency or "daily", None
    if found.source is None or found.source not in d.sources:
        raise Unresolved(f"{indicator!r} has no source")
    return d.sources[found.source].frequency, d.sources[found.source].shifts


def precomputed_groupings(d: Definitions, indicator: str) -> list[tuple[str, ...]]:
    """`()` for the total, each breakdown, then each precomputed pair with its names sorted."""
    found = d.indicators[indicator]
    chosen = combinations(found.breakdowns, 2) if found.matrix is True else found.matrix or ()
    excluded = {tuple(sorted(pair)) for pair in found.exclude_pairs}
    pairs = dict.fromkeys(tuple(sorted(pair)) for pair in chosen)
    return [(), *((name,) for name in found.breakdowns), *(pair for pair in pairs if pair not in excluded)]


def row_limit(d: Definitions, source: str) -> int | None:
    """How many records may meet the source's condition in one period; None for no limit."""
    return _in_force(d, "rows", d.sources[source].max_rows_per_source, d.limits.max_rows_per_source)


def element_limit(d: Definitions, breakdown: str) -> int | None:
    """How many elements the breakdown may have in one period; None for no limit."""
    return _in_force(d, "elements", d.breakdowns[breakdown].max_breakdown_elements, d.limits.max_breakdown_elements)


def matrix_limit(d: Definitions) -> int | None:
    """The largest product of two breakdowns' element counts; None for no limit."""
    return _in_force(d, "matrix", d.limits.max_matrix_elements)


def _in_force(d: Definitions, kind: str, *overrides: int | None) -> int | None:
    limit = next((limit for limit in overrides if limit is not None), PROFILES[d.limits.profile][kind])
    return None if limit == NO_LIMIT else limit


def filter_condition(d: Definitions, table: str, part: RecordFilter) -> Node:
    return table_parser(d, table).condition(part.where, part.query)


def template_nodes(d: Definitions, template: Template) -> Iterator[Node]:
    """All that a control's template reads from its table."""
    if template.table is not None:
        parser = table_parser(d, template.table)
        yield from (filter_condition(d, template.table, part) for part in (template, template.percentage) if part)
        yield from map(parser.field, (*d.tables[template.table].key, *template.sample.fields))
        if template.entity is not None:
            yield parser.value(template.entity)


def item_texts(d: Definitions, records: ItemRecords) -> dict[str, Node]:
    """The entity, title and owner that a control takes from each record, as far as they are given."""
    given = {"entity": records.entity, "title": records.title, "owner": records.owner}
    return {key: table_parser(d, records.table).value(text) for key, text in given.items() if text is not None}


def item_nodes(d: Definitions, records: ItemRecords) -> list[Node]:
    return [filter_condition(d, records.table, records), *item_texts(d, records).values()]


def nodes_read_by(d: Definitions, entry: Model, name: str) -> Iterator[tuple[str, Node]]:
    """Each expression or field that the entry reads, with its table. A table keeps the fields that are named here."""
    match entry:
        case Table():
            yield from ((name, table_parser(d, name).field(rollup)) for rollup in entry.rollups)
        case Source():
            yield entry.table, source_condition(d, name)
            fields = (entry.changes_of, *(entry.text_index.fields if entry.text_index else ()))
            yield from ((entry.table, source_parser(d, name).field(field)) for field in fields if field is not None)
        case Breakdown(elements_from=ElementTable(table=table, label=label, parent=parent)):
            yield table, element_condition(d, name)
            yield from ((table, table_parser(d, table).field(field)) for field in (label, parent) if field is not None)
        case Indicator(source=str(source)):
            elements = (breakdown_element(d, breakdown, source) for breakdown in entry.breakdowns)
            nodes = (indicator_condition(d, name), indicator_value(d, name), *elements)
            yield from ((d.sources[source].table, node) for node in nodes if node is not None)
        case Controls():
            for template in entry.templates.values():
                yield from ((str(template.table), node) for node in template_nodes(d, template))
            for records in filter(None, (item.records for item in entry.items.values())):
                yield from ((records.table, node) for node in item_nodes(d, records))


def columns_read_by(d: Definitions, entry: Model, name: str) -> set[tuple[str, str]]:
    """Each with its table."""
    return {column for table, node in nodes_read_by(d, entry, name) for column in columns_in(d.tables, table, node)}


def kept_columns(d: Definitions, table: str) -> dict[str, Type]:
    """The used fields, and those that the table declares or keeps. With `keep: all`, others may be kept as well."""
    found = d.tables[table]
    types = declared_types(found)
    spare = (column for owner, column in _columns_of_unused_breakdowns(d) if owner == table)
    named = {name: types.get(name, "text") for name in (*named_fields(found), *spare) if name not in found.exclude}
    return dict(sorted((named | used_columns(d, table)).items()))


def used_columns(d: Definitions, table: str) -> dict[str, Type]:
    """The key, time, order and domain fields, and all that anything reads, also from another table."""
    types = declared_types(d.tables[table])
    names = {*structural_fields(d.tables[table]), *(column for owner, column in _columns_read(d) if owner == table)}
    return {name: types.get(name, "text") for name in sorted(names)}


def tables_needed_whole(d: Definitions) -> set[str]:
    """Those whose old versions some history function reads."""
    read = (found for keys, entry in entries(d) for found in nodes_read_by(d, entry, keys[-1]))
    return {whole for table, node in read for whole in whole_histories(d.tables, table, fields(node))}


@memoized
def _columns_read(d: Definitions) -> set[tuple[str, str]]:
    return {column for keys, entry in entries(d) for column in columns_read_by(d, entry, keys[-1])}


@memoized
def _columns_of_unused_breakdowns(d: Definitions) -> set[tuple[str, str]]:
    """Kept wherever they might apply, so that an indicator which takes one up later has its history."""
    unused = d.breakdowns.keys() - {name for indicator in d.indicators.values() for name in indicator.breakdowns}
    columns: set[tuple[str, str]] = set()
    for breakdown, source in product(unused, d.sources):
        with suppress(ScorestreamError):
            columns.update(columns_in(d.tables, d.sources[source].table, breakdown_element(d, breakdown, source)))
    return columns
