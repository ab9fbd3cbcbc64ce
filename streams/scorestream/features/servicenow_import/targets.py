"""Targets and thresholds."""

import re

from scorestream.features.servicenow_import.breakdowns import Breakdowns
from scorestream.features.servicenow_import.draft import Draft, Entry, LeftOut, decoded
from scorestream.features.servicenow_import.export import Record
from scorestream.features.servicenow_import.formulas import series_of

_CONDITIONS = {"more_than": "above", "less_than": "below", "all_time_high": "high", "all_time_low": "low"}


def add_targets(draft: Draft, breakdowns: Breakdowns) -> None:
    for record in draft.export.all("pa_targets"):
        values = draft.export.pointing("pa_target_values", "target", record.id)
        with draft.trying(record, *values):
            subject = _subject(draft, breakdowns, record)
            if not values:
                raise LeftOut("it has no value in the export")
            for value in sorted(values, key=lambda value: value["target_at"]):
                with draft.trying(value):
                    draft.admit(value)
                    entry = subject | {"start": iso_date(value["target_at"]), "value": value["value"]}
                    draft.add("targets", value, entry, f"{subject['indicator'][:50]} {value['target_at']}")


def add_thresholds(draft: Draft, breakdowns: Breakdowns) -> None:
    for record in draft.export.all("pa_thresholds"):
        with draft.trying(record):
            subject, condition = _subject(draft, breakdowns, record), decoded(record, "condition", _CONDITIONS)
            test = {"all_time": condition} if condition in ("high", "low") else {condition: record["value"]}
            draft.add("thresholds", record, subject | test, f"{subject['indicator'][:50]} {condition}")


def iso_date(stored: str) -> str:
    """From `YYYYMMDD`; empty for `00000000`."""
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", stored) if stored.strip("0") else ""


def _subject(draft: Draft, breakdowns: Breakdowns, record: Record) -> Entry:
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
