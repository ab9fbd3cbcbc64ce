"""Debezium's change events."""

import polars as pl

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.envelopes import mongodb
from scorestream.connectors.formats.envelopes.base import LETTERS, TEXT, Envelope, Request, change_frame, texts
from scorestream.connectors.formats.envelopes.plain import debezium_position, debezium_time, with_bare_records


def _debezium(documents: Documents, request: Request) -> pl.DataFrame:
    numbers = dict.fromkeys(("lsn", "pos", "row"), pl.Int64())
    names = ("db", "schema", "table") if request.table.upstream_table else ()
    source = pl.Struct({**numbers, **texts("ts_ms", "file", "scn", "change_lsn", *names)})
    rows = {"before": pl.Struct(request.old), "after": pl.Struct(request.new)}
    frame = documents.read({"op": TEXT, "ts_ms": pl.Int64(), "source": source, **rows})
    member, partial = pl.col("source").struct.field, pl.col("op") == mongodb.PARTIAL_OPERATION
    changes = change_frame(
        frame,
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
    nested = pl.any_horizontal(pl.col("source", "before", "after").is_not_null()) | (pl.col("op") == "t")
    return with_bare_records(changes, frame.filter(pl.col("op").is_null() | ~nested), documents, request)


DEBEZIUM = Envelope(
    _debezium,
    LETTERS,
    "ms",
    ("after", "before"),
    ("op", "source", "ts_ms", "after", "before"),
    translate=mongodb.translate,
)
