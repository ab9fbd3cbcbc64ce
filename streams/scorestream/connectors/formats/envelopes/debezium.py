"""Debezium's change events."""

from functools import lru_cache

import polars as pl

from scorestream.connectors.formats import cloudevents
from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.envelopes import mongodb
from scorestream.connectors.formats.envelopes.base import LETTERS, TEXT, Envelope, Request, change_columns, texts
from scorestream.connectors.formats.envelopes.plain import debezium_position, debezium_time, with_bare_records
from scorestream.connectors.formats.jsontext import Schema
from scorestream.engine.columns import selected

_NESTED = pl.any_horizontal(pl.col("source", "before", "after").is_not_null()) | (pl.col("op") == "t")
_BARE = (pl.col("op").is_null() | ~_NESTED).alias("bare")


def _debezium(documents: Documents, request: Request) -> pl.DataFrame:
    schema, columns = _reading(request)
    frame = documents.read(schema)
    changes = selected(frame, [*columns, _BARE])
    bare = changes.drop_in_place("bare")
    return with_bare_records(changes, changes.filter(bare), documents, request) if bare.any() else changes


@lru_cache(maxsize=256)
def _reading(request: Request) -> tuple[Schema, list[pl.Expr]]:
    """The members to parse, and the columns to make of them."""
    numbers = dict.fromkeys(("lsn", "pos", "row"), pl.Int64())
    names = ("db", "schema", "table") if request.table.upstream_table else ()
    source = pl.Struct({**numbers, **texts("ts_ms", "file", "scn", "change_lsn", *names)})
    rows = {"before": pl.Struct(request.old), "after": pl.Struct(request.new)}
    member, partial = pl.col("source").struct.field, pl.col("op") == mongodb.PARTIAL_OPERATION
    return {"op": TEXT, "ts_ms": pl.Int64(), "source": source, **rows}, change_columns(
        request,
        pl.when(partial).then(pl.lit("u")).otherwise("op"),
        pl.col("after"),
        pl.col("before"),
        when=debezium_time(member("ts_ms"), pl.col("ts_ms")),
        position=debezium_position(member),
        origin=[member(name) for name in names],
        partial=partial.fill_null(False),
        event=pl.lit(True),
    )


DEBEZIUM = Envelope(
    _debezium,
    LETTERS,
    "ms",
    ("after", "before"),
    ("op", "source", "ts_ms", "after", "before"),
    sought=(cloudevents.OPERATION, mongodb.PATTERN),
    translate=mongodb.translate,
)
