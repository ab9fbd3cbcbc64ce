"""Turns Avro messages into JSON. It needs the extra `avro`."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import timedelta
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any

import orjson
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from scorestream.connectors.formats.faults import Unreadable
from scorestream.connectors.formats.values.spelling import infinite_counts
from scorestream.model.definitions.table import TimeUnit

_TIME_UNITS: dict[str, TimeUnit] = {"date": "days", "timestamp-millis": "ms", "timestamp-micros": "us"}
_TIME_TYPE = re.compile(r'("logicalType"\s*:\s*")((?:date|(?:local-)?timestamp-m(?:illi|icro)s)")')


def avro_reader(declared: Any, referred: Iterable[str]) -> Callable[[bytes], bytes]:
    """Raises `ValueError` for a malformed schema. Confluent's deserializer would expand it again for each message."""
    # Only a record keeps the named types with it once parsed, and one around a value adds no bytes.
    whole = orjson.dumps({"type": "record", "name": "_", "fields": [{"name": "value", "type": declared}]})
    texts = [*referred, whole.decode()]
    schema, with_any_time = _parsed(texts), _parsed(_with_any_time(texts))

    def to_json(body: bytes) -> bytes:
        try:
            try:
                read: Any = schemaless_reader(BytesIO(body), schema)
            except (OverflowError, ValueError):
                read = schemaless_reader(BytesIO(body), with_any_time)
            # A copy, because orjson's own result keeps kilobytes of spare room, which a batch would multiply.
            return bytes(memoryview(orjson.dumps(read["value"], default=_as_json)))
        except Exception as error:
            raise Unreadable(f"it does not follow its Avro schema ({type(error).__name__})") from error

    return to_json


def _parsed(texts: list[str]) -> Any:
    """The last of the Avro schemas, which may refer to the others."""
    named: dict[str, Any] = {}
    try:
        return [parse_schema(orjson.loads(text), named) for text in texts][-1]
    except Exception as error:  # fastavro has no one kind of error
        raise ValueError(f"it is not an Avro schema ({type(error).__name__}: {error})") from error


def _with_any_time(texts: list[str]) -> list[str]:
    """With logical types of our own, which also take the times that Python cannot hold, such as `infinity`."""
    for key, read in list(LOGICAL_READERS.items()):
        base, _, name = key.partition("-")
        if unit := _TIME_UNITS.get(name.removeprefix("local-")):
            LOGICAL_READERS[f"{base}-scorestream-{name}"] = partial(_any_time, read, unit)
    return [_TIME_TYPE.sub(r"\1scorestream-\2", text) for text in texts]


def _any_time(read: Callable[..., object], unit: TimeUnit, count: int, *schemas: object) -> object:
    try:
        return read(count, *schemas)
    except (OverflowError, ValueError):
        return {True: "infinity", False: "-infinity", None: f"{count} {unit}"}[infinite_counts(unit).get(count)]


def _as_json(value: object) -> object:
    if isinstance(value, Decimal):
        return orjson.Fragment(f"{value:f}")
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    raise TypeError
