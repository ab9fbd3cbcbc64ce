"""What comes with ServiceNow, and so is pointed to by exports without being in them."""

import re
from collections.abc import Iterator
from functools import cache

from scorestream.features.servicenow_import.export import XmlRecord
from scorestream.features.servicenow_import.pack import pack_text
from scorestream.model.definitions.load import loads
from scorestream.model.definitions.model import Definitions

SYS_ID = re.compile(r"[0-9a-f]{32}")
UNITS = {"17b365e2d7320100ba986f14ce6103ad": "#", "f9c365e2d7320100ba986f14ce6103b8": "%"}
SERIES = {
    "89ea4c11d7001100ba986f14ce6103dc": "7d running SUM",
    "4dfa4c11d7001100ba986f14ce6103e2": "28d running SUM",
    "3e409011d7001100ba986f14ce610319": "30d running SUM",
    "1d7a2073eb21020065deac6aa206fe5c": "By month SUM +",
}

# By sys_id, their names in the incident pack.
_SOURCES = {
    "b54f2c23d7030100b96d45a3ce61032f": "new",
    "b5cf2c23d7030100b96d45a3ce6103cc": "open",
    "4c207c23d7030100b96d45a3ce610308": "resolved",
    "2ac8dd31ff2302001e68ffffffffff3d": "closed",
}
_BREAKDOWNS = {
    "0df47e02d7130100b96d45a3ce610399": "priority",
    "baec0752bf130100b96dac808c0739ed": "assignment_group",
    "1f918835d7231100b96d45a3ce6103fe": "category",
}
_OPEN_INCIDENTS = "fb007202d7130100b96d45a3ce6103b4"


def with_shipped(records: list[XmlRecord]) -> list[XmlRecord]:
    """Adds the shipped records that these point to, directly or not. An exported version takes their place."""
    exported = {record.id for record in records}
    wanted = {id for record in records if not record.is_deleted for id in _ids_in(record)}
    added = []
    for owner, *parts in _shipped():
        if owner.id in wanted:
            missing = parts if owner.id in exported else [owner, *parts]
            wanted.update(id for record in missing for id in _ids_in(record))
            added += missing
    return records + added


def choice_labels(breakdown: str) -> dict[str, str]:
    """By stored value, for a shipped breakdown's sys_id."""
    return dict(_pack().breakdowns[_BREAKDOWNS[breakdown]].labels) if breakdown in _BREAKDOWNS else {}


def script_value(name: str) -> str | None:
    """The expression that does what a shipped script does. They read only `opened_at`."""
    return {
        "Incident.Age.Days": _pack().breakdowns["age"].value,
        "Incident.Age.Hours": _pack().indicators["open_age_hours"].value,
    }.get(name)


def _shipped() -> Iterator[list[XmlRecord]]:
    """Each record with those that belong to it, ahead of the records that they point to."""
    source = next(id for id, name in _SOURCES.items() if name == "open")
    title = _pack().indicators["open"].title
    yield [
        _record("pa_indicators", _OPEN_INCIDENTS, name=title, type="1", cube=source, aggregate="1", direction="2"),
        *(_record("pa_indicator_breakdowns", id, indicator=_OPEN_INCIDENTS, breakdown=id) for id in _BREAKDOWNS),
    ]
    for id, name in _SOURCES.items():
        title, query = _pack().sources[name].title, _pack().sources[name].query
        yield [_record("pa_cubes", id, name=title, facts_table="incident", conditions=query, frequency="10")]
    for id, name in _BREAKDOWNS.items():
        yield [
            _record("pa_breakdowns", id, name=_pack().breakdowns[name].title, type="1"),
            _record("pa_breakdown_mappings", id, breakdown=id, facts_table="incident", field=name),
        ]


def _record(table: str, id: str, **fields: str | None) -> XmlRecord:
    return XmlRecord(table, id, {name: value or "" for name, value in fields.items()}, is_shipped=True)


def _ids_in(record: XmlRecord) -> list[str]:
    return [id for value in record.fields.values() for id in SYS_ID.findall(value)]


@cache
def _pack() -> Definitions:
    return loads(pack_text("servicenow-incident"))
