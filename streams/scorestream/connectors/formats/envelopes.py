"""What each kind of feed says of a change: its operation, time, log position, table, and old and new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import polars as pl

from scorestream.connectors.formats.batches import Headers
from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.jsontext import Schema
from scorestream.engine.versions import POSITION, SEQUENCE, Kind
from scorestream.model.definitions.table import Table, TimeUnit

OPERATION = "::operation"  # the feed's word for it
WHEN = "::when"  # the change's time, as the feed wrote it
ORIGIN = "::origin"  # the upstream table, after its database and schema where the feed names them
PARTIAL = "::partial"  # whether a field that is left out keeps its value
EVENT = "::event"  # whether it comes from a database's log or snapshot
BARE = "::bare"  # whether the message is the row itself, as a file's row is
NEW = "::new"
OLD = "::old"

SNAPSHOT_OPERATIONS = ("r", "bootstrap-insert")
SKIP = 254  # beside `Kind`: a message that is about no record

_TEXT = pl.String()
_NOTHING = pl.lit(None, pl.String)

_NOT_A_RECORD = (
    r'^\{\s*"ts_ms"\s*:\s*[0-9]+\s*\}\s*$'  # a heartbeat
    r'|^\{\s*"status"\s*:\s*"(?:BEGIN|END)".*"event_count"'  # a transaction's bounds
    r'|"source"\s*:\s*\{.*"databaseName"\s*:'  # a change of schema
)

_PLAIN = {"c": Kind.CREATE, "r": Kind.UPDATE, "u": Kind.UPDATE, "d": Kind.DELETE, "t": Kind.TRUNCATE, "m": SKIP}
_WORDS = {"insert": Kind.CREATE, "update": Kind.UPDATE, "delete": Kind.DELETE}
_MAXWELL = {
    **_WORDS,
    "bootstrap-insert": Kind.UPDATE,
    **dict.fromkeys(("bootstrap-start", "bootstrap-complete", "heartbeat", "ddl"), SKIP),
    **{f"{thing}-{verb}": SKIP for thing in ("database", "table") for verb in ("create", "alter", "drop")},
}
_CANAL = {
    **{word.upper(): kind for word, kind in _WORDS.items()},
    "TRUNCATE": Kind.TRUNCATE,
    **dict.fromkeys(("QUERY", "GTID", "MHEARTBEAT", "TIDB_WATERMARK"), SKIP),
}
_GOLDENGATE = {"I": Kind.CREATE, "U": Kind.UPDATE, "D": Kind.DELETE, "T": Kind.TRUNCATE}

_POSITIONS = ("lsn", "file", "pos", "row", "scn", "change_lsn")  # the members of Debezium's `source` that give one
_FLAT_POSITIONS = {name: (f"__{name}", f"__source_{name}") for name in _POSITIONS}
_FLATTENED = ("__op", "__deleted", "__source_ts_ms", "__ts_ms", *chain(*_FLAT_POSITIONS.values()))
_IN_SOURCE = {
    *_POSITIONS,
    *("source", "version", "connector", "name", "snapshot", "db", "sequence", "schema", "table", "thread", "query"),
}
_AUDIT = ("fieldname", "documentkey", "newvalue", "sys_created_on", "record_checkpoint", "tablename")
_STREAM_HEADERS = ("action", "collection_timestamp_ms", "table_name")


class Readable(Protocol):
    """Messages, or a file's rows."""

    def read(self, schema: Schema) -> pl.DataFrame: ...

    def mentions(self, text: str) -> bool: ...


@dataclass(frozen=True)
class Request:
    """The members that are wanted of each new row and each old one."""

    table: Table
    new: Schema
    old: Schema
    headers: Sequence[Headers | None] | None = None


