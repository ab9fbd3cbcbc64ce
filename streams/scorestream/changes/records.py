"""Opened envelopes to typed, keyed and timed changes."""

from collections.abc import Mapping

import polars as pl

from scorestream.changes import faults as causes
from scorestream.changes import fields, logical
from scorestream.changes.cells import old
from scorestream.changes.documents import INDEX
from scorestream.changes.envelopes import OPERATION, PARTIAL, SKIP, WHEN, Envelope
from scorestream.changes.faults import Faults, shown
from scorestream.changes.logical import Logical
from scorestream.changes.spelling import Spelling, spelling_of
from scorestream.definitions.table import Table
from scorestream.engine.versions import (
    ABSENT,
    AT,
    KIND,
    LAST_IN_SEQUENCE,
    SEPARATOR,
    SEQUENCE,
    Kind,
    key_text,
    plain_text,
)
from scorestream.expressions.tree import Type

OLD_KEY = "::old_key"  # null unless an update changed the key

# How Debezium marks a large PostgreSQL value that did not change: as text, in an array or map, and as base64.
UNAVAILABLE = ("__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")
_UNAVAILABLE = rf'^(?:[\[{{]")?(?:{"|".join(UNAVAILABLE)})(?:$|["\x1f])'

_UNKNOWN = 255
IS_VERSION = pl.col(KIND) <= Kind.UPDATE


def classify(
    cells: pl.DataFrame, envelope: Envelope, table: Table, tombstones: pl.Series, faults: Faults
) -> pl.DataFrame:
    """Adds KIND, and drops what is about no record. `tombstones` are the indexes of null values."""
    kinds = {word: int(kind) for word, kind in envelope.kinds.items()}
    operations = cells[OPERATION]
    kind = operations.replace_strict(kinds, default=_UNKNOWN, return_dtype=pl.UInt8).alias(KIND)
    if len(tombstones):
        kind = kind.set(cells[INDEX].is_in(tombstones.implode()) & (kind != Kind.DELETE), int(Kind.TOMBSTONE))
    cells = cells.hstack([kind])
    if (kind < SKIP).all():
        return cells
    for index, word in cells.filter(pl.col(KIND) == _UNKNOWN).select(INDEX, OPERATION).iter_rows():
        reason = f"its operation, {shown(word)}, is unknown" if word else "it names no operation"
        faults.add(index, causes.BAD_ENVELOPE, f"{reason}; the table's envelope is {table.envelope}")
    return cells.filter(pl.col(KIND) < SKIP)


