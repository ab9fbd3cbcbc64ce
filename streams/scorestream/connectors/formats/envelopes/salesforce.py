"""Salesforce's change events, from the Pub/Sub API or the Streaming API."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.envelopes.base import OPERATION, Request
from scorestream.connectors.formats.envelopes.declared import as_changes, by_paths, read_members
from scorestream.connectors.formats.envelopes.plain import with_bare_records
from scorestream.connectors.formats.faults import Unreadable, shown
from scorestream.connectors.formats.nested import value_at
from scorestream.connectors.formats.values.fields import unknown
from scorestream.engine.versions import Kind
from scorestream.model.definitions.table import DeclaredEnvelope

HEADER = "ChangeEventHeader"

_SPEC = DeclaredEnvelope(
    operation=f"{HEADER}.changeType", time=(f"{HEADER}.commitTimestamp",), table=(f"{HEADER}.entityName",)
)
_LISTS = ("changedFields", "nulledFields", "diffFields")
_KINDS = {"CREATE": Kind.CREATE, "UNDELETE": Kind.CREATE, "UPDATE": Kind.UPDATE, "DELETE": Kind.DELETE}
_WRAPPERS = ("payload", "data.payload", "detail.payload")  # of the Streaming API, and of EventBridge
_BITMAP = re.compile(r"(?:([0-9]{1,6})-)?0x([0-9A-Fa-f]+)")
_ANY = "*"  # in a list of fields: its bitmap could not be read, so it may name any that has no value

_IN_GAP = unknown("is not given, since Salesforce sent a gap event")
_AS_DIFF = unknown("came as a diff of its earlier text")
_MAYBE_NULLED = unknown("may have been emptied, but the event's bitmap does not fit the order of its members")


def unwrapped(message: dict[str, Any]) -> dict[str, Any]:
    """The event in a message, with names in place of bitmaps. Any other message is given back."""
    events = (message, *(value_at(message, path) for path in _WRAPPERS))
    event = next((one for one in events if isinstance(one, dict) and isinstance(one.get(HEADER), dict)), None)
    if event is None:
        return message
    header = event[HEADER]
    lists = {name: [*map(str, header[name])] for name in _LISTS if isinstance(header.get(name), list)}
    named = {name: [path for entry in entries for path in _named(entry, event)] for name, entries in lists.items()}
    if any(_BITMAP.fullmatch(entry) for entries in lists.values() for entry in entries):
        # Bits count the members of the schema, so they mean nothing once a tool has sorted those or dropped the nulls.
        valued = {name for name, value in event.items() if value is not None and not isinstance(value, dict)}
        fits = next(iter(event)) == HEADER and _ANY not in (changed := named.get("changedFields", []))
        if not fits or (changed and not valued <= {*changed, *named.get("diffFields", ())}):
            named = {"nulledFields": [_ANY] if lists.get("nulledFields") else [], "changedFields": []}
            named["diffFields"] = [name for name in valued if lists.get("diffFields") and _is_diff(event[name])]
    return event | {HEADER: {name: value for name, value in header.items() if name not in _LISTS} | named}


def _named(entry: str, event: dict[str, Any]) -> Iterator[str]:
    """`0x05` is the first and third members, and `4-0x05` is those of the fifth."""
    if not (bitmap := _BITMAP.fullmatch(entry)):
        yield entry
        return
    names, prefix, bits = list(event), "", int(bitmap[2], 16)
    if bitmap[1]:
        if int(bitmap[1]) >= len(names):
            yield _ANY
            return
        parent = names[int(bitmap[1])]
        names, prefix = list(event[parent]) if isinstance(event[parent], dict) else [], f"{parent}."
    if bits >> len(names):
        yield prefix + _ANY
    else:
        yield from (prefix + name for bit, name in enumerate(names) if bits >> bit & 1)


def _is_diff(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("--- ")


def _translate(documents: Documents, names: Collection[str]) -> Documents:
    return documents.translated(HEADER, lambda message: _one_a_record(unwrapped(message), names))


def _one_a_record(event: dict[str, Any], names: Collection[str]) -> list[dict[str, Any]]:
    """Partial updates, in which a field that keeps its value is left out."""
    if not isinstance(header := event.get(HEADER), dict):
        return [event]
    ids, operation = header.get("recordIds"), str(header.get("changeType"))
    if operation == "GAP_OVERFLOW":
        raise Unreadable("it stands for more changes than Salesforce would send; collect an export of the object")
    if not isinstance(ids, list) or not ids:
        raise Unreadable("it has no recordIds")
    if wildcard := next((id for id in ids if isinstance(id, str) and id.endswith("*")), None):
        raise Unreadable(f"it names its records by the wildcard {shown(wildcard)}; collect an export of the object")
    # The Streaming API leaves out what did not change. The Pub/Sub API sends it as null, and lists what was emptied.
    listed = any(name in header for name in _LISTS)
    row = _without_nulls(event) if listed else dict(event)
    nulled = [*header.get("nulledFields", ()), *(path for path in header.get("changedFields", ()) if _ANY not in path)]
    for path in nulled:
        if path.endswith(_ANY):
            doubtful = (name for name in names if name.startswith(path[:-1]) and value_at(row, name) is None)
            row |= dict.fromkeys(doubtful, _MAYBE_NULLED)
        elif value_at(row, path) is None:
            row[path] = ""
    row |= {path: _AS_DIFF for path in header.get("diffFields", ()) if path in names}
    row |= {name: _AS_DIFF for name in names if isinstance(row.get(name), dict) and row[name].keys() == {"diff"}}
    if operation.startswith("GAP_"):
        row |= dict.fromkeys(names, _IN_GAP)
    row[HEADER] = {name: header.get(name) for name in ("changeType", "commitTimestamp", "entityName")}
    return [row | {"Id": id} for id in ids]


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    kept = ((name, value) for name, value in members.items() if value is not None)
    return {name: _without_nulls(value) if isinstance(value, dict) else value for name, value in kept}


def _salesforce(documents: Documents, request: Request) -> pl.DataFrame:
    frame = read_members(documents, request, _SPEC)
    bare = frame.filter(pl.col(OPERATION).is_null() & ~pl.lit(documents.matches(HEADER)))
    return with_bare_records(as_changes(frame, request, event=True, partial=True), bare, documents, request)


SALESFORCE = by_paths(
    _SPEC,
    _salesforce,
    _KINDS | {f"GAP_{word}": kind for word, kind in _KINDS.items()},
    "ms",
    more=(HEADER,),
    partial=True,
    omits_nulls=True,
    translate=_translate,
)
