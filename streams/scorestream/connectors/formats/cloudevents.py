"""Rewrites a CloudEvent from Debezium's converter as the change event that it stands for."""

from base64 import b64decode
from typing import Any

import orjson

from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.jsontext import dumps_exactly, loads_exactly, number_text
from scorestream.connectors.formats.registry import AS_JSON, Registry

OPERATION = "iodebeziumop"

_SOURCE = ("connector", "db", "schema", "table", "collection", "file", "scn", "change_lsn")
_NUMBERS = ("ts_ms", "lsn", "pos", "row", "ord")  # attributes are all strings


def as_debezium(event: dict[str, Any], registry: Registry) -> bytes:
    """A message that has the schema of the event's `data`, if that has one."""
    data, frame, wrapper = event.get("data") or event.get("data_base64") or {}, b"", None
    if isinstance(data, str):
        try:
            frame, _, text = registry.read(b64decode(data, validate=True))
            data, frame = loads_exactly(text.decode()), AS_JSON + frame
        except ValueError:
            raise Unreadable("its data is neither a JSON object nor Avro in base64") from None
    if isinstance(data, dict) and data.keys() == {"schema", "payload"}:
        wrapper, data = {"schema": data["schema"]}, data["payload"] or {}
    if not isinstance(data, dict):
        raise Unreadable("its data is not a JSON object")
    given = ((name, event.get("iodebezium" + name.replace("_", ""))) for name in (*_SOURCE, *_NUMBERS))
    source = {name: _number(value) if name in _NUMBERS else value for name, value in given if value is not None}
    change = {"source": {"ts_ms": event.get("time"), **source}, **data, "op": event[OPERATION]}
    return frame + dumps_exactly(wrapper | {"payload": change} if wrapper else change)


def _number(value: Any) -> orjson.Fragment | None:
    text = number_text(value)
    return orjson.Fragment(str(int(text))) if text.isdecimal() else None
