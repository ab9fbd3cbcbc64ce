"""What checked definitions mean: typed trees, the cuts to collect and the fields to keep."""

from contextlib import suppress
from itertools import combinations, product
from typing import TYPE_CHECKING

from scorestream.definitions.base import entries
from scorestream.definitions.components import breakdowns_of, frequency_of, shifts_of
from scorestream.definitions.elements import allowed_only, as_number, bucket_label
from scorestream.definitions.memo import memoized
from scorestream.definitions.names import columns_behind, declared_types, named_fields, structural_fields
from scorestream.definitions.problems import Keys
from scorestream.definitions.scopes import source_reader, table_reader
from scorestream.errors import ScorestreamError
from scorestream.expressions.tree import TRUE, Node, Type, fields

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

__all__ = [
    "breakdown_element",
    "breakdowns_of",
    "collected_cuts",
    "element_condition",
    "frequency_of",
    "indicator_condition",
    "indicator_value",
    "kept_columns",
    "read_columns",
    "shifts_of",
    "source_condition",
    "used_columns",
]


def source_condition(d: "Definitions", source: str) -> Node:
    return source_reader(d, source).condition(d.sources[source].where, d.sources[source].query)


def indicator_condition(d: "Definitions", indicator: str) -> Node:
    """The indicator's own condition, without its source's. TRUE if it has none."""
    found = d.indicators[indicator]
    return TRUE if found.source is None else source_reader(d, found.source).condition(found.where, found.query)


def indicator_value(d: "Definitions", indicator: str) -> Node | None:
    """A number, or for `count_distinct` any type. None for `count`, formulas and manual scores."""
    found = d.indicators[indicator]
    if found.source is None or found.value is None or found.aggregate == "count":
        return None
    node = source_reader(d, found.source).value(found.value)
    return node if found.aggregate == "count_distinct" else as_number(node, f"{found.aggregate} needs a number")


@memoized
def breakdown_element(d: "Definitions", breakdown: str, source: str) -> Node:
    """A record's element, or its elements if the type is `list`; null for Unmatched.

    Buckets give their labels, and a fixed list of `elements` is applied. `elements_from` is not: see `element_condition`.
    """
    found = d.breakdowns[breakdown]
    node = source_reader(d, source).value(found.value)
    if found.buckets:
        return bucket_label(node, found.buckets)
    return node if found.elements is None else allowed_only(node, found.elements)


def element_condition(d: "Definitions", breakdown: str) -> Node:
    """Which records of the `elements_from` table are elements. TRUE if all are, or if there is no such table."""
    found = d.breakdowns[breakdown].elements_from
    return TRUE if found is None else table_reader(d, found.table).condition(found.where, found.query)


def collected_cuts(d: "Definitions", indicator: str) -> list[tuple[str, ...]]:
    """`()` for the total, each breakdown, then each collected pair with its names sorted."""
    found = d.indicators[indicator]
    chosen = combinations(found.breakdowns, 2) if found.matrix is True else found.matrix or ()
    excluded = {tuple(sorted(pair)) for pair in found.exclude_pairs}
    pairs = dict.fromkeys(tuple(sorted(pair)) for pair in chosen)
    return [(), *((name,) for name in found.breakdowns), *(pair for pair in pairs if pair not in excluded)]


def kept_columns(d: "Definitions", table: str) -> dict[str, Type]:
    """The used fields, and those that the table declares or keeps. With `keep: all`, others may be kept as well."""
    found = d.tables[table]
    types = declared_types(found)
    spare = (column for owner, column in _columns_of_unused_breakdowns(d) if owner == table)
    named = {name: types.get(name, "text") for name in (*named_fields(found), *spare) if name not in found.exclude}
    return dict(sorted((named | used_columns(d, table)).items()))


def used_columns(d: "Definitions", table: str) -> dict[str, Type]:
    """The key, time, order and domain fields, and all that anything reads, also from another table."""
    types = declared_types(d.tables[table])
    names = {*structural_fields(d.tables[table]), *read_columns(d).get(table, ())}
    return {name: types.get(name, "text") for name in sorted(names)}


@memoized
def read_columns(d: "Definitions") -> dict[str, dict[str, Keys]]:
    """By table, each field that an entry reads, with the keys of the first such entry."""
    read: dict[str, dict[str, Keys]] = {}
    for keys, entry in entries(d):
        for table, node in entry.reads(d, str(keys[-1])):
            for field in fields(node):
                for owner, column in columns_behind(d.tables, table, field):
                    read.setdefault(owner, {}).setdefault(column, keys)
    return read


@memoized
def _columns_of_unused_breakdowns(d: "Definitions") -> set[tuple[str, str]]:
    """Kept wherever they might apply, so that an indicator which takes one up later has its history."""
    unused = d.breakdowns.keys() - {name for indicator in d.indicators.values() for name in indicator.breakdowns}
    columns: set[tuple[str, str]] = set()
    for breakdown, source in product(unused, d.sources):
        with suppress(ScorestreamError):
            for field in fields(breakdown_element(d, breakdown, source)):
                columns.update(columns_behind(d.tables, d.sources[source].table, field))
    return columns
