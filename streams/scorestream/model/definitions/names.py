"""Works out what a field's name means in a table: its type, and the references that lead to it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

from scorestream.model.definitions.problems import Unresolved
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.scope import ExpressionError
from scorestream.model.expressions.tree import (
    CHANGED_AT,
    PREVIOUS_CHANGED_AT,
    Field,
    Node,
    Past,
    Rollup,
    Type,
    fields,
    with_inputs,
)


def declared_types(table: Table) -> dict[str, Type]:
    """Any other field is text."""
    implied: list[tuple[str | None, Type]] = [
        (table.sequence, "integer"),
        (table.updated_at, "datetime"),
        (table.created_at, "datetime"),
    ]
    implied += [(name, "datetime") for name in table.milestones or ()]
    return {**{name: type_ for name, type_ in implied if name}, **table.fields}


def structural_fields(table: Table) -> list[str]:
    """The fields that identify, order and place a table's records."""
    times = (table.updated_at, table.sequence, table.created_at, *(table.milestones or ()))
    return [name for name in (*table.key, *times, table.domain) if name]


def named_fields(table: Table) -> list[str]:
    """Every field that the table's own definition names."""
    referring = (name for reference in table.references.values() for name in reference.field)
    kept = () if table.keep == "all" else table.keep
    return list(dict.fromkeys((*structural_fields(table), *table.fields, *kept, *referring)))


def name_fault(name: str) -> str | None:
    """Why no field can have the name, if so. Kept versions mark their own columns and lists of names in these ways."""
    if not name or "::" in name or "\x1f" in name:
        return f"{name!r} cannot be a field's name: it is empty, or holds '::' or the unit separator"
    return None


def find_field(tables: Mapping[str, Table], table: str, parts: Sequence[str]) -> Field:
    """Leading parts that name references are followed; the rest is a field, or a path into a nested object."""
    via: list[str] = []
    current = _table(tables, table)
    while len(parts) > 1 and parts[0] in current.references:
        via.append(parts[0])
        current, parts = _table(tables, current.references[parts[0]].table), parts[1:]
    name = ".".join(parts)
    if fault := name_fault(name):
        raise ExpressionError(fault)
    head = name.partition(".")[0]
    if head in current.references and name not in named_fields(current):
        if head != name:
            raise ExpressionError(
                f"{name!r} could be a field or lead through the reference {head!r}; "
                "write it without quotes, or rename the reference"
            )
        raise ExpressionError(
            f"{name!r} is a reference, not a field; read a field through it, as in {name}.name, "
            f"or use {current.references[name].field[0]!r}"
        )
    return Field(name, declared_types(current).get(name, "text"), tuple(via))


def owner_of(tables: Mapping[str, Table], table: str, field: Field) -> str:
    """The table to which the field's references lead."""
    return reduce(lambda owner, step: tables[owner].references[step].table, field.via, table)


def columns_in(tables: Mapping[str, Table], table: str, node: Node) -> Iterator[tuple[str, str]]:
    """The tables and columns that an expression on `table` reads, with the fields that its references go by."""
    for owner, field in fields_behind(tables, table, fields(node)):
        if field.name not in (CHANGED_AT, PREVIOUS_CHANGED_AT) and not field.is_derived:
            yield owner, field.name


def whole_histories(tables: Mapping[str, Table], table: str, read: Iterable[Field]) -> set[str]:
    """The tables of which those fields of `table` need every version that a record has ever had."""
    return {owner for owner, field in fields_behind(tables, table, read) if isinstance(field, Past)}


def fields_behind(tables: Mapping[str, Table], table: str, read: Iterable[Field]) -> Iterator[tuple[str, Field]]:
    """Those fields of `table` and all that they rest on, each with the table that has it."""
    for field in with_inputs(read):
        owner = table
        for name in field.via:
            reference = tables[owner].references[name]
            yield from ((owner, Field(column, "text")) for column in reference.field)
            owner = reference.table
        yield owner, field
        if isinstance(field, Rollup):
            yield from fields_behind(tables, field.table, (*field.inputs, *(Field(n, "text") for n in field.link)))


def _table(tables: Mapping[str, Table], name: str) -> Table:
    if name not in tables:
        raise Unresolved(f"unknown table {name!r}")
    return tables[name]
