"""Imports sources, indicators of every kind, and their targets and thresholds."""

import re

from scorestream.features.servicenow_import.breakdowns import Breakdowns
from scorestream.features.servicenow_import.draft import Definition, ImportDraft, LeftOut, Remark, decoded
from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.formulas import series_of, translate
from scorestream.features.servicenow_import.shipped import SYS_ID, UNITS
from scorestream.features.servicenow_import.tables import Tables

_FREQUENCIES = {"": "daily", "10": "daily", "20": "weekly", "40": "monthly"}
_TYPES = {"": "automated", "1": "automated", "2": "formula", "3": "manual", "4": "external"}
_AGGREGATES = {"1": "count", "2": "sum", "3": "average", "4": "min", "5": "max", "6": "count_distinct"}
_DIRECTIONS = {"2": "minimize", "3": "maximize"}
_SETTINGS_WITHOUT_A_PLACE = {
    "forecast limits": (("forecast_lower_limit", "forecast_upper_limit"), "a forecast is set up when it is asked for"),
    "default time series": (("default_aggregate",), "a series is chosen when scores are read"),
    "access list": (("roles", "users", "groups"), "every viewer can read it"),
}

_CONDITIONS = {"more_than": "above", "less_than": "below", "all_time_high": "high", "all_time_low": "low"}


def add_sources(draft: ImportDraft, tables: Tables) -> None:
    for record in draft.export.all("pa_cubes"):
        with draft.trying(record):
            draft.admit(record)
            table, overrides = tables.named_by(record), record["override_record_collection"] == "true"
            definition = {
                "title": record.name,
                "description": record["description"],
                "table": table,
                "frequency": _frequency(record),
                "query": tables.query(table, record),
                "max_rows_per_source": record["max_record_fetch_count"] if overrides else None,
            }
            draft.add("sources", record, definition)
            if definition["frequency"] == "weekly":
                draft.note("weeks", "they start on Monday; set `week_starts_on` if yours do not")


def add_indicators(draft: ImportDraft, tables: Tables, breakdowns: Breakdowns) -> None:
    """A formula comes after its components."""
    waiting = {record.id: record for record in draft.export.all("pa_indicators")}
    while ready := [record for record in waiting.values() if not any(id in waiting for id in _components(record))]:
        for record in ready:
            del waiting[record.id]
            with draft.trying(record, *_links(draft, record), *_exclusions(draft, record)):
                _add_indicator(draft, tables, breakdowns, record)
    for record in waiting.values():
        draft.leave_out(record, "its formula rests on a formula that leads back to itself")
    if draft.sections["indicators"]:
        reason = "the definitions have no place for them"
        draft.left_out.append(Remark("the chart, forecast and snapshot retention settings of all indicators", reason))


def _add_indicator(draft: ImportDraft, tables: Tables, breakdowns: Breakdowns, record: XmlRecord) -> None:
    draft.admit(record)
    definition: Definition = {"title": record.name, "description": record["description"]}
    match decoded(record, "type", _TYPES):
        case "automated":
            definition |= _automated(draft, tables, record)
            table = draft.sections["sources"][definition["source"]]["table"]
            definition |= _breakdown_settings(draft, breakdowns, record, table)
        case "manual":
            definition |= {"manual": True, "frequency": _frequency(record)}
            definition |= _breakdown_settings(draft, breakdowns, record, None)
        case "formula":
            definition["formula"], shared = translate(draft, breakdowns, record)
            definition["breakdowns"] = []
            for link in _links(draft, record):
                with draft.trying(link):
                    definition["breakdowns"].append(
                        breakdowns.among(shared, link["breakdown"], link.label("breakdown"))
                    )
            definition["breakdowns"] = list(dict.fromkeys(definition["breakdowns"])) or shared
        case _:
            raise LeftOut("it is external; make it a manual indicator, and load its scores with `scorestream enter`")
    definition |= {
        "unit": _unit(draft, record),
        "precision": record["precision"],
        "direction": _DIRECTIONS.get(record["direction"]),
        "value_when_nil": record["value_when_nil"],
    }
    if record["override_periods"] == "true" and record["score_periods"].strip("0").isdecimal():
        definition["retention"] = record["score_periods"]
    draft.add("indicators", record, definition)
    for part, (fields, reason) in _SETTINGS_WITHOUT_A_PLACE.items():
        if any(record[field] for field in fields):
            draft.leave_out_part(part, record, reason)


def _automated(draft: ImportDraft, tables: Tables, record: XmlRecord) -> Definition:
    source = draft.name_of("pa_cubes", record["cube"], record.label("cube"))
    table, aggregate = draft.sections["sources"][source]["table"], decoded(record, "aggregate", _AGGREGATES)
    has_value = aggregate != "count" or record["scripted"] == "true"
    return {
        "source": source,
        "aggregate": aggregate,
        "value": tables.value(table, record, is_number=aggregate != "count_distinct") if has_value else None,
        "query": tables.query(table, record),
        "collect_records": False if record["collect_records"] == "false" else None,
    }


