"""Exported Performance Analytics definitions to a definitions file that passes `check`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from scorestream.errors import ScorestreamError
from scorestream.features.servicenow_import.breakdowns import Breakdowns
from scorestream.features.servicenow_import.draft import KINDS, ImportDraft, Remark
from scorestream.features.servicenow_import.export import Export, XmlRecord, read_records
from scorestream.features.servicenow_import.indicators import add_indicators, add_sources, add_targets, add_thresholds
from scorestream.features.servicenow_import.jobs import add_jobs, timezone_of
from scorestream.features.servicenow_import.shipped import with_shipped
from scorestream.features.servicenow_import.tables import Tables, milestones
from scorestream.features.servicenow_import.writing import SECTIONS, account, as_yaml
from scorestream.model.definitions.load import DefinitionsError, loads


@dataclass(frozen=True)
class Imported:
    text: str
    counts: dict[str, int]  # of definitions, by section
    account: list[str]  # what was left out, and what to check


def import_definitions(path: Path) -> Imported:
    """Whatever fails the check is left out, and the draft is made again without it and all that needs it."""
    records = read_records(path)
    if not any(map(_is_analytics, records)):
        raise ScorestreamError(
            f"{path} holds no Performance Analytics definitions, such as pa_indicators records; "
            "to score a table's records, use `scorestream init` and `scorestream collect`"
        )
    export = Export(with_shipped(records))
    refused: dict[XmlRecord, str] = {}
    while True:
        draft = ImportDraft(export, refused)
        zone = timezone_of(draft)
        _convert(draft, zone)
        try:
            d = loads(as_yaml(draft, zone))
        except DefinitionsError as error:
            refused |= _at_fault(draft, error)
        else:
            for name, definition in draft.sections["tables"].items():
                definition |= {"milestones": found} if (found := milestones(d, name)) else {}
            counts = {section: len(draft.sections[section]) for section in SECTIONS if draft.sections[section]}
            return Imported(as_yaml(draft, zone), counts, list(account(draft)))


def _convert(draft: ImportDraft, zone: str) -> None:
    tables = Tables(draft)
    breakdowns = Breakdowns(draft, tables)
    add_sources(draft, tables)
    add_indicators(draft, tables, breakdowns)
    add_targets(draft, breakdowns)
    add_thresholds(draft, breakdowns)
    add_jobs(draft, breakdowns, zone)
    element_tables = (definition.get("elements_from") for definition in draft.sections["breakdowns"].values())
    names = {definition["table"] for definition in (*draft.sections["sources"].values(), *element_tables) if definition}
    draft.sections["tables"] = {name: tables.definition(name) for name in sorted(names)}
    _list_the_rest(draft)


def _list_the_rest(draft: ImportDraft) -> None:
    others: Counter[str] = Counter()
    for record in draft.export.records:
        if record in draft.accounted or record.is_shipped:
            continue
        if not _is_analytics(record):
            others[record.table] += 1
        elif record.is_deleted:
            draft.leave_out(record, "the export deletes it")
        elif record.table == "pa_scripts":
            draft.leave_out(record, "it is JavaScript; write it as an expression, or as a Python script")
        elif record.table in KINDS:
            draft.leave_out(record, "nothing that is carried over uses it")
        else:
            draft.leave_out(record, "records of this kind are not imported")
    if others:
        counts = ", ".join(f"{count} {table}" for table, count in sorted(others.items()))
        draft.left_out.append(Remark("records that are no part of Performance Analytics", counts))


def _at_fault(draft: ImportDraft, error: DefinitionsError) -> dict[XmlRecord, str]:
    """Only those of the earliest section, since problems in later ones may follow from theirs."""
    for section in SECTIONS:
        faults = {}
        for problem in error.problems:
            keys = tuple(key for key in problem.keys if isinstance(key, str))[problem.keys[:1] == ("alerts",) :]
            if keys[:1] == (section,) and len(keys) > 1 and (record := draft.origins.get((section, keys[1]))):
                faults[record] = ": ".join((*keys[2:], problem.message))
        if faults:
            return faults
    raise ScorestreamError(f"the export does not make valid definitions: {error}")


def _is_analytics(record: XmlRecord) -> bool:
    if record.table == "sys_properties":
        return record["name"].startswith(("com.snc.pa.", "glide.ui.filter.first_day_of_week"))
    return record.table in KINDS or record.table.startswith("pa_")
