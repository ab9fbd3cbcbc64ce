"""The envelopes of Maxwell, Canal, GoldenGate, AWS DMS and CockroachDB."""

import polars as pl

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.envelopes.base import (
    LETTERS,
    NEW,
    OLD,
    OPERATION,
    SKIP,
    WHEN,
    WORDS,
    Envelope,
    Request,
    binlog_position,
    change_columns,
    texts,
)
from scorestream.connectors.formats.envelopes.declared import WITHOUT_ENVELOPE, as_changes, by_paths, read_members
from scorestream.connectors.formats.envelopes.plain import with_bare_records
from scorestream.engine.versions import POSITION, Kind
from scorestream.model.definitions.table import DeclaredEnvelope

_MAXWELL = DeclaredEnvelope(
    row="data", old_row="old", operation="type", time=("ts",), position=("position",), table=("database", "table")
)
_GOLDENGATE = DeclaredEnvelope(
    row="after", old_row="before", operation="op_type", time=("op_ts",), position=("pos",), table=("table",)
)
_DMS = DeclaredEnvelope(
    row="data",
    old_row="before-image",
    operation="metadata.operation",
    time=("metadata.commit-timestamp", "metadata.timestamp"),
    table=("metadata.schema-name", "metadata.table-name"),
)
_DMS_RECORD_TYPE = "metadata.record-type"
_COCKROACH = DeclaredEnvelope(
    row="after",
    old_row="before",
    key=("key",),
    time=("updated", "mvcc_timestamp", "source.ts_hlc", "source.mvcc_timestamp"),
    table=("topic", "source.table_name"),
)
_COCKROACH_BARE = DeclaredEnvelope(
    key=("__crdb__.key",),
    operation="event_op",
    time=("__crdb__.updated", "__crdb__.mvcc_timestamp"),
    table=("__crdb__.topic",),
)
_RESOLVED = r'^\{\s*(?:"__crdb__"\s*:\s*\{\s*)?"resolved"\s*:\s*"[0-9.]+"[\s}]*$'
_ONLY_METADATA = r'^\{\s*"__crdb__"\s*:\s*\{[^{}]*\}\s*\}\s*$'

_MAXWELL_KINDS = {
    **WORDS,
    "bootstrap-insert": Kind.UPDATE,
    **dict.fromkeys(("bootstrap-start", "bootstrap-complete", "heartbeat", "ddl"), SKIP),
    **{f"{thing}-{verb}": SKIP for thing in ("database", "table") for verb in ("create", "alter", "drop")},
}
_CANAL_KINDS = {
    **{word.upper(): kind for word, kind in WORDS.items()},
    "TRUNCATE": Kind.TRUNCATE,
    **dict.fromkeys(("QUERY", "GTID", "MHEARTBEAT", "TIDB_WATERMARK"), SKIP),
}
_GOLDENGATE_KINDS = {"I": Kind.CREATE, "U": Kind.UPDATE, "D": Kind.DELETE, "T": Kind.TRUNCATE}


def _maxwell(documents: Documents, request: Request) -> pl.DataFrame:
    frame = read_members(documents, request, _MAXWELL, "database")
    binlog = pl.col(POSITION).str.split_exact(":", 1).struct
    position = binlog_position(binlog[0], binlog[1].cast(pl.Int64, strict=False), pl.lit(0))
    changes = as_changes(frame.with_columns(position.alias(POSITION)), request, event=True)
    bare = pl.col(NEW).is_null() & pl.any_horizontal(pl.col(OPERATION, WHEN, "database").is_null())
    return with_bare_records(changes, frame.filter(bare), documents, request)


