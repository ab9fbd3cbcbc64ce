"""Samples a file or a topic as flat text cells, and warns of what the sample shows about the feed's settings."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import polars as pl
from confluent_kafka import OFFSET_BEGINNING

from scorestream.connectors.files.opening import name_of
from scorestream.connectors.files.reader import read_file
from scorestream.connectors.files.tabular import is_name
from scorestream.connectors.formats.batches import RAGGED, Headers, Messages, Rows
from scorestream.connectors.kafka.admin import Admin, KafkaAway
from scorestream.connectors.kafka.reading import read_to_end
from scorestream.errors import ScorestreamError
from scorestream.logs import printable
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import used_columns
from scorestream.model.definitions.table import FieldType, Table
from scorestream.settings import Settings

_ROWS = 200_000
_MESSAGES = 10_000
_LATEST = 1_000
_DEEPEST = 4

# By the last part of a logical type's name in a Kafka Connect schema, or else by the plain type.
_SCHEMA_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("Timestamp", "MicroTimestamp", "NanoTimestamp", "ZonedTimestamp"), "datetime"),
    **dict.fromkeys(("Time", "MicroTime", "NanoTime", "MicroDuration"), "duration"),
    **dict.fromkeys(("Decimal", "VariableScaleDecimal", "float", "double"), "decimal"),
    "Date": "date",
}

Message = tuple[bytes | None, bytes | None, Headers | None]  # value, key and headers

_MOST_NAMED = 5


@dataclass(frozen=True)
class Sample:
    origin: str  # for people to read
    name: str
    topic: str | None
    cells: pl.DataFrame
    envelope: str = "plain"
    key: tuple[str, ...] = ()
    types: dict[str, FieldType] = field(default_factory=dict)
    tables: tuple[str, ...] = ()  # those that the messages come from, the commonest first
    defaulted: tuple[str, ...] = ()  # see `defaulted_fields`


@dataclass(frozen=True)
class _Change:
    envelope: str
    rows: list[Any]
    table: Any = None
    key: Any = None


def sample_file(path: str | Path, encoding: str) -> Sample:
    name = "record" if str(path) == "-" else Path(path).name.partition(".")[0]
    frames: list[pl.DataFrame] = []
    for batch in read_file(path, Table(key=("",), encoding=encoding), {}, input_id=0, loaded_at=0):
        if not isinstance(batch, Rows):
            return _of_messages(name_of(path), name, None, _each(batch))
        frames.append(batch.cells.remove(pl.col(RAGGED).is_not_null()).drop(RAGGED) if batch.ragged else batch.cells)
        if sum(map(len, frames)) >= _ROWS:
            break
    if not frames:
        raise ScorestreamError(f"{name_of(path)} has no records to learn from")
    return Sample(name_of(path), name, None, pl.concat(frames, how="diagonal"))


def sample_topic(settings: Settings, topic: str) -> Sample:
    """Reads the first messages, and neither joins a group nor commits an offset."""
    with Admin(settings) as admin:
        partitions = admin.describe([topic])[topic].partitions
    messages = _read(settings, topic, {number: OFFSET_BEGINNING for _, number in partitions})
    return _of_messages(f"topic {topic}", topic.rpartition(".")[2], topic, messages)


def latest_messages(settings: Settings, topic: str) -> list[Message]:
    """About the last thousand, which show how the topic is written now."""
    with Admin(settings) as admin:
        partitions = admin.describe([topic])[topic].partitions
        starts, ends = admin.start_offsets(partitions), admin.end_offsets(partitions)
    share = _LATEST // len(partitions) + 1
    return _read(settings, topic, {one[1]: max(starts[one], ends[one] - share) for one in partitions})


def defaulted_fields(messages: Iterable[Message]) -> tuple[str, ...]:
    """The fields whose nulls Kafka Connect's JSON converter may have replaced with their defaults.

    A schema is the same whether the converter does so or not. It treats all fields alike, so one null in such a field
    clears them all.
    """
    found: dict[str, None] = {}
    for value, _, _ in messages:
        body, schema = _parsed(value)
        members = _row_members(schema)
        names = [str(one.get("field")) for one in members if one.get("optional") and one.get("default") is not None]
        if any(row.get(name, "") is None for row in _change(body, [], {}).rows for name in names):
            return ()
        found |= dict.fromkeys(names)
    return tuple(found)


def _read(settings: Settings, topic: str, offsets: dict[int, int]) -> list[Message]:
    messages: list[Message] = []
    try:
        with closing(read_to_end(settings, "intake", topic, offsets)) as found:
            for message in islice(found, _MESSAGES):
                messages.append((message.value(), message.key(), cast(Headers | None, message.headers())))
    except KafkaAway:
        if not messages:  # otherwise the partitions that answered are sample enough
            raise
    return messages


def _each(batch: Messages) -> list[Message]:
    nothing = [None] * _MESSAGES
    return list(zip(batch.values[:_MESSAGES], batch.keys or nothing, batch.headers or nothing, strict=False))


def _of_messages(origin: str, name: str, topic: str | None, messages: list[Message]) -> Sample:
    changes: list[_Change] = []
    schemas: dict[Any, Any] = {}
    for value, key, headers in messages:
        body, schema = _parsed(value)
        if body and (change := _change(body, list(_parsed(key)[0]), dict(headers or ()))).rows:
            changes.append(change)
            schemas[str(change.table)] = schema
    if not changes:
        raise ScorestreamError(f"{origin} has no records in JSON to learn from")
    envelope = Counter(change.envelope for change in changes).most_common(1)[0][0]
    changes = [change for change in changes if change.envelope == envelope]
    counts = Counter(change.table for change in changes for _ in change.rows if isinstance(change.table, str))
    tables = tuple(table for table, _ in counts.most_common())
    changes = [change for change in changes if not tables or change.table == tables[0]]
    rows = [dict(_flat(row, "")) for change in changes for row in change.rows]
    if not any(rows):
        raise ScorestreamError(f"the records of {origin} have no fields to learn from")
    cells = pl.DataFrame(rows, schema=dict.fromkeys(chain.from_iterable(rows), pl.String))
    keys = (tuple(map(str, change.key)) for change in changes if isinstance(change.key, list) and change.key)
    return Sample(
        origin,
        tables[0].rpartition(".")[2] if tables else name,
        topic,
        cells,
        envelope,
        next((key for key in keys if set(key) <= set(cells.columns)), ()),
        dict(_schema_types(schemas[str(changes[0].table)])),
        tables,
        tuple(name for name in defaulted_fields(messages) if name in cells.columns),
    )


def _parsed(text: bytes | None) -> tuple[dict[str, Any], Any]:
    """A JSON object, and the Kafka Connect schema that came with it. Numbers stay text."""
    try:
        body = json.loads(text or b"", parse_float=str, parse_int=str)
    except (ValueError, RecursionError):
        return {}, None
    schema = None
    if isinstance(body, dict) and body.keys() == {"schema", "payload"}:
        body, schema = body["payload"], body["schema"]
    return body if isinstance(body, dict) else {}, schema


def _change(body: dict[str, Any], key: list[str], headers: dict[str, bytes | None]) -> _Change:
    def rows(given: Any) -> list[Any]:
        return [row for row in (given if isinstance(given, list) else [given]) if isinstance(row, dict) and row]

    def table(place: Any, *parts: str) -> str:
        return ".".join(str(place[part]) for part in parts if isinstance(place, dict) and place.get(part))

    if "op_type" in body and body.keys() & {"after", "before"}:
        return _Change("goldengate", rows(body.get("after")), body.get("table"), body.get("primary_keys"))
    if "op" in body and body.keys() & {"after", "before"}:
        return _Change("debezium", rows(body.get("after")), table(body.get("source"), "table") or None, key)
    if body.keys() >= {"data", "type", "isDdl"}:
        return _Change("canal", rows(body["data"]), table(body, "database", "table") or None, body.get("pkNames"))
    if body.keys() >= {"database", "table", "type", "ts"}:
        keys = body.get("primary_key_columns")
        return _Change("maxwell", rows(body.get("data")), table(body, "database", "table") or None, keys)
    if "__deleted" in body:
        return _Change("debezium", [body] if body["__deleted"] in ("false", False) else [], None, key)
    if headers.keys() >= {"action", "table_name"}:
        return _Change("servicenow", [body], (headers["table_name"] or b"").decode(errors="replace") or None)
    is_table_api = "sys_id" in body and any(map(_is_reference, body.values()))
    return _Change("servicenow" if is_table_api else "plain", [body], None, key)


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and value.keys() <= {"link", "value", "display_value"}


def _flat(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    for name, value in row.items():
        if _is_reference(value):
            value = value.get("value", value.get("display_value"))
        if not is_name(name) or ("." in name and (prefix or isinstance(value, dict))):
            continue  # no dotted path leads here
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.") if prefix.count(".") < _DEEPEST else ()
        else:
            text = value if value is None or isinstance(value, str) else json.dumps(value)
            yield _whole(prefix + name), _whole(text or "") or None


def _whole(text: str) -> str:
    """JSON may hold half of a surrogate pair, which a frame cannot."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _schema_types(schema: Any) -> Iterator[tuple[str, FieldType]]:
    for member in _row_members(schema):
        if kind := _SCHEMA_TYPES.get(str(member.get("name") or member.get("type")).rpartition(".")[2]):
            yield str(member.get("field")), kind


