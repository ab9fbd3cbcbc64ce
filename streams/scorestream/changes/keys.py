"""A record's key as text, and as a message's key."""

import re

import orjson
import polars as pl

from scorestream.definitions.table import Table
from scorestream.engine.versions import SEPARATOR

_SYS_ID = re.compile(r"[0-9a-f]{32}$")
_STRUCT = re.compile(r"Struct\{(.*)\}")  # as Kafka Connect's StringConverter writes a key
_LOOKS_WRAPPED = r'^(?:[{"\s\x00\x01\x{feff}]|Struct\{)'
_LOOKS_PREFIXED = r":|.[0-9a-f]{32}$"


def message_keys(keys: pl.Series, table: Table) -> list[bytes | None]:
    """The text itself for a key of one field, unless `as_record` would take it for something else; else an object."""
    members = keys.str.splitn(SEPARATOR, len(table.key)).struct.rename_fields(table.key).struct.json_encode()
    if len(table.key) == 1:
        misread = f"{_LOOKS_WRAPPED}|{_LOOKS_PREFIXED}" if table.envelope == "servicenow" else _LOOKS_WRAPPED
        members = members.zip_with(keys.str.contains(misread), keys)
    return members.set(keys.is_null(), None).cast(pl.Binary).to_list()


def as_record(key: str | None, table: Table) -> str:
    """A message's key as a JSON object with the record's key fields, or with none if it names no record."""
    if key is None:
        return "{}"
    if key.startswith("{") and ":" in key:
        return key.replace('"pk.', '"') if table.envelope == "maxwell" else key
    if struct := _STRUCT.fullmatch(key):
        members = (member.partition("=") for member in re.split(r",(?=\w+=)", struct[1]))
        return orjson.dumps({name: value for name, _, value in members}).decode()
    if len(table.key) > 1:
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
