"""Tells a message's envelope by its members, and takes its rows out."""

import json
from dataclasses import dataclass
from typing import Any

from scorestream.connectors.formats import toast
from scorestream.connectors.formats.envelopes import salesforce
from scorestream.connectors.formats.extended_json import plain
from scorestream.connectors.formats.nested import value_at
from scorestream.connectors.formats.values.logical import Layout

Row = dict[str, Any]

_FLATTENED = {"__deleted", "__op", "__lsn", "__source_ts_ms", "__source_lsn"}
_COCKROACH = {"after", "before", "key", "topic", "updated", "mvcc_timestamp"}


@dataclass(frozen=True)
class Change:
    envelope: str
    rows: list[Row]
    table: Any = None
    key_fields: Any = None  # as the envelope names them
    nest: str = ""  # the path to the row in the message's schema
    is_log: bool = True  # whether the envelope tells a change from a row of a snapshot
    is_partial: bool = False
    key: Any = None  # the message's
    schema: Any = None  # Kafka Connect's own
    layout: Layout | None = None
    sent: int | None = None


def change_in(body: Row, headers: dict[str, bytes | None], has_debezium_schema: bool) -> Change:
    """A deletion, and a message that is about no record, have no rows."""
    if change := _of_database(body):
        return change
    if isinstance(header := (event := salesforce.unwrapped(body)).get(salesforce.HEADER), dict):
        row = {name: value for name, value in event.items() if name != salesforce.HEADER}
        ids = header.get("recordIds") if header.get("changeType") in ("CREATE", "UPDATE", "UNDELETE") else None
        rows = [{"Id": id} | row for id in ids] if isinstance(ids, list) else []
        return Change("salesforce", rows, header.get("entityName"), ["Id"], is_partial=True)
    # By default Debezium adds no field when it flattens an event, and shows only in the headers or the schema.
    has_marks = _FLATTENED & body.keys() or toast.TEXT in body.values()
    if has_marks or has_debezium_schema or any(name.startswith("__debezium.") for name in headers):
        rows = [body] if body.get("__deleted", False) in ("false", False) else []
        return Change("debezium", rows, is_log="__op" in body)
    if headers.keys() >= {"action", "table_name"}:
        table = (headers["table_name"] or b"").decode(errors="replace") or None
        return Change("servicenow", _rows(body), table, is_log=False)
    is_table_api = "sys_id" in body and any(map(is_reference, body.values()))
    return Change("servicenow" if is_table_api else "plain", _rows(body), is_log=False)


def loads(text: bytes | str) -> Any:
    """Numbers stay as they are written. None for what is not JSON."""
    try:
        return json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        return None


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and value.keys() <= {"link", "value", "display_value"}


def _of_database(body: Row) -> Change | None:
    after, has_sides = body.get("after"), bool(body.keys() & {"after", "before"})
    if has_sides and "op_type" in body:
        return Change(
            "goldengate", _rows(after), body.get("table"), body.get("primary_keys"), "after.", is_partial=True
        )
    if has_sides and (body.keys() <= _COCKROACH or value_at(body, "source.ts_hlc")):
        table = body.get("topic") or value_at(body, "source.table_name")
        return Change("cockroach", _rows(after), table, nest="after.", is_log=False, key=body.get("key"))
    if has_sides and "op" in body:
        if isinstance(after, str):
            return Change("debezium", _rows(plain(loads(after))), value_at(body, "source.collection"), ["_id"])
        return Change("debezium", _rows(after), _table(body.get("source"), "table"), nest="after.")
    if "__crdb__" in body or body.keys() == {"resolved"}:
        row = {name: value for name, value in body.items() if name not in ("__crdb__", "event_op")}
        rows = [] if body.get("event_op") == "delete" or "__crdb__" not in body else _rows(row)
        return Change("cockroach", rows, is_log=False, key=value_at(body, "__crdb__.key"))
    if body.keys() >= {"data", "type", "isDdl"}:
        return Change("canal", _rows(body["data"]), _table(body, "database", "table"), body.get("pkNames"))
    if body.keys() >= {"database", "table", "type", "ts"}:
        keys = body.get("primary_key_columns")
        return Change("maxwell", _rows(body.get("data")), _table(body, "database", "table"), keys)
    if isinstance(about := body.get("metadata"), dict) and about.keys() >= {"record-type", "operation"}:
        rows = [] if about["operation"] == "delete" else _rows(body.get("data"))
        return Change("dms", rows, _table(about, "schema-name", "table-name"))
    return None


def _rows(given: Any) -> list[Row]:
    return [row for row in (given if isinstance(given, list) else [given]) if isinstance(row, dict) and row]


def _table(place: Any, *parts: str) -> str | None:
    return ".".join(str(place[part]) for part in parts if isinstance(place, dict) and place.get(part)) or None