class Records:
    """Types the changes of one group of messages, and notes in `faults` those that cannot be."""

    def __init__(self, table: Table, types: Mapping[str, Type], logical: Mapping[str, Logical], faults: Faults) -> None:
        self._table = table
        self._types = types
        self._logical = logical
        self._faults = faults

    def changes(self, cells: pl.DataFrame, envelope: Envelope, *, toasted: bool) -> pl.DataFrame:
        """INDEX, KEY, OLD_KEY, KIND, ABSENT and the fields; and AT and SEQUENCE, null where the record has none."""
        table = self._table
        cells = self._filled(cells, toasted)
        values = {name: self._typed(cells, name) for name in self._types}
        key = key_text(values[name] for name in table.key)
        when = self._read(
            cells, cells[WHEN], "its change time", "datetime", Spelling(table.timezone, unit=envelope.unit)
        )
        frame = pl.DataFrame(
            [*cells[INDEX, KIND, SEQUENCE, ABSENT], key, self._old_key(cells, key), when, *values.values()]
        )
        at, sequence = pl.col(WHEN), pl.col(SEQUENCE)
        if table.updated_at:
            at = pl.coalesce(pl.when(IS_VERSION).then(pl.col(table.updated_at).cast(pl.Datetime("us"))), at)
        if table.sequence:
            sequence = pl.when(IS_VERSION).then(self._order(frame, table.sequence)).otherwise(LAST_IN_SEQUENCE)
        lists = [name for name, type in self._types.items() if type == "list"]
        frame = frame.with_columns(
            at.to_physical().alias(AT),
            sequence.alias(SEQUENCE),
            *(pl.when(pl.col(name).list.len() > 0).then(name) for name in lists),
        )
        return frame.drop(WHEN)

    def keys(self, cells: pl.DataFrame) -> pl.Series:
        """KEY alone."""
        key = self._table.key
        cells = cells.with_columns(fields.unless_empty(pl.col(name), self._table, self._types[name]) for name in key)
        return key_text(self._typed(cells, name) for name in key)

    def _filled(self, cells: pl.DataFrame, toasted: bool) -> pl.DataFrame:
        """Adds ABSENT, and leaves text only in the cells that hold a value which counts."""
        table = self._table
        only_versions = cells[KIND].max() in (Kind.CREATE, Kind.UPDATE)
        partial = pl.col(PARTIAL) & (pl.col(KIND) == Kind.UPDATE) if cells[PARTIAL].any() else None
        columns, absent = [], []
        for name, type in self._types.items():
            cell = pl.col(name)
            if old(name) in cells:  # a deletion has only an old row, and a partial update may name a field there alone
                cell = pl.coalesce(cell, pl.when(pl.col(PARTIAL) | ~IS_VERSION).then(old(name)))
            if name not in table.key:
                gone = [] if partial is None else [partial & cell.is_null()]
                if toasted:
                    gone.append(IS_VERSION & cell.str.contains(_UNAVAILABLE).fill_null(False))
                if gone:
                    absent.append(pl.when(pl.any_horizontal(gone)).then(pl.lit(name)))
                    cell = pl.when(~pl.any_horizontal(gone)).then(cell)
                if not only_versions:
                    cell = pl.when(IS_VERSION).then(cell)
            columns.append(fields.unless_empty(cell, table, type).alias(name))
        names = pl.concat_str(absent, separator=SEPARATOR, ignore_nulls=True) if absent else pl.lit("")
        return cells.with_columns(*columns, pl.when(names != "").then(names).alias(ABSENT))

    def _typed(self, frame: pl.DataFrame, name: str) -> pl.Series:
        cells, type = frame[name], self._types[name]
        if type == "text" and name not in self._logical:
            return cells
        spelling = spelling_of(self._table, name, type)
        if name in self._logical:
            cells, spelling = logical.apply(cells, self._logical[name], type, spelling)
        return self._read(frame, cells, name, type, spelling)

    def _read(self, frame: pl.DataFrame, cells: pl.Series, name: str, type: Type, spelling: Spelling) -> pl.Series:
        values = fields.read(cells, type, spelling)
        if values.null_count() > cells.null_count():
            misfit = values.is_null() & cells.is_not_null()
            reasons = fields.explain(cells.filter(misfit), name, type, spelling)
            for index, (cause, reason) in zip(frame[INDEX].filter(misfit), reasons, strict=True):
                self._faults.add(index, cause, reason)
        return values

    def _old_key(self, cells: pl.DataFrame, key: pl.Series) -> pl.Series:
        names = self._table.key
        if all(old(name) not in cells or not (cells[old(name)] != cells[name]).any() for name in names):
            return key.clear(len(key)).alias(OLD_KEY)
        updated = pl.col(KIND) == Kind.UPDATE
        before = self.keys(
            cells.select(INDEX, *(pl.when(updated).then(pl.coalesce(old(n), n)).alias(n) for n in names))
        )
        return before.set((before == key).fill_null(True), None).alias(OLD_KEY)

    def _order(self, frame: pl.DataFrame, name: str) -> pl.Expr:
        """The table's own sequence field, as an integer."""
        if frame[name].dtype.is_integer() or frame[name].dtype.is_temporal():
            return pl.col(name).to_physical().cast(pl.Int64)
        return pl.lit(self._read(frame, plain_text(frame[name]), name, "integer", Spelling(decimal_mark=".")))
