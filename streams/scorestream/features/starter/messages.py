"""Opens messages far enough to learn from them, through Connect's wrapper or a Schema Registry."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from scorestream.connectors.formats import cloudevents
from scorestream.connectors.formats.batches import Headers
from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.registry import FRAMES, Registry
from scorestream.connectors.formats.values.logical import Layout, layout_of
from scorestream.errors import ScorestreamError
from scorestream.features.starter.envelopes import Change, change_in, loads


class Message(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Headers | None = None
    sent: int | None = None  # None for a file's record


class _Opened(NamedTuple):
    body: Any
    schema: Any = None
    layout: Layout | None = None


def parse(messages: Iterable[Message]) -> Iterator[Change]:
    """Those that hold a row. If there are none because of their schemas, the error says why."""
    opener, found = _Opener(), False
    for message in messages:
        body, schema, layout = opener.open(message.value)
        if not isinstance(body, dict):
            continue
        change = change_in(body, dict(message.headers or ()), opener.is_debeziums(layout))
        if change.rows:
            found, key = True, change.key or opener.open(message.key).body
            yield replace(change, key=key, schema=schema, layout=layout, sent=message.sent)
    if opener.unreadable and not found:
        raise ScorestreamError(f"no message can be read: {opener.unreadable}")


class _Opener:
    def __init__(self) -> None:
        self.unreadable: str | None = None
        self._registry = Registry()
        self._layouts: list[tuple[Any, Layout | None]] = []
        self._is_debeziums: dict[int, bool] = {}  # by the layout's identity

    def open(self, text: bytes | None) -> _Opened:
        try:
            opened = self._unwrapped(text) if text else _Opened(None)
            if isinstance(opened.body, dict) and cloudevents.OPERATION in opened.body:
                return self._unwrapped(cloudevents.as_debezium(opened.body, self._registry))
        except Unreadable as error:
            self.unreadable = self.unreadable or str(error)
            return _Opened(None)
        return opened

    def is_debeziums(self, layout: Layout | None) -> bool:
        if layout and id(layout) not in self._is_debeziums:
            names = (str(name) for names in layout.type_names.values() for name in names)
            is_row = any(str(name).endswith(".Value") for name in layout.type_names.get("", ()))
            self._is_debeziums[id(layout)] = is_row or any(name.startswith("io.debezium.") for name in names)
        return self._is_debeziums.get(id(layout), False)

    def _unwrapped(self, text: bytes) -> _Opened:
        if text[:1] in FRAMES:
            _, layout, text = self._registry.read(text)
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
