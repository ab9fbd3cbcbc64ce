"""What every envelope is given, and the columns that it gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from scorestream.connectors.formats.documents import INDEX, Documents
from scorestream.connectors.formats.faults import Faults
from scorestream.connectors.formats.jsontext import Schema
from scorestream.engine.versions import POSITION, SEQUENCE, Kind
from scorestream.model.definitions.table import Table, TimeUnit

OPERATION = "::operation"  # the feed's word for it
WHEN = "::when"  # the change's time, as the feed wrote it
ORIGIN = "::origin"  # the upstream table, after its database and schema where the feed names them
PARTIAL = "::partial"  # whether a field that is left out keeps its value
EVENT = "::event"  # whether it comes from a database's log or snapshot
GIVEN_KEY = "::given key"  # the record's key beside its row, spelled as a message's key is; few envelopes have it
NEW = "::new"
OLD = "::old"

SNAPSHOT_OPERATIONS = ("r", "bootstrap-insert", "load")
SKIP = 254  # beside `Kind`: a message that is about no record

TEXT = pl.String()
NOTHING = pl.lit(None, pl.String)

LETTERS = {"c": Kind.CREATE, "r": Kind.UPDATE, "u": Kind.UPDATE, "d": Kind.DELETE, "t": Kind.TRUNCATE, "m": SKIP}
WORDS = {"insert": Kind.CREATE, "update": Kind.UPDATE, "delete": Kind.DELETE}

POSITIONS = ("lsn", "file", "pos", "row", "scn", "change_lsn")  # the members of Debezium's `source` that give one
_IN_SOURCE = {
    *POSITIONS,
    *("source", "version", "connector", "name", "snapshot", "db", "sequence", "schema", "table", "thread", "query"),
}


class Readable(Protocol):
    """Messages, or a file's rows."""

    @property
    def faults(self) -> Faults: ...

    def read(self, schema: Schema) -> pl.DataFrame: ...

    def mentions(self, text: str) -> bool: ...


@dataclass(frozen=True, eq=False)
class Request:
    """The members that are wanted of each new row and each old one.

    Batch after batch makes the same request, so an envelope can cache the expressions that it builds for one.
    """

    table: Table
    new: Schema
    old: Schema


@dataclass(frozen=True)
class Envelope:
    """`open` gives the columns above and INDEX, SEQUENCE and POSITION, in rows that no request changes."""

    open: Callable[..., pl.DataFrame]
    kinds: Mapping[str, int]
    unit: TimeUnit | None = None
    nests: tuple[str, ...] = ()  # the paths that may hold the row; none where the message is the row
    members: tuple[str, ...] = ()  # the paths of its own members, with the most telling one first
    headers: tuple[str, ...] = ()  # those that it reads
    olds: tuple[str, ...] = ()  # the other paths that may hold the old row
    partial: bool = False  # its updates leave out the fields that they do not change
    omits_nulls: bool = False  # so a field that stops coming may only be empty
    in_rows: bool = False  # a tabular file's columns can hold it
    sought: tuple[str, ...] = ()  # the patterns for which every message is searched
    # Rewrites messages into a form that `open` reads. It gets the upstream names of the fields that may be unknown.
    translate: Callable[[Documents, Collection[str]], Documents] | None = None

    def namesake(self, name: str) -> str | None:
        """A pattern for the part of a message, outside its row, that has a member of that name. None if none has."""
        if "source" in self.members and name in _IN_SOURCE:
            return r'"source"\s*:\s*\{[^{}]*"ts_ms"[^{}]*\}'
        return rf'"{name}"\s*:\s*"[^"]+"' if self.nests and name in self.members else None


def change_columns(
    request: Request,
    operation: pl.Expr,
    new: pl.Expr,
    old: pl.Expr | None = None,
    *,
    when: pl.Expr = NOTHING,
    position: pl.Expr = NOTHING,
    origin: Sequence[pl.Expr] = (),
    partial: pl.Expr | None = None,
    event: pl.Expr | None = None,
) -> list[pl.Expr]:
    """What `Envelope.open` selects."""
    table = request.table
    named = pl.concat_str(origin, separator=".", ignore_nulls=True) if origin and table.upstream_table else NOTHING
    columns = {
        OPERATION: operation,
        WHEN: when,
        SEQUENCE: (NOTHING if table.sequence else position).cast(pl.Int64, strict=False),
        POSITION: (NOTHING if event is None else position).cast(pl.Int64, strict=False),
        EVENT: pl.lit(False) if event is None else event,
        ORIGIN: named,
        PARTIAL: pl.lit(table.partial_updates) if partial is None or table.partial_updates else partial,
        NEW: new,
        OLD: pl.lit(None, pl.Struct(request.old)) if old is None else old,
    }
    return [pl.col(INDEX), *(column.alias(name) for name, column in columns.items())]


def texts(*names: str) -> dict[str, pl.DataType]:
    return dict.fromkeys(names, TEXT)


def own_row(request: Request) -> pl.Expr:
    return pl.struct(pl.col(name) for name in request.new)


def binlog_position(file: pl.Expr, position: pl.Expr, row: pl.Expr) -> pl.Expr:
    """MySQL's file number, byte and row, in 20, 32 and 11 bits."""
    number = file.str.tail(7).str.strip_chars_start(".").cast(pl.Int64, strict=False) % 2**20
    return (number * 2**32 + position.clip(0, 2**32 - 1)) * 2**11 + row.fill_null(0).clip(0, 2**11 - 1)


@dataclass(frozen=True)
class RowSource:
    """A file's rows, offered to an envelope as messages are."""

    cells: pl.DataFrame
    faults: Faults

    def read(self, schema: Schema) -> pl.DataFrame:
        def column(name: str, dtype: pl.DataType) -> pl.Series:
            if name not in self.cells or dtype != pl.String:
                return pl.Series(name, dtype=dtype).clear(self.cells.height)
            return self.cells[name]

        return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()]).with_row_index(INDEX)

    def mentions(self, text: str) -> bool:
        return any(text in f'"{name}"' for name in self.cells.columns)