@dataclass(frozen=True)
class Envelope:
    """`open` gives the columns above and INDEX, SEQUENCE and POSITION, in rows that no request changes."""

    open: Callable[..., pl.DataFrame]
    kinds: Mapping[str, int]
    unit: TimeUnit | None = None
    nests: tuple[str, ...] = ()  # the members that may hold the row; none where the message is the row
    members: tuple[str, ...] = ()  # its own, the operation first
    headers: tuple[str, ...] = ()  # those that it reads

    def namesake(self, name: str) -> str | None:
        """A pattern for the part of a message, outside its row, that has a member of that name. None if none has."""
        if "source" in self.members and name in _IN_SOURCE:
            return r'"source"\s*:\s*\{[^{}]*"ts_ms"[^{}]*\}'
        return rf'"{name}"\s*:\s*"[^"]+"' if self.nests and name in self.members else None


def _changes(
    frame: pl.DataFrame,
    request: Request,
    operation: pl.Expr,
    new: pl.Expr,
    old: pl.Expr | None = None,
    *,
    when: pl.Expr = _NOTHING,
    position: pl.Expr = _NOTHING,
    origin: Sequence[pl.Expr] = (),
    partial: pl.Expr | None = None,
    event: pl.Expr | None = None,
    bare: bool = False,
) -> pl.DataFrame:
    table = request.table
    named = pl.concat_str(origin, separator=".", ignore_nulls=True) if origin and table.upstream_table else _NOTHING
    columns = {
        OPERATION: operation,
        WHEN: when,
        SEQUENCE: (_NOTHING if table.sequence else position).cast(pl.Int64, strict=False),
        POSITION: (_NOTHING if event is None else position).cast(pl.Int64, strict=False),
        EVENT: pl.lit(False) if event is None else event,
        BARE: pl.lit(bare),
        ORIGIN: named,
        PARTIAL: pl.lit(table.partial_updates) if partial is None or table.partial_updates else partial,
        NEW: new,
        OLD: pl.lit(None, pl.Struct(request.old)) if old is None else old,
    }
    return frame.select(INDEX, **columns)


def _texts(*names: str) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, _TEXT)


def _row(request: Request) -> pl.Expr:
    return pl.struct(pl.col(name) for name in request.new)


def _binlog_position(file: pl.Expr, position: pl.Expr, row: pl.Expr) -> pl.Expr:
    """MySQL's file number, byte and row, in 20, 32 and 11 bits."""
    number = file.str.tail(7).str.strip_chars_start(".").cast(pl.Int64, strict=False) % 2**20
    return (number * 2**32 + position.clip(0, 2**32 - 1)) * 2**11 + row.fill_null(0).clip(0, 2**11 - 1)


def _debezium_position(member: Callable[[str], pl.Expr]) -> pl.Expr:
    lsn, pos, row, scn = (member(name).cast(pl.Int64, strict=False) for name in ("lsn", "pos", "row", "scn"))
    change = member("change_lsn").str.replace_all(":", "", literal=True).str.tail(15)
    return pl.coalesce(
        lsn, _binlog_position(member("file"), pos, row), scn, change.str.to_integer(base=16, strict=False)
    )


def _plain(source: Readable, request: Request) -> pl.DataFrame:
    """A bare record, with the fields that Debezium adds when it flattens an event."""
    named_by = request.table.upstream_table_field
    origin = _texts(named_by) if request.table.upstream_table else {}
    if not source.mentions('"__'):
        frame = source.read({**origin, **request.new})
        return _changes(frame, request, pl.lit("u"), _row(request), origin=[pl.col(named_by)], bare=True)
    deleted = pl.col("__deleted").str.to_lowercase().is_in(["true", "1"])
    unclear = ~pl.col("__deleted").str.to_lowercase().is_in(["false", "0", ""])
    operation = pl.when(deleted).then(pl.lit("d")).when(unclear).then("__deleted: " + pl.col("__deleted"))
    position = _debezium_position(lambda name: pl.coalesce(_FLAT_POSITIONS[name]))
    return _changes(
        source.read({**_texts(*_FLATTENED), **origin, **request.new}),
        request,
        operation.when(pl.col("__op") != "").then(pl.col("__op")).otherwise(pl.lit("u")),
        _row(request),
        when=_debezium_time(pl.col("__source_ts_ms"), pl.col("__ts_ms")),
        position=position,
        event=((pl.col("__op") != "") | position.is_not_null()).fill_null(False),
        origin=[pl.col(named_by)],
        bare=True,
    )


