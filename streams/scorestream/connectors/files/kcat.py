"""The lines of `kcat -J`: messages with their keys, times, headers and partitions."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import orjson
import polars as pl

from scorestream.connectors.files.json_text import read_json
from scorestream.connectors.files.opening import FileError, OpenFile, peek
from scorestream.connectors.files.pages import Pages
from scorestream.connectors.formats.batches import TIME, Headers, Messages
from scorestream.connectors.formats.headers import (
    FILE_RECORD,
    LOADED,
)
from scorestream.engine.versions import INPUT, OFFSET
from scorestream.model.definitions.table import Table

_MEMBERS = {"topic", "partition", "offset", "payload"}
_LATEST_MS = 253_402_300_800_000  # the year 10000


class _Digits(str):
    """A JSON number with a fraction, as it was written."""


# kcat copies bytes that are not UTF-8, and most control characters, into its strings as they are.
_DECODER = json.JSONDecoder(parse_float=_Digits, strict=False)


def is_dump(lines: Sequence[bytes]) -> bool:
    """Judged by the first line that is not one of kcat's own remarks."""
    return _parsed(next((line for line in lines if not line.startswith(b"% ")), b"")) is not None


def topics_in(file: OpenFile) -> set[str]:
    """Empty if the file is no dump. It is left at its start."""
    found: set[str] = set()
    if file.format not in ("json", "lines") or b'"partition"' not in peek(file.stream, 1 << 20):
        return found
    for _, texts in read_json(file.stream, Pages(_MEMBERS), lines=file.format == "lines"):
        lines = texts.to_list()
        if lines and not found and not is_dump(lines):
            break
        found |= {message["topic"] for message in map(_parsed, lines) if message}
    file.stream.seek(0)
    return found


def topics_of(table: Table, name: str, dumped: Collection[str]) -> set[str]:
    """Those that the table names, or failing that those that end in its name, as in another environment's dump."""
    ends = {own.rpartition(".")[2].casefold() for own in (name, table.upstream_table or name, *table.topics)}
    alike = {topic for topic in dumped if topic.rpartition(".")[2].casefold() in ends}
    return {*table.topics}.intersection(dumped) or alike


def dumped_messages(
    numbers: pl.Series,
    lines: Sequence[bytes],
    topics: Collection[str],
    input_of: Callable[[str, int], int],
    loaded_at: int,
) -> Messages:
    """The messages of the topics. `input_of` numbers a partition. A message without a time gets `loaded_at`."""
    offsets: list[tuple[int, int, int]] = []
    values: list[bytes | None] = []
    keys: list[bytes | None] = []
    headers: list[Headers | None] = []
    for number, line in zip(numbers, lines, strict=True):
        if line.startswith(b"% "):
            continue
        message = _parsed(line)
        if message is None:
            raise FileError(f"line {number} is not a whole line of `kcat -J`, as the first line is")
        if message["topic"] not in topics:
            continue
        sent = message.get("ts") or 0
        offsets.append(
            (input_of(message["topic"], message["partition"]), number, sent * 1000 if sent > 0 else loaded_at)
        )
        values.append(_bytes(message["payload"]))
        keys.append(_bytes(message.get("key")))
        own = _headers(message.get("headers"))
        headers.append(own if sent > 0 else [(LOADED, FILE_RECORD), *(own or ())])
    schema = {INPUT: pl.Int32(), OFFSET: pl.Int64(), TIME: pl.Int64()}
    return Messages(pl.DataFrame(offsets, schema=schema, orient="row"), values, keys, headers)


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        message = _loaded(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict) or not message.keys() >= _MEMBERS:
        return None
    sent, headers = message.get("ts") or 0, message.get("headers") or {}
    placed = isinstance(message["topic"], str) and isinstance(message["partition"], int)
    paired = isinstance(headers, dict) or (isinstance(headers, list) and len(headers) % 2 == 0)
    return message if placed and paired and isinstance(sent, int) and sent < _LATEST_MS else None


def _loaded(line: bytes) -> Any:
    """orjson is several times quicker, but it refuses raw bytes, and rounds a payload's or key's bare numbers."""
    with suppress(orjson.JSONDecodeError):
        message = orjson.loads(line)
        if isinstance(message, dict) and {type(message.get("payload")), type(message.get("key"))} <= {str, NoneType}:
            return message
    return _DECODER.decode(line.decode(errors="surrogateescape"))


def _bytes(value: Any) -> bytes | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else _json(value)
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair
        return re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text).encode(errors="surrogateescape")


def _json(value: Any) -> str:
    """With a deserializer, kcat writes a key or payload as JSON instead of as a string."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_json(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return value if isinstance(value, _Digits) else json.dumps(value)


def _headers(given: dict[str, Any] | list[Any] | None) -> Headers | None:
    if not given:
        return None
    pairs = given.items() if isinstance(given, dict) else zip(given[::2], given[1::2], strict=True)
    return [(str(name).encode(errors="replace").decode(), _bytes(value)) for name, value in pairs]
