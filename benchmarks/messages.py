"""The workload's JSON messages, encoded in other ways. An `Encode` takes and gives frames of `key` and `value`."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import fastavro
import orjson
import polars as pl

from scorestream.local.demo import workload
from tests.support.registry import avro_message, record

AVRO_ID = 1
_PREFIX = "servicenow.public.incident"
_SLICE = 5000  # keeps frames of long messages small

Encode = Callable[[Iterable[pl.DataFrame]], Iterator[pl.DataFrame]]


@cache
def fields() -> list[str]:
    return list(orjson.loads(next(workload.incidents(1, 0))["value"][0]))


def avro_schema() -> dict[str, Any]:
    return record("incident", **{name: ["null", "string"] for name in fields()})


def avro(messages: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Framed for a Schema Registry that has `avro_schema` under `AVRO_ID`."""
    schema = fastavro.parse_schema(avro_schema())
    for frame in messages:
        values = [avro_message(AVRO_ID, schema, orjson.loads(value)) for value in frame["value"]]
        yield frame.select("key", value=pl.Series(values))


def with_schema(events: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Debezium's events as Kafka Connect's JSON converter writes them by default: each key and value has its schema.

    An update also gets its `before` row.
    """
    key = _struct(f"{_PREFIX}.Key", _fields("string", "sys_id", optional=False), optional=False)
    wrapped = [
        pl.concat_str(pl.lit(f'{{"schema":{orjson.dumps(schema).decode()},"payload":'), name, pl.lit("}")).alias(name)
        for name, schema in (("key", key), ("value", _envelope()))
    ]
    rows: dict[str, str] = {}
    for frame in events:
        for part in frame.iter_slices(_SLICE):
            values = []
            for name, value in part.select("key", "value").iter_rows():
                values.append(value.replace('"before":null', f'"before":{rows.get(name, "null")}', 1))
                rows[name] = value[value.index('{"sys_id"') : value.index(',"source"')]
            yield part.with_columns(value=pl.Series(values)).select(wrapped)


def _envelope() -> dict[str, Any]:
    columns = _fields("string", "sys_id", optional=False) + _fields("string", *fields()[1:])
    allowed = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
    snapshot = {"name": "io.debezium.data.Enum", "version": 1, "parameters": {"allowed": allowed}, "default": "false"}
    source = [
        *_fields("string", "version", "connector", "name", optional=False),
        *_fields("int64", "ts_ms", optional=False),
        *_fields("string", "snapshot", **snapshot),
        *_fields("string", "db", optional=False),
        *_fields("string", "sequence"),
        *_fields("int64", "ts_us", "ts_ns"),
        *_fields("string", "schema", "table", optional=False),
        *_fields("int64", "txId", "lsn", "xmin"),
    ]
    block = _fields("string", "id", optional=False)
    block += _fields("int64", "total_order", "data_collection_order", optional=False)
    members = [
        *(_struct(f"{_PREFIX}.Value", columns, field=name) for name in ("before", "after")),
        _struct("io.debezium.connector.postgresql.Source", source, optional=False, version=1, field="source"),
        _struct("event.block", block, version=1, field="transaction"),
        *_fields("string", "op", optional=False),
        *_fields("int64", "ts_ms", "ts_us", "ts_ns"),
    ]
    return _struct(f"{_PREFIX}.Envelope", members, optional=False, version=2)


def _struct(name: str, members: list[dict[str, Any]], optional: bool = True, **more: object) -> dict[str, Any]:
    return {"type": "struct", "fields": members, "optional": optional, "name": name, **more}


def _fields(kind: str, *names: str, optional: bool = True, **more: object) -> list[dict[str, Any]]:
    return [{"type": kind, "optional": optional, **more, "field": name} for name in names]
