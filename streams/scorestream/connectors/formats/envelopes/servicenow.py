"""ServiceNow's feeds: Stream Producer, and the rows of sys_audit."""

import polars as pl

from scorestream.connectors.formats.documents import Documents
from scorestream.connectors.formats.envelopes.base import (
    LETTERS,
    TEXT,
    WORDS,
    Envelope,
    Readable,
    Request,
    change_columns,
    own_row,
    texts,
)

_AUDIT = ("fieldname", "documentkey", "newvalue", "sys_created_on", "record_checkpoint", "tablename")
_STREAM_HEADERS = ("action", "collection_timestamp_ms", "table_name")


def _servicenow(documents: Documents, request: Request) -> pl.DataFrame:
    """Stream Producer's headers. The Table API and the Confluent connector send the same record with none."""
    headers = documents.headers
    named = [dict(headers[index] or ()) if headers else {} for index in documents.indexes]
    action, time, table = (
        pl.lit(pl.Series([(found.get(name) or b"").decode(errors="replace") or None for found in named], dtype=TEXT))
        for name in _STREAM_HEADERS
    )
    operation = action.str.to_lowercase().fill_null("update")
    columns = change_columns(request, operation, own_row(request), when=time, origin=[table])
    return documents.read(request.new).select(columns)


def _sys_audit(source: Readable, request: Request) -> pl.DataFrame:
    """Rows that each set one field, among whole records."""
    table = request.table
    audit = (pl.col("fieldname") != "").fill_null(False)
    given = {table.updated_at: "sys_created_on", table.sequence: "record_checkpoint", table.key[0]: "documentkey"}

    def member(name: str) -> pl.Expr:
        changed = pl.when(pl.col("fieldname") == name).then(pl.col("newvalue").fill_null(""))
        audited = pl.col(given[name]) if name in given else changed
        return pl.when(audit).then(audited if request.new[name] == TEXT else None).otherwise(name).alias(name)

    columns = change_columns(
        request,
        pl.when(pl.col("fieldname") == "DELETED").then(pl.lit("d")).otherwise(pl.lit("u")),
        pl.struct(member(name) for name in request.new),
        when=pl.when(audit).then("sys_created_on"),
        position=pl.when(audit).then("record_checkpoint"),
        origin=[pl.col("tablename")],
        partial=audit,
    )
    return source.read({**request.new, **texts(*_AUDIT)}).select(columns)


SERVICENOW = Envelope(_servicenow, WORDS, "ms", headers=_STREAM_HEADERS)
SYS_AUDIT = Envelope(_sys_audit, LETTERS, members=_AUDIT, in_rows=True)
