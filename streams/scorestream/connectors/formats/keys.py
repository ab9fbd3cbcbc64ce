"""Converts between a record's key and a Kafka message's key."""

import re

import orjson
import polars as pl

from scorestream.connectors.formats.extended_json import plain
from scorestream.connectors.formats.field_names import upstream_names
from scorestream.connectors.formats.jsontext import dumps_exactly, loads_exactly
from scorestream.engine.versions import SEPARATOR
from scorestream.model.definitions.table import Table

_SYS_ID = re.compile(r"[0-9a-f]{32}$")
_STRUCT = re.compile(r"Struct\{(.*)\}")  # as Kafka Connect's StringConverter writes a key
_ARRAY = re.compile(r"\[(?:.*\]\s*|[^\]]*)", re.DOTALL)  # whole or cut short, unlike the text `[EU] Paris`
_NO_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f]|^(?:null|\{\s*\})$")  # a binary key, or JSON that names nothing
_BINARY_INTEGER = re.compile(rb"(?s)(?:[\x00-\x08]|\x00{5}).{3}")  # a larger one could be text, or have a schema's id
_LOOKS_WRAPPED = r'^(?:[\[{"\s\x{feff}]|Struct\{|(?:true|false)$)|' + _NO_TEXT.pattern
_LOOKS_PREFIXED = r":|.[0-9a-f]{32}$"


def message_keys(keys: pl.Series, table: Table) -> list[bytes | None]:
    """The text itself for a key of one field, unless `as_record` would take it for something else; else an object."""
    members = keys.str.splitn(SEPARATOR, len(table.key)).struct.rename_fields(table.key).struct.json_encode()
    if len(table.key) == 1:
        misread = f"{_LOOKS_WRAPPED}|{_LOOKS_PREFIXED}" if table.envelope == "servicenow" else _LOOKS_WRAPPED
        members = members.zip_with(keys.str.contains(misread), keys)
    return members.set(keys.is_null(), None).cast(pl.Binary).to_list()


def without_binary_integer(key: bytes | None, table: Table) -> bytes | None:
    """With digits in place of an integer of 4 or 8 bytes, as ksqlDB writes one."""
    is_binary = key and _BINARY_INTEGER.fullmatch(key) and [*map(table.fields.get, table.key)] == ["integer"]
    return str(int.from_bytes(key)).encode() if key and is_binary else key


def as_record(key: str | None, table: Table) -> str:
    """A message's key as a JSON object with the record's key fields, or with none if it names no record."""
    if key is None:
        return "{}"
    if key.startswith("{") and ":" in key:
        return key.replace('"pk.', '"') if table.envelope == "maxwell" else _as_document(key, table)
    if _ARRAY.fullmatch(key):
        return _in_order(key, table)
    if struct := _STRUCT.fullmatch(key):
        members = (member.partition("=") for member in re.split(r",(?=\w+=)", struct[1]))
        record = orjson.dumps({name: value for name, _, value in members if not value.startswith("Struct{")})
        return _as_document(record.decode(), table)
    if len(table.key) > 1 or _NO_TEXT.search(key):
        return "{}"
    if key in ("true", "false") and table.fields.get(table.key[0]) != "boolean":
        return "{}"
    if key.startswith('"'):
        try:
            key = str(orjson.loads(key))
        except orjson.JSONDecodeError:
            return "{}"
    if table.envelope == "servicenow":  # Stream Producer may put the instance's name, or any text, in front
        sys_id = _SYS_ID.search(key)
        key = sys_id[0] if sys_id else key.split(":", 1)[-1]
    return orjson.dumps({table.key[0]: key}).decode()


def _as_document(key: str, table: Table) -> str:
    """Debezium sends a MongoDB document's `_id` as `id`, and as Extended JSON in a string unless it is flattened."""
    if not any(name.partition(".")[0] == "_id" for name in upstream_names(table.renamed, table.key[0])):
        return key
    try:
        match loads_exactly(key):
            case {"id": id, **others} if "_id" not in others:
                id = loads_exactly(id) if isinstance(id, str) and id.startswith(("{", '"')) else id
                return dumps_exactly({"_id": plain(id), **others}).decode()
    except (ValueError, RecursionError):
        pass
    return key


def _in_order(array: str, table: Table) -> str:
    """An array has a value for each of the key's fields, as CockroachDB sends it."""
    try:
        members = dict(zip(table.key, loads_exactly(array), strict=True))
        for name, value in members.items():
            if not isinstance(value, str | orjson.Fragment) and table.fields.get(name) != "boolean":
                return "{}"
        return orjson.dumps(members).decode()
    except (ValueError, TypeError, RecursionError):
        return "{}"