def _debezium_time(database: pl.Expr, connector: pl.Expr) -> pl.Expr:
    # MySQL's times are whole seconds, so a finer time would put a snapshot row after the update that followed it.
    second = (connector.cast(pl.Int64, strict=False) // 1000 * 1000).cast(pl.String)
    return pl.when(database != "0").then(database).otherwise(second)


def _debezium(documents: Documents, request: Request) -> pl.DataFrame:
    numbers = dict.fromkeys(("lsn", "pos", "row"), pl.Int64())
    names = ("db", "schema", "table") if request.table.upstream_table else ()
    source = pl.Struct({**numbers, **_texts("ts_ms", "file", "scn", "change_lsn", *names)})
    rows = {"before": pl.Struct(request.old), "after": pl.Struct(request.new)}
    frame = documents.read({"op": _TEXT, "ts_ms": pl.Int64(), "source": source, **rows})
    member = pl.col("source").struct.field
    changes = _changes(
        frame,
        request,
        pl.col("op"),
        pl.col("after"),
        pl.col("before"),
        when=_debezium_time(member("ts_ms"), pl.col("ts_ms")),
        position=_debezium_position(member),
        origin=[member(name) for name in names],
        event=pl.lit(True),
    )
    nested = pl.any_horizontal(pl.col("source", "before", "after").is_not_null()) | (pl.col("op") == "t")
    return _with_bare_records(changes, frame.filter(pl.col("op").is_null() | ~nested), documents, request)


def _with_bare_records(
    changes: pl.DataFrame, bare: pl.DataFrame, documents: Documents, request: Request
) -> pl.DataFrame:
    """Reads as plain the messages that have no envelope: flattened events, and rows that came from a file."""
    if bare.is_empty():
        return changes
    indexes = bare[INDEX].implode()
    others = documents.filter(documents.indexes.is_in(indexes))
    records = others.filter(~others.texts.str.contains(_NOT_A_RECORD).fill_null(False))
    return changes.filter(~changes[INDEX].is_in(indexes)).vstack(_plain(records, request))


def _maxwell(documents: Documents, request: Request) -> pl.DataFrame:
    rows = {"data": pl.Struct(request.new), "old": pl.Struct(request.old)}
    binlog = pl.col("position").str.split_exact(":", 1).struct
    frame = documents.read({**_texts("type", "ts", "position", "database", "table"), **rows})
    changes = _changes(
        frame,
        request,
        pl.col("type"),
        pl.col("data"),
        pl.col("old"),
        when=pl.col("ts"),
        position=_binlog_position(binlog[0], binlog[1].cast(pl.Int64, strict=False), pl.lit(0)),
        origin=[pl.col("database"), pl.col("table")],
        event=pl.lit(True),
    )
    bare = pl.col("data").is_null() & pl.any_horizontal(pl.col("type", "ts", "database").is_null())
    return _with_bare_records(changes, frame.filter(bare), documents, request)


def _canal(documents: Documents, request: Request) -> pl.DataFrame:
    rows = {"data": pl.List(pl.Struct(request.new)), "old": pl.List(pl.Struct(request.old))}
    frame = documents.read({**_texts("type", "isDdl", "es", "database", "table"), **rows})
    frame = frame.with_columns(row=pl.int_ranges(pl.col("data").list.len()))
    frame = frame.explode("data", "row", empty_as_null=True, keep_nulls=True)
    ddl = (pl.col("isDdl") == "true") & (pl.col("type") != "TRUNCATE")
    changes = _changes(
        frame,
        request,
        pl.when(ddl).then(pl.lit("QUERY")).otherwise(pl.col("type")),
        pl.col("data"),
        pl.col("old").list.get(pl.col("row").fill_null(0), null_on_oob=True),
        when=pl.col("es"),
        origin=[pl.col("database"), pl.col("table")],
    )
    bare = pl.all_horizontal(pl.col("data", "isDdl", "es").is_null())
    return _with_bare_records(changes, frame.filter(bare), documents, request)


def _goldengate(documents: Documents, request: Request) -> pl.DataFrame:
    rows = {"before": pl.Struct(request.old), "after": pl.Struct(request.new)}
    frame = documents.read({**_texts("op_type", "op_ts", "pos", "table"), **rows})
    changes = _changes(
        frame,
        request,
        pl.col("op_type"),
        pl.col("after"),
        pl.col("before"),
        when=pl.col("op_ts"),
        position=pl.col("pos"),
        origin=[pl.col("table")],
        partial=pl.lit(True),
        event=pl.lit(True),
    )
    bare = pl.all_horizontal(pl.col("before", "after", "op_ts").is_null())
    return _with_bare_records(changes, frame.filter(bare), documents, request)


def _servicenow(documents: Documents, request: Request) -> pl.DataFrame:
    """Stream Producer's headers. The Table API and the Confluent connector send the same record with none."""
    headers = request.headers
    named = [dict(headers[index] or ()) if headers else {} for index in documents.indexes]
    action, time, table = (
        pl.lit(pl.Series([(found.get(name) or b"").decode(errors="replace") or None for found in named], dtype=_TEXT))
        for name in _STREAM_HEADERS
    )
    operation = action.str.to_lowercase().fill_null("update")
    return _changes(documents.read(request.new), request, operation, _row(request), when=time, origin=[table])


def _sys_audit(source: Readable, request: Request) -> pl.DataFrame:
    """Rows that each set one field, among whole records."""
    table = request.table
    audit = (pl.col("fieldname") != "").fill_null(False)
    given = {table.updated_at: "sys_created_on", table.sequence: "record_checkpoint", table.key[0]: "documentkey"}

    def member(name: str) -> pl.Expr:
        changed = pl.when(pl.col("fieldname") == name).then(pl.col("newvalue").fill_null(""))
        audited = pl.col(given[name]) if name in given else changed
        return pl.when(audit).then(audited if request.new[name] == _TEXT else None).otherwise(name).alias(name)

    return _changes(
        source.read({**request.new, **_texts(*_AUDIT)}),
        request,
        pl.when(pl.col("fieldname") == "DELETED").then(pl.lit("d")).otherwise(pl.lit("u")),
        pl.struct(member(name) for name in request.new),
        when=pl.when(audit).then("sys_created_on"),
        position=pl.when(audit).then("record_checkpoint"),
        origin=[pl.col("tablename")],
        partial=audit,
    )


_ROWS = ("after", "before")
_DATA = ("type", "data", "old", "database", "table")

ENVELOPES = {
    "plain": Envelope(_plain, _PLAIN, "ms", members=_FLATTENED),
    "debezium": Envelope(_debezium, _PLAIN, "ms", _ROWS, ("op", "source", "ts_ms", *_ROWS)),
    "maxwell": Envelope(_maxwell, _PLAIN | _MAXWELL, "s", ("data",), (*_DATA, "ts", "position")),
    "canal": Envelope(_canal, _PLAIN | _CANAL, "ms", ("data",), (*_DATA, "es", "isDdl")),
    "goldengate": Envelope(
        _goldengate, _PLAIN | _GOLDENGATE, None, _ROWS, ("op_type", "op_ts", "pos", "table", *_ROWS)
    ),
    "servicenow": Envelope(_servicenow, _WORDS, "ms", headers=_STREAM_HEADERS),
    "sys_audit": Envelope(_sys_audit, _PLAIN, members=_AUDIT),
}


@dataclass(frozen=True)
class RowSource:
    """A file's rows, offered to an envelope as messages are."""

    cells: pl.DataFrame
    partial: bool

    def read(self, schema: Schema) -> pl.DataFrame:
        def column(name: str, dtype: pl.DataType) -> pl.Series:
            if name not in self.cells or dtype != pl.String:
                return pl.Series(name, dtype=dtype).clear(self.cells.height)
            # An empty cell is an empty value; only a missing column is left out of a partial update.
            return self.cells[name].fill_null("") if self.partial else self.cells[name]

        return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()]).with_row_index(INDEX)

    def mentions(self, text: str) -> bool:
        return any(text in f'"{name}"' for name in self.cells.columns)
