"""Builds batches for a decoder, and reads its versions back."""

from datetime import UTC, datetime

import orjson
import polars as pl

from scorestream.clock import to_instant
from scorestream.connectors.formats.batches import TIME, Messages, Rows
from scorestream.connectors.formats.decoder import Decoder
from scorestream.engine.versions import INPUT, KEY, KIND, OFFSET, Kind
from scorestream.model.definitions.table import Table


def instant(text):
    return to_instant(datetime.fromisoformat(text).replace(tzinfo=UTC))


SENT = instant("2025-01-01")
MS = 1709287200000  # 2024-03-01 10:00


def offsets(count):
    columns = {INPUT: [1] * count, OFFSET: range(count), TIME: [SENT] * count}
    return pl.DataFrame(columns, schema={INPUT: pl.Int32, OFFSET: pl.Int64, TIME: pl.Int64})


def encoded(value):
    return value if value is None or isinstance(value, bytes) else orjson.dumps(value)


def messages(*values, keys=None, headers=None):
    return Messages(offsets(len(values)), [encoded(v) for v in values], keys and [encoded(k) for k in keys], headers)


def rows(*records):
    return Rows(offsets(len(records)), pl.DataFrame(records, schema=dict.fromkeys(records[0], pl.String)))


def decoder(fields=None, registry=None, **settings):
    table = Table(**{"key": "id", "fields": fields or {}, **settings})
    return Decoder(table, table.fields, registry)


def accepted(decoder, batch):
    decoded = decoder.decode(batch)
    assert decoded.rejected == []
    return decoded.versions


def events(versions, *columns):
    """Such as ("CREATE", "1", ...)."""
    return [(Kind(kind).name, *rest) for kind, *rest in versions.select(KIND, KEY, *columns).rows()]


def causes(decoded):
    return [(rejected.offset, rejected.cause) for rejected in decoded.rejected]


def debezium(op, after=None, before=None, **source):
    return {"before": before, "after": after, "source": {"ts_ms": MS, **source}, "op": op, "ts_ms": MS + 5500}


def with_schema(payload, **columns):
    row = [{"field": name, **column} for name, column in columns.items()]
    sides = [{"type": "struct", "field": side, "fields": row} for side in ("before", "after")]
    return {"schema": {"type": "struct", "fields": sides if "op" in payload else row}, "payload": payload}
