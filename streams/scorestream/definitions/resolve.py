"""What checked definitions mean: typed trees, the cuts to collect and the fields to keep."""

from contextlib import suppress
from itertools import combinations, product
from typing import TYPE_CHECKING

from scorestream.definitions.base import Entry, entries
from scorestream.definitions.components import breakdowns_of, frequency_of, shifts_of
from scorestream.definitions.elements import allowed_only, as_number, bucket_label
from scorestream.definitions.memo import memoized
from scorestream.definitions.names import columns_in, declared_types, named_fields, structural_fields
from scorestream.definitions.scopes import source_reader, table_reader
from scorestream.errors import ScorestreamError
from scorestream.expressions.tree import TRUE, Node, Type

if TYPE_CHECKING:
    from scorestream.definitions.model import Definitions

__all__ = [
    "breakdown_element",
    "breakdowns_of",
    "collected_cuts",
    "columns_read_by",
    "element_condition",
    "frequency_of",
    "indicator_condition",
    "indicator_value",
    "kept_columns",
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

    Buckets give their labels, and a fixed list of `elements` is applied. `elements_from` is left to the reader.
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
    names = {*structural_fields(d.tables[table]), *(column for owner, column in _columns_read(d) if owner == table)}
    return {name: types.get(name, "text") for name in sorted(names)}


def columns_read_by(d: "Definitions", entry: Entry, name: str) -> set[tuple[str, str]]:
    """Each with its table."""
    return {column for table, node in entry.reads(d, name) for column in columns_in(d.tables, table, node)}


@memoized
def _columns_read(d: "Definitions") -> set[tuple[str, str]]:
    return {column for keys, entry in entries(d) for column in columns_read_by(d, entry, str(keys[-1]))}


@memoized
def _columns_of_unused_breakdowns(d: "Definitions") -> set[tuple[str, str]]:
    """Kept wherever they might apply, so that an indicator which takes one up later has its history."""
    unused = d.breakdowns.keys() - {name for indicator in d.indicators.values() for name in indicator.breakdowns}
    columns: set[tuple[str, str]] = set()
    for breakdown, source in product(unused, d.sources):
        with suppress(ScorestreamError):
            columns.update(columns_in(d.tables, d.sources[source].table, breakdown_element(d, breakdown, source)))
    return columns