def _row_members(schema: Any) -> list[dict[str, Any]]:
    """A Kafka Connect schema's fields, or in an envelope those of the new row."""
    fields = schema.get("fields") if isinstance(schema, dict) else None
    members = [member for member in fields if isinstance(member, dict)] if isinstance(fields, list) else []
    rows = (member for member in members if member.get("field") == "after" and "fields" in member)
    return next(map(_row_members, rows), members)


def defaults_warning(origin: str, fields: Sequence[str]) -> str:
    named = ", ".join(map(repr, fields[:_MOST_NAMED]))
    if len(fields) > _MOST_NAMED:
        named += f" and {len(fields) - _MOST_NAMED} more"
    return printable(
        f"{origin}: Kafka Connect sends the column's default in place of a null in {named}, unless the connector has "
        "value.converter.replace.null.with.default=false. The messages that were read do not show whether it has"
    )


def topic_warnings(settings: Settings, definitions: Definitions, readable: Collection[str]) -> Iterator[str]:
    """About the fields that the definitions use, from the latest messages of the `readable` topics."""
    used: dict[str, set[str]] = {}
    for name, table in definitions.tables.items():
        columns = used_columns(definitions, name)
        for topic in table.topics:
            if topic in readable:
                names = used.setdefault(topic, set())
                names.update(columns, (upstream for upstream, field in table.renamed.items() if field in columns))
    for topic, names in used.items():
        if fields := [name for name in defaulted_fields(latest_messages(settings, topic)) if name in names]:
            yield defaults_warning(f"topic {topic}", fields)
