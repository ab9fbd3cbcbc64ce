"""Checks what the definitions mean. Each entry checks itself; here is what spans sections, and the tables."""

from contextlib import suppress

from scorestream.definitions.base import entries
from scorestream.definitions.memo import memoized
from scorestream.definitions.model import Definitions
from scorestream.definitions.names import declared_types, name_fault, named_fields, structural_fields
from scorestream.definitions.problems import Report
from scorestream.definitions.resolve import columns_read_by
from scorestream.definitions.table import Reference, Table
from scorestream.errors import ScorestreamError
from scorestream.expressions.build import warnings_about
from scorestream.suggest import closest

_MAX_NAME = 200


def check(d: Definitions, report: Report) -> None:
    _check_names(d, report)
    for setting, reason in d.limits.not_needed().items():
        report.warn(f"{setting} is not needed: {reason}", "limits")
    for name, table in d.tables.items():
        _check_table(d, table, report.within("tables", name))
    for keys, entry in entries(d):
        entry.check(d, str(keys[-1]), report.within(*keys))
        with suppress(ScorestreamError, KeyError):  # a bad expression or an unknown name, reported just now
            _check_columns_read(d, columns_read_by(d, entry, str(keys[-1])), report.within(*keys))
            for warning in {warning for _, node in entry.reads(d, str(keys[-1])) for warning in warnings_about(node)}:
                report.warn(warning, *keys)


def _check_names(d: Definitions, report: Report) -> None:
    for section, value in d:
        for name in value if isinstance(value, dict) else ():
            if not (0 < len(name) <= _MAX_NAME and name.isprintable() and name == name.strip()):
                rule = f"a name has 1 to {_MAX_NAME} printable characters and no space at either end"
                report.error(rule, section, name)


def _check_table(d: Definitions, table: Table, report: Report) -> None:
    types = declared_types(table)
    for fault in filter(None, map(name_fault, named_fields(table))):
        report.error(fault)
    if len(set(table.key)) < len(table.key):
        report.error("names a field twice", "key")
    for name in table.key:
        if types.get(name) == "list":
            report.error(f"{name!r} is a list, so it cannot identify a record", "key")
    milestones = [("milestones", name) for name in table.milestones or ()]
    for role, field in (("updated_at", table.updated_at), ("created_at", table.created_at), *milestones):
        if field and types[field] not in ("datetime", "date"):
            report.error(f"{field!r} must be a datetime or a date, but is declared as {types[field]}", role)
    if table.created_at in (table.milestones or ()):
        report.error(f"{table.created_at!r} is created_at, which is never a milestone", "milestones")
    if table.domain and types.get(table.domain) == "list":
        report.error(f"{table.domain!r} is a list, but a record lies in one domain", "domain")
    for name in table.exclude:
        if name in structural_fields(table):
            report.error(f"{name!r} identifies, orders or places the records, so it cannot be excluded", "exclude")
    for name, reference in table.references.items():
        _check_reference(d, table, name, reference, report.within("references", name))


def _check_reference(d: Definitions, table: Table, name: str, reference: Reference, report: Report) -> None:
    if not name or "." in name or "::" in name:
        report.error("a reference's name cannot be empty or hold '.' or '::'")
    for path in named_fields(table):
        if path.startswith(f"{name}."):
            report.error(
                f"{path!r} is a nested path, so '{name}.x' could mean either that object or this reference; "
                "rename the reference"
            )
            break
    for field in reference.field:
        if table.fields.get(field) == "list":
            report.error(f"{field!r} is a list, but a reference leads to one record", "field")
    if report.knows("tables", reference.table, d.tables, "table"):
        key = d.tables[reference.table].key
        if len(key) != len(reference.field) and report.elsewhere("tables", reference.table).is_readable("key"):
            report.error(f"must name as many fields as the key of {reference.table!r}: {', '.join(key)}", "field")
        for field, theirs in zip(reference.field, key, strict=False):
            own_type = declared_types(table).get(field, "text")
            key_type = declared_types(d.tables[reference.table]).get(theirs, "text")
            if own_type not in (key_type, "list"):
                report.warn(
                    f"{field!r} is {own_type}, but the key {theirs!r} of {reference.table!r} is {key_type}, so a value "
                    "spelt differently, such as 007 for 7, finds no record; declare one type for both under 'fields'",
                    "field",
                )


def _check_columns_read(d: Definitions, columns: set[tuple[str, str]], report: Report) -> None:
    """An undeclared name is a text field, so a mistyped one would be empty in every record."""
    for table, column in sorted(columns):
        if column in d.tables[table].exclude:
            report.error(f"reads {column!r}, which table {table!r} excludes")
        elif meant := _declared_twin(d, table, column):
            report.warn(f"{column!r} is not declared in {table!r}; did you mean {meant!r}?")


@memoized
def _declared_twin(d: Definitions, table: str, column: str) -> str | None:
    named = named_fields(d.tables[table])
    return None if column in named else closest(column, named, cutoff=0.88)
