"""Rewrites the events of Debezium's MongoDB connector, whose documents are Extended JSON in strings, as any other's."""

from collections.abc import Collection
from typing import Any

import orjson

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.extended_json import plain
from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.jsontext import number_text
from scorestream.connectors.formats.nested import held, value_at
from scorestream.connectors.formats.values.fields import unknown

PATTERN = r'"mongodb"|updateDescription|\\"_id\\"'  # only literals, since every Debezium message is searched
_IN_PART = unknown("was changed in part, and the event has no whole document; set the connector's capture.mode")

PARTIAL_OPERATION = "partial u"


def translate(documents: Documents, names: Collection[str]) -> Documents:
    return documents.translated(PATTERN, lambda event: [_translated(event, names)])


def _translated(event: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    source = event.get("source")
    if "op" not in event or not isinstance(source, dict | None):
        return event
    event |= {side: _document(event[side]) for side in ("before", "after") if isinstance(event.get(side), str)}
    if source and "collection" in source:
        time, ordinal = number_text(source.get("ts_ms")), number_text(source.get("ord"))
        source["table"] = source["collection"]
        if time.isdecimal() and ordinal.isdecimal():
            source["lsn"] = orjson.Fragment(str(int(time) // 1000 * 2**31 + int(ordinal)))
    if event["op"] != "u" or event.get("after") is not None:
        return event
    if isinstance(description := event.get("updateDescription"), dict):
        changed = _document(description.get("updatedFields")) | dict.fromkeys(_paths(description, "removedFields"))
        cut = _paths(description, "truncatedArrays.field")
    elif patch := _document(event.get("patch")):  # from the oplog, before Debezium 2
        if not any(name.startswith("$") for name in patch):
            return event | {"after": patch}
        changed = _document(patch.get("$set")) | dict.fromkeys(_document(patch.get("$unset")))
        cut = list(names) if "diff" in patch else []
    else:
        return event
    return event | {"op": PARTIAL_OPERATION, "after": _changed_fields(changed, cut, names)}


def _document(text: Any) -> dict[str, Any]:
    document = plain(held(text or {}))
    if not isinstance(document, dict):
        raise Unreadable("its document is not valid Extended JSON")
    return document


def _paths(description: dict[str, Any], member: str) -> list[str]:
    paths = value_at(description, member)
    return [path for path in paths if isinstance(path, str)] if isinstance(paths, list) else []


def _changed_fields(changed: dict[str, Any], cut: list[str], names: Collection[str]) -> dict[str, Any]:
    """Each value replaces all that lies under its path. An array of which only a part is given becomes unknown."""
    row = {path: "" if value is None else value for path, value in changed.items()}
    for name in names:
        for path in changed:
            if name.startswith(f"{path}."):
                value = value_at(changed[path], name.removeprefix(f"{path}."))
                row[name] = "" if value is None else value
        if any(_overlaps(name, path) for path in cut) or any(_is_within(path, name) for path in changed):
            row[name] = _IN_PART
    return row


def _overlaps(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")


def _is_within(path: str, name: str) -> bool:
    """Whether the path is a part of the field, or leads to it through one element of an array."""
    unnumbered = ".".join(part for part in path.split(".") if not part.isdecimal())
    return path.startswith(f"{name}.") or (unnumbered != path and _overlaps(name, unnumbered))