def _breakdown_settings(draft: ImportDraft, breakdowns: Breakdowns, record: XmlRecord, table: str | None) -> Definition:
    """An indicator keeps its meaning without one of its breakdowns, so only that is left out."""
    names: list[str] = []
    for link in _links(draft, record):
        with draft.trying(link):
            draft.admit(link)
            breakdown = draft.needed("pa_breakdowns", link["breakdown"], link.label("breakdown"))
            names.append(breakdowns.on_table(breakdown, table))
    definition: Definition = {"breakdowns": list(dict.fromkeys(names))}
    if record["collect_breakdown_matrix"] == "true" and len(definition["breakdowns"]) > 1:
        definition |= {"matrix": True, "exclude_pairs": []}
        for exclusion in _exclusions(draft, record):
            with draft.trying(exclusion):
                fields = ("breakdown", "breakdown_level2")
                definition["exclude_pairs"].append([breakdowns.among(names, exclusion[field]) for field in fields])
    return definition


def _frequency(record: XmlRecord) -> str:
    if record["calendar"] not in ("", "standard"):
        raise LeftOut(f"its periods come from the business calendar {record.label('calendar')!r}")
    return decoded(record, "frequency", _FREQUENCIES)


def _unit(draft: ImportDraft, record: XmlRecord) -> str | None:
    unit = UNITS.get(record["unit"]) or record.labels.get("unit", "")
    if exported := draft.export.get("pa_units", record["unit"]):
        draft.accounted.add(exported)
        unit = exported["format"] or exported.name
    if unit == "Time" or (record["unit"] and not unit):
        draft.leave_out_part(f"unit {record.label('unit')!r}", record, "scores are shown as plain numbers")
    return None if unit in ("#", "Time") else unit


def _components(record: XmlRecord) -> list[str]:
    return SYS_ID.findall(record["formula"]) if record["type"] == "2" else []


def _links(draft: ImportDraft, record: XmlRecord) -> list[XmlRecord]:
    return draft.export.pointing("pa_indicator_breakdowns", "indicator", record.id)


def _exclusions(draft: ImportDraft, record: XmlRecord) -> list[XmlRecord]:
    return draft.export.pointing("pa_indicator_breakdown_excl", "indicator", record.id)


def add_targets(draft: ImportDraft, breakdowns: Breakdowns) -> None:
    for record in draft.export.all("pa_targets"):
        values = draft.export.pointing("pa_target_values", "target", record.id)
        with draft.trying(record, *values):
            subject = _subject(draft, breakdowns, record)
            if not values:
                raise LeftOut("it has no value in the export")
            for value in sorted(values, key=lambda value: value["target_at"]):
                with draft.trying(value):
                    draft.admit(value)
                    definition = subject | {"start": iso_date(value["target_at"]), "value": value["value"]}
                    draft.add("targets", value, definition, f"{subject['indicator'][:50]} {value['target_at']}")


def add_thresholds(draft: ImportDraft, breakdowns: Breakdowns) -> None:
    for record in draft.export.all("pa_thresholds"):
        with draft.trying(record):
            subject, condition = _subject(draft, breakdowns, record), decoded(record, "condition", _CONDITIONS)
            test = {"all_time": condition} if condition in ("high", "low") else {condition: record["value"]}
            draft.add("thresholds", record, subject | test, f"{subject['indicator'][:50]} {condition}")


def iso_date(stored: str) -> str:
    """From `YYYYMMDD`; empty for `00000000`."""
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", stored) if stored.strip("0") else ""


def _subject(draft: ImportDraft, breakdowns: Breakdowns, record: XmlRecord) -> Definition:
    draft.admit(record)
    if record["owner"]:
        raise LeftOut(f"it is personal, for {record.label('owner')!r}, and here it would hold for everyone")
    if record["sys_domain"] not in ("", "global"):
        raise LeftOut(f"it is for the domain {record.label('sys_domain')!r}, and domains are not imported")
    indicator = draft.name_of("pa_indicators", record["indicator"], record.label("indicator"))
    has, elements = draft.sections["indicators"][indicator].get("breakdowns", []), {}
    for breakdown, element in (("breakdown", "element"), ("breakdown_level2", "element_level2")):
        if record[breakdown] or record[element]:
            if not record[element]:
                raise LeftOut(f"it names the breakdown {record.label(breakdown)!r} but no element")
            name = breakdowns.among(has, record[breakdown], record.label(breakdown))
            elements[name] = breakdowns.element(name, record[element], record.label(element))
    series = record["aggregate"] and series_of(draft, indicator, record["aggregate"], record.label("aggregate"))
    return {"indicator": indicator, "elements": elements, "series": series}
