"""Opens messages far enough to learn from them: their envelope, table, key and rows."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from scorestream.connectors.formats.batches import Headers
from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.registry import FRAMES, Registry
from scorestream.connectors.formats.values.logical import Layout, layout_of
from scorestream.errors import ScorestreamError

_FLATTENED = {"__deleted", "__op", "__lsn", "__source_ts_ms", "__source_lsn"}


class Message(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Headers | None = None
    sent: int | None = None  # None for a file's record


@dataclass(frozen=True)
class Change:
    envelope: str
    rows: list[dict[str, Any]]
    table: Any = None
    key_fields: Any = None  # as the envelope names them
    nest: str = ""  # the path to the row in the message's schema
    is_log: bool = True
    key: Any = None  # the message's
    schema: Any = None  # Kafka Connect's own
    layout: Layout | None = None
    sent: int | None = None


class _Opened(NamedTuple):
    body: Any
    schema: Any = None
    layout: Layout | None = None


def parse(messages: Iterable[Message]) -> Iterator[Change]:
    """Those that hold a row. If there are none because of their schemas, the error says why."""
    opener, found = _Opener(), False
    for message in messages:
        body, schema, layout = opener.open(message.value)
        if isinstance(body, dict) and (change := _change(body, dict(message.headers or ()), layout)).rows:
            found = True
            yield replace(change, key=opener.open(message.key).body, schema=schema, layout=layout, sent=message.sent)
    if opener.unreadable and not found:
        raise ScorestreamError(f"no message can be read: {opener.unreadable}")


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and value.keys() <= {"link", "value", "display_value"}


def loads(text: bytes | str) -> Any:
    """Numbers stay as they are written. None for what is not JSON."""
    try:
        return json.loads(text, parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        return None


class _Opener:
    def __init__(self) -> None:
        self.unreadable: str | None = None
        self._registry = Registry()
        self._layouts: list[tuple[Any, Layout | None]] = []

    def open(self, text: bytes | None) -> _Opened:
        if not text:
            return _Opened(None)
        if text[:1] in FRAMES:
            try:
                _, layout, text = self._registry.read(text)
            except Unreadable as error:
                self.unreadable = self.unreadable or str(error)
                return _Opened(None)
            return _Opened(loads(text), None, layout)
        body = loads(text)
        if isinstance(body, dict) and body.keys() == {"schema", "payload"}:
            return _Opened(body["payload"], body["schema"], self._layout(body["schema"]))
        return _Opened(text.decode(errors="replace") if body is None else body)

    def _layout(self, schema: Any) -> Layout | None:
        """A topic has few schemas, and comparing one is much quicker than walking it."""
        for known, layout in self._layouts[-8:]:
            if known == schema:
                return layout
        try:
            self._layouts.append((schema, layout_of(schema)))
        except ValueError:
            self._layouts.append((schema, None))
        return self._layouts[-1][1]


def _change(body: dict[str, Any], headers: dict[str, bytes | None], layout: Layout | None) -> Change:
    if "op_type" in body and body.keys() & {"after", "before"}:
        return Change("goldengate", _rows(body.get("after")), body.get("table"), body.get("primary_keys"), "after.")
    if "op" in body and body.keys() & {"after", "before"}:
        return Change("debezium", _rows(body.get("after")), _table(body.get("source"), "table"), nest="after.")
    if body.keys() >= {"data", "type", "isDdl"}:
        return Change("canal", _rows(body["data"]), _table(body, "database", "table"), body.get("pkNames"))
    if body.keys() >= {"database", "table", "type", "ts"}:
        keys = body.get("primary_key_columns")
        return Change("maxwell", _rows(body.get("data")), _table(body, "database", "table"), keys)
    if _is_flattened(body, headers, layout):
        rows = [body] if body.get("__deleted", False) in ("false", False) else []
        return Change("debezium", rows, is_log="__op" in body)
    if headers.keys() >= {"action", "table_name"}:
        table = (headers["table_name"] or b"").decode(errors="replace") or None
        return Change("servicenow", _rows(body), table, is_log=False)
    is_table_api = "sys_id" in body and any(map(is_reference, body.values()))
    return Change("servicenow" if is_table_api else "plain", _rows(body), is_log=False)


def _is_flattened(body: dict[str, Any], headers: dict[str, bytes | None], layout: Layout | None) -> bool:
    """By default Debezium adds no field when it flattens an event, and shows only in the headers or the schema."""
    if _FLATTENED & body.keys() or any(name.startswith("__debezium.") for name in headers):
        return True
    names = (str(name) for names in (layout.type_names.values() if layout else ()) for name in names if name)
    return any(name.startswith("io.debezium.") for name in names)


def _rows(given: Any) -> list[dict[str, Any]]:
    return [row for row in (given if isinstance(given, list) else [given]) if isinstance(row, dict) and row]


def _table(place: Any, *parts: str) -> str | None:
    return ".".join(str(place[part]) for part in parts if isinstance(place, dict) and place.get(part)) or None
