"""Checks tables, their references and rollups, and the domains."""

from collections.abc import Sequence

from scorestream.model.definitions.checks.common import check_parents, check_value_given
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.names import declared_types, name_fault, named_fields, structural_fields
from scorestream.model.definitions.problems import CheckReport
from scorestream.model.definitions.scopes import field_finder
from scorestream.model.definitions.table import DeclaredEnvelope, Domains, Reference, Table
from scorestream.model.expressions import rollups


def check_table(d: Definitions, table: Table, table_name: str, report: CheckReport) -> None:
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
    if isinstance(table.envelope, DeclaredEnvelope):
        _check_envelope(table, table.envelope, report.within("envelope"))
    if table.envelope == "salesforce" and table.key != (table.renamed.get("Id", "Id"),):
        report.error("Salesforce's events name a record only by its Id, so write 'key: Id'", "key")
    for name, reference in table.references.items():
        _check_reference(d, table, name, reference, report.within("references", name))
    for name in table.rollups:
        _check_rollup(d, table_name, name, report.within("rollups", name))
    for upstream, name in table.renamed.items():
        _check_renaming(table, upstream, name, report.within("renamed", upstream))
    _check_clusters(table, report)
    if table.pull:
        _check_pull(table, report)


def _check_pull(table: Table, report: CheckReport) -> None:
    needs = {
        "'key: sys_id'": table.key == ("sys_id",),
        "'updated_at: sys_updated_on', or sys_created_on if its rows never change": table.updated_at
        in ("sys_updated_on", "sys_created_on"),
        "the 'timezone' UTC, in which the API gives times": table.timezone == "UTC",
        "the 'envelope' plain or servicenow": table.envelope in ("plain", "servicenow"),
        "'sequence: sys_mod_count', or none": table.sequence in (None, "sys_mod_count"),
    }
    for need, met in needs.items():
        if not met:
            report.error(f"a table that is pulled needs {need}", "pull")


def _check_clusters(table: Table, report: CheckReport) -> None:
    """Nothing but time orders one cluster's messages against another's."""
    envelope = table.envelope
    deletes_by_tombstone = envelope in ("plain", "servicenow") if isinstance(envelope, str) else not envelope.deletes
    if table.deletes == "by_time" and not deletes_by_tombstone:
        report.error("this envelope's deletions go by their time already; remove this entry", "deletes")
    if "clusters" in table.model_fields_set and not table.topics:
        report.warn("the table has no 'topics' to read there", "clusters")
    if len(table.clusters) > 1 and deletes_by_tombstone and table.deletes == "apply":
        report.error(
            "a tombstone on one cluster would not end a record that came from another; add 'deletes: by_time'",
            "clusters",
        )
    if len(table.clusters) > 1 and table.envelope == "plain" and not table.updated_at:
        report.warn(
            "without 'updated_at', an old change that is sent again after a failover counts as the latest", "clusters"
        )


def _check_envelope(table: Table, envelope: DeclaredEnvelope, report: CheckReport) -> None:
    for path in envelope.paths:
        if not all(path.split(".")) or name_fault(path) or any(name[0] in "*^" for name in path.split(".")):
            report.error(f"{path!r} is not a path such as event.kind")
    lists: dict[str, str] = {}
    for name, words in envelope.operations.items():
        if words and not envelope.operation:
            report.error("needs 'operation', the path at which a message has these words", name)
        for word in words:
            if lists.setdefault(word.lower(), name) != name:
                report.error(f"{word!r} is among the {lists[word.lower()]} too", name)
    if table.upstream_table and not envelope.table:
        report.error("needs 'table', the path at which a message names its table, since upstream_table is set")


def _check_renaming(table: Table, upstream: str, name: str, report: CheckReport) -> None:
    if fault := name_fault(upstream) or name_fault(name):
        report.error(fault)
    elif upstream == name:
        report.error(f"{name!r} is read under its own name in any case; remove this entry")
    elif name in table.renamed:
        report.error(
            f"{name!r} is renamed too, so it could mean two fields; give each upstream name its field directly"
        )
    elif upstream in named_fields(table) and name not in named_fields(table):
        report.warn(
            f"the table names the field {upstream!r}, but not {name!r}; the upstream name comes first, so if "
            f"{upstream!r} is now sent as {name!r}, write {{{name}: {upstream}}}"
        )


def _check_reference(d: Definitions, table: Table, name: str, reference: Reference, report: CheckReport) -> None:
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
        _check_link(d, table, reference.field, reference.table, report)


def _check_link(d: Definitions, table: Table, link: Sequence[str], target: str, report: CheckReport) -> None:
    """The table's fields in `link` are to hold a key of the target."""
    key = d.tables[target].key
    if len(key) != len(link) and report.elsewhere("tables", target).is_readable("key"):
        report.error(f"must name as many fields as the key of {target!r}: {', '.join(key)}", "field")
    for field, theirs in zip(link, key, strict=False):
        own_type = declared_types(table).get(field, "text")
        key_type = declared_types(d.tables[target]).get(theirs, "text")
        if own_type not in (key_type, "list"):
            report.warn(
                f"{field!r} is {own_type}, but the key {theirs!r} of {target!r} is {key_type}, so a value "
                "spelt differently, such as 007 for 7, finds no record; declare one type for both under 'fields'",
                "field",
            )


def _check_rollup(d: Definitions, parent: str, name: str, report: CheckReport) -> None:
    table, rollup = d.tables[parent], d.tables[parent].rollups[name]
    if fault := name_fault(name) or ("." in name and "a rollup's name cannot hold '.'"):
        report.error(fault)
    elif name in (*named_fields(table), *table.references, *table.renamed.values(), *table.exclude):
        report.error(f"{parent!r} has a field or reference {name!r} already; give the rollup another name")
    check_value_given(rollup, report)
    if not report.knows("tables", rollup.table, d.tables, "table"):
        return
    child, parser = d.tables[rollup.table], field_finder(d, parent).children_of(name)
    _check_link(d, child, rollup.field, parent, report)
    for field in rollup.field:
        with report.trying("field"):
            if (found := parser.field(field)).via or found.is_derived or found.type == "list":
                report.error(f"{field!r} must be a single-valued field of {rollup.table!r} itself", "field")
    if child.partial_updates and len({*rollup.field} - {*child.key}) > 1:
        report.error(f"a partial update of {rollup.table!r} may give only some of these, and name no parent", "field")
    for key in ("where", "query"):
        with report.trying(key):
            rollups.checked(parser.condition(**{key: getattr(rollup, key)}))
    with report.trying("value"):
        if rollup.value is not None and rollup.aggregate != "count":
            rollups.aggregated(parser.value(rollup.value), rollup.aggregate)


def check_domains(d: Definitions, domains: Domains, name: str, report: CheckReport) -> None:
    check_parents(domains.hierarchy, report.within("hierarchy"))
    if domains.aggregate is not None and domains.aggregate in (*domains.hierarchy, *domains.hierarchy.values()):
        report.error(f"{domains.aggregate!r} is a domain in the hierarchy; choose another name", "aggregate")
    if (domains.hierarchy or domains.aggregate) and not any(table.domain for table in d.tables.values()):
        report.warn("no table names its 'domain' field, so no record lies in a domain")
