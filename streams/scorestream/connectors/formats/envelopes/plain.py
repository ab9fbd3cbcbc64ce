"""Bare records, which any topic may hold, and Debezium's flattened events among them."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import polars as pl

from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.envelopes.base import (
    LETTERS,
    POSITIONS,
    Envelope,
    Readable,
    Request,
    binlog_position,
    change_columns,
    own_row,
    texts,
)
from scorestream.engine.columns import selected

_NOT_A_RECORD = (
    r'^\{\s*"ts_ms"\s*:\s*[0-9]+\s*\}\s*$'  # a heartbeat
    r'|^\{\s*"status"\s*:\s*"(?:BEGIN|END)".*"event_count"'  # a transaction's bounds
    r'|"source"\s*:\s*\{.*"databaseName"\s*:'  # a change of schema
)

_FLAT_MEMBER = '"__'
_FLAT_POSITIONS = {name: (f"__{name}", f"__source_{name}") for name in POSITIONS}
_FLATTENED = ("__op", "__deleted", "__source_ts_ms", "__ts_ms", *chain(*_FLAT_POSITIONS.values()))


def debezium_position(member: Callable[[str], pl.Expr]) -> pl.Expr:
    lsn, pos, row, scn = (member(name).cast(pl.Int64, strict=False) for name in ("lsn", "pos", "row", "scn"))
    change = member("change_lsn").str.replace_all(":", "", literal=True).str.tail(15)
    return pl.coalesce(
        lsn, binlog_position(member("file"), pos, row), scn, change.str.to_integer(base=16, strict=False)
    )


def _plain(source: Readable, request: Request) -> pl.DataFrame:
    """A bare record, with the fields that Debezium adds when it flattens an event."""
    origin = texts(request.table.upstream_table_field) if request.table.upstream_table else {}
    if source.mentions(_FLAT_MEMBER):
        return selected(source.read({**texts(*_FLATTENED), **origin, **request.new}), _flattened_columns(request))
    return selected(source.read({**origin, **request.new}), _bare_columns(request))


@lru_cache(maxsize=256)
def _bare_columns(request: Request) -> list[pl.Expr]:
    return change_columns(request, pl.lit("u"), own_row(request), origin=[pl.col(request.table.upstream_table_field)])


@lru_cache(maxsize=256)
def _flattened_columns(request: Request) -> list[pl.Expr]:
    deleted = pl.col("__deleted").str.to_lowercase().is_in(["true", "1"])
    unclear = ~pl.col("__deleted").str.to_lowercase().is_in(["false", "0", ""])
    operation = pl.when(deleted).then(pl.lit("d")).when(unclear).then("__deleted: " + pl.col("__deleted"))
    position = debezium_position(lambda name: pl.coalesce(_FLAT_POSITIONS[name]))
    return change_columns(
        request,
        operation.when(pl.col("__op") != "").then(pl.col("__op")).otherwise(pl.lit("u")),
        own_row(request),
        when=debezium_time(pl.col("__source_ts_ms"), pl.col("__ts_ms")),
        position=position,
        event=((pl.col("__op") != "") | position.is_not_null()).fill_null(False),
        origin=[pl.col(request.table.upstream_table_field)],
    )


def debezium_time(database: pl.Expr, connector: pl.Expr) -> pl.Expr:
    # MySQL's times are whole seconds, so a finer time would put a snapshot row after the update that followed it.
    second = (connector.cast(pl.Int64, strict=False) // 1000 * 1000).cast(pl.String)
    return pl.when(database != "0").then(database).otherwise(second)


def with_bare_records(
    changes: pl.DataFrame, bare: pl.DataFrame, documents: Documents, request: Request
) -> pl.DataFrame:
    """Reads as plain the messages that have no envelope: flattened events, and rows that came from a file."""
    if bare.is_empty():
        return changes
    indexes = bare[INDEX].implode()
    others = documents.filter(documents.indexes.is_in(indexes))
    records = others.filter(~others.texts.str.contains(_NOT_A_RECORD).fill_null(False))
    return pl.concat([changes.filter(~changes[INDEX].is_in(indexes)), _plain(records, request)], how="diagonal")


PLAIN = Envelope(_plain, LETTERS, "ms", members=_FLATTENED, sought=(_FLAT_MEMBER,))