def _canal(documents: Documents, request: Request) -> pl.DataFrame:
    rows = {"data": pl.List(pl.Struct(request.new)), "old": pl.List(pl.Struct(request.old))}
    frame = documents.read({**texts("type", "isDdl", "es", "database", "table"), **rows})
    frame = frame.with_columns(row=pl.int_ranges(pl.col("data").list.len()))
    frame = frame.explode("data", "row", empty_as_null=True, keep_nulls=True)
    ddl = (pl.col("isDdl") == "true") & (pl.col("type") != "TRUNCATE")
    columns = change_columns(
        request,
        pl.when(ddl).then(pl.lit("QUERY")).otherwise(pl.col("type")),
        pl.col("data"),
        pl.col("old").list.get(pl.col("row").fill_null(0), null_on_oob=True),
        when=pl.col("es"),
        origin=[pl.col("database"), pl.col("table")],
    )
    bare = pl.all_horizontal(pl.col("data", "isDdl", "es").is_null())
    return with_bare_records(frame.select(columns), frame.filter(bare), documents, request)


def _goldengate(documents: Documents, request: Request) -> pl.DataFrame:
    frame = read_members(documents, request, _GOLDENGATE)
    bare = frame.filter(pl.all_horizontal(pl.col(NEW, OLD, WHEN).is_null()))
    return with_bare_records(as_changes(frame, request, event=True, partial=True), bare, documents, request)


def _dms(documents: Documents, request: Request) -> pl.DataFrame:
    """It gives no position, since `stream-position` is text of a form that varies with the database."""
    frame = read_members(documents, request, _DMS, _DMS_RECORD_TYPE)
    control = pl.when(pl.col(OPERATION) == "truncate-table").then(pl.lit("t")).otherwise(pl.lit("m"))
    operation = pl.when(pl.col(_DMS_RECORD_TYPE) == "control").then(control).otherwise(OPERATION)
    frame = frame.with_columns(operation.alias(OPERATION))
    return with_bare_records(as_changes(frame, request, event=True), frame.filter(WITHOUT_ENVELOPE), documents, request)


def _cockroach(documents: Documents, request: Request) -> pl.DataFrame:
    documents = documents.filter(~documents.matches(_RESOLVED))
    is_bare = documents.matches(r'"__crdb__"\s*:')
    wrapped = documents.filter(~is_bare)
    frame = read_members(wrapped, request, _COCKROACH)
    emptied = pl.lit(wrapped.matches(r'"after"\s*:\s*null'))
    by_row = pl.when(pl.col(NEW).is_not_null()).then(pl.lit("u")).when(emptied).then(pl.lit("d"))
    frame = frame.with_columns(by_row.alias(OPERATION))
    changes = with_bare_records(_by_clock(frame, request), frame.filter(WITHOUT_ENVELOPE), wrapped, request)
    if not is_bare.any():
        return changes
    bare = documents.filter(is_bare)
    deleted = (pl.col(OPERATION) == "delete") | pl.lit(bare.matches(_ONLY_METADATA))
    operation = pl.when(deleted).then(pl.lit("d")).otherwise(pl.lit("u"))
    frame = read_members(bare, request, _COCKROACH_BARE).with_columns(operation.alias(OPERATION))
    return changes.vstack(_by_clock(frame, request).select(changes.columns))


def _by_clock(frame: pl.DataFrame, request: Request) -> pl.DataFrame:
    """CockroachDB's times are nanoseconds, then a point and a count of the changes within that nanosecond."""
    parts = pl.col(WHEN).str.split_exact(".", 1).struct
    position = parts[0].cast(pl.Int64, strict=False) + parts[1].cast(pl.Int64, strict=False).fill_null(0)
    return as_changes(frame.with_columns(parts[0].alias(WHEN), position.alias(POSITION)), request, event=True)


MAXWELL = by_paths(_MAXWELL, _maxwell, _MAXWELL_KINDS, "s")
CANAL = Envelope(
    _canal, LETTERS | _CANAL_KINDS, "ms", ("data",), ("type", "data", "old", "database", "table", "es", "isDdl")
)
GOLDENGATE = by_paths(_GOLDENGATE, _goldengate, _GOLDENGATE_KINDS, nests=("after", "before"), partial=True)
DMS = by_paths(_DMS, _dms, {**WORDS, "load": Kind.UPDATE}, more=(_DMS_RECORD_TYPE,), omits_nulls=True)
COCKROACH = by_paths(_COCKROACH, _cockroach, {}, "ns", more=_COCKROACH_BARE.paths)
