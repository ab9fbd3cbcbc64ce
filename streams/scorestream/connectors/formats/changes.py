"""Builds changes from the text cells of opened envelopes: their kinds, typed fields, keys and stated times."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from scorestream.connectors.formats import faults as causes
from scorestream.connectors.formats import toast
from scorestream.connectors.formats.cells import old
from scorestream.connectors.formats.documents import INDEX, Declared
from scorestream.connectors.formats.envelopes.base import (
    EVENT,
    OPERATION,
    PARTIAL,
    SKIP,
    SNAPSHOT_OPERATIONS,
    WHEN,
    Envelope,
)
from scorestream.connectors.formats.faults import Faults, shown
from scorestream.connectors.formats.values import fields, logical
from scorestream.connectors.formats.values.spelling import Spelling, spelling_of
from scorestream.engine.history import with_names
from scorestream.engine.numbering import replaced, without
from scorestream.engine.versions import (
    ABSENT,
    AT,
    FLAGS,
    KIND,
    LAST_IN_SEQUENCE,
    MISSING,
    PADDED_KEY,
    POSITION,
    SEQUENCE,
    UNCHANGED,
    UNKNOWN,
    Flag,
    Kind,
    key_text,
    plain_text,
)
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import Type

OLD_KEY = "::old_key"  # null unless an update changed the key
HAS_NULL = "::has null"  # whether a field was null or left out, which an empty text is not

_NO_KIND = 255
IS_VERSION = pl.col(KIND) <= Kind.UPDATE


def flag(condition: pl.Expr, value: Flag) -> pl.Expr:
    """The flag where the condition holds, and else 0."""
    return condition.fill_null(False).cast(pl.UInt8) * pl.lit(int(value), pl.UInt8)


def with_fields_named(frame: pl.DataFrame, column: str, masks: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Names each field, in the rows of its mask, in `column` and in ABSENT. It adds no column that would be empty."""
    names = [pl.when(pl.lit(mask)).then(pl.lit(name)) for name, mask in masks.items() if mask.any()]
    if not names:
        return frame
    targets = dict.fromkeys((column, ABSENT))
    frame = frame.with_columns(pl.lit(None, pl.String).alias(target) for target in targets if target not in frame)
    return frame.with_columns(with_names(target, *names) for target in targets)


def classify(
    cells: pl.DataFrame, envelope: Envelope, table: Table, tombstones: pl.Series, faults: Faults
) -> pl.DataFrame:
    """Adds KIND, and drops what is about no record. `tombstones` are the indexes of null values."""
    kinds = {word: int(kind) for word, kind in envelope.kinds.items()}
    operations = cells[OPERATION]
    kind = operations.replace_strict(kinds, default=_NO_KIND, return_dtype=pl.UInt8).alias(KIND)
    if len(tombstones):
        ending = Kind.DELETE if table.deletes == "by_time" else Kind.TOMBSTONE
        kind = kind.set(cells[INDEX].is_in(tombstones.implode()) & (kind != Kind.DELETE), int(ending))
    cells = cells.hstack([kind])
    if (kind < SKIP).all():
        return cells
    for index, word in cells.filter(pl.col(KIND) == _NO_KIND).select(INDEX, OPERATION).iter_rows():
        reason = f"its operation, {shown(word)}, is unknown" if word else "it names no operation"
        faults.add(index, causes.BAD_ENVELOPE, f"{reason}; the table's envelope is {table.envelope_name}")
    return cells.filter(pl.col(KIND) < SKIP)


class ChangeBuilder:
    """Types the changes of one group of messages, and notes in `faults` those that cannot be.

    A bad value is a fault only in the `used` fields.
    """

    def __init__(
        self, table: Table, types: Mapping[str, Type], used: Collection[str], declared: Declared, faults: Faults
    ) -> None:
        self._table = table
        self._types = types
        self._used = used
        self._logical = dict(declared.logical)
        self._lacking = declared.lacking or ()
        self._faults = faults
        self._vital = {*table.key, table.updated_at, table.sequence}  # a bad value in these rejects the change

    def changes(self, cells: pl.DataFrame, envelope: Envelope, *, toasted: bool) -> pl.DataFrame:
        """INDEX, KEY, OLD_KEY, KIND, PARTIAL, HAS_NULL, FLAGS, POSITION, the fields, and needed lists of names.

        Also AT and SEQUENCE, which are null where the record has none.
        """
        table, given = self._table, cells
        nulls = [False, *(pl.col(name).is_null() for name in self._types if cells[name].has_nulls())]
        cells = self._filled(cells.with_columns(pl.any_horizontal(nulls).alias(HAS_NULL)), toasted)
        values = {name: self._typed(cells, name) for name in self._types}
        unknown = {
            name: value.is_null() & cells[name].is_not_null()
            for name, value in values.items()
            if value.null_count() > cells[name].null_count()
        }
        cells = with_fields_named(cells, UNKNOWN, unknown)
        key = key_text(values[name] for name in table.key)
        when = self._change_times(cells, envelope)
        named = (name for name in (ABSENT, UNKNOWN, MISSING, UNCHANGED) if name in cells)
        passed = cells[INDEX, KIND, SEQUENCE, POSITION, PARTIAL, HAS_NULL, EVENT, OPERATION, *named]
        frame = pl.DataFrame([*passed, key, self._old_key(cells, key), when, *values.values()])
        if (padded := self._padded_key(given, values)) is not None:
            frame = frame.hstack([padded])
        snapshot = pl.any_horizontal(pl.col(OPERATION) == word for word in SNAPSHOT_OPERATIONS) & pl.col(EVENT)
        logged = pl.col(EVENT)
        at, sequence = pl.col(WHEN), pl.col(SEQUENCE)
        if table.updated_at:
            logged &= ~(snapshot & pl.col(table.updated_at).is_not_null())
            at = pl.coalesce(pl.when(IS_VERSION).then(pl.col(table.updated_at).cast(pl.Datetime("us"))), at)
        if table.sequence:
            sequence = pl.when(IS_VERSION).then(self._order(frame, table.sequence)).otherwise(LAST_IN_SEQUENCE)
        lists = [name for name, type in self._types.items() if type == "list"]
        frame = frame.with_columns(
            at.to_physical().alias(AT),
            sequence.alias(SEQUENCE),
            (flag(logged, Flag.LOGGED) | flag(snapshot, Flag.SNAPSHOT)).alias(FLAGS),
            *(pl.when(pl.col(name).list.len() > 0).then(name) for name in lists),
        )
        return without(frame, WHEN, EVENT, OPERATION)

    def key_fields(self, cells: pl.DataFrame) -> list[pl.Series]:
        key = self._table.key
        cells = replaced(cells, *fields.unless_empty(cells[list(key)], self._table))
        return [self._typed(cells, name) for name in key]

    def _padded_key(self, given: pl.DataFrame, values: Mapping[str, pl.Series]) -> pl.Series | None:
        """PADDED_KEY, if any change's key had space around it."""
        parts, is_padded = [], False
        for name in self._table.key:
            part = values[name]
            if self._types[name] == "text":
                sent = given[name]
                sent = sent.fill_null(given[old(name)]) if sent.has_nulls() and old(name) in given else sent
                is_padded |= (sent != part).any()
                part = sent
            parts.append(part)
        return key_text(parts).alias(PADDED_KEY) if is_padded else None

    def _change_times(self, cells: pl.DataFrame, envelope: Envelope) -> pl.Series:
        """A declared envelope's are written as the table's own times are."""
        table, times = self._table, cells[WHEN]
        spelling = Spelling(table.timezone, unit=envelope.unit)
        if not isinstance(table.envelope, str) and table.envelope.time:
            spellings = [spelling_of(table, path, "datetime") for path in table.envelope.time]
            spelling = next((one for one in spellings if one.unit), spellings[0])
        if WHEN in self._logical:
            times, spelling = logical.apply(times, self._logical[WHEN], "datetime", spelling)
        return self._read(cells, times, "its change time", "datetime", replace(spelling, finite=True), vital=True)

    def _filled(self, cells: pl.DataFrame, toasted: bool) -> pl.DataFrame:
        """Names the fields that a change says nothing of, and leaves text only in the cells that hold a value."""
        table, version, partial = self._table, cells[KIND] <= Kind.UPDATE, cells[PARTIAL]
        # A deletion has only an old row, and a partial update may name a field there alone.
        olds = [name for name in self._types if old(name) in cells]
        if olds:
            cells = cells.with_columns(
                pl.coalesce(name, pl.when(pl.col(PARTIAL) | ~IS_VERSION).then(old(name))) for name in olds
            )
        others = [name for name in self._types if name not in table.key]
        updates = partial & (cells[KIND] == Kind.UPDATE)
        if partial.any():
            cells = with_fields_named(cells, ABSENT, {name: updates & cells[name].is_null() for name in others})
        missing = {name: version & ~updates & cells[name].is_null() for name in others if name in self._lacking}
        unchanged = {name: version & toast.is_placeholder(cells[name]) for name in others if toasted}
        for name in others:
            if self._types[name] == "list" and table.envelope in toast.ENVELOPES:
                unchanged[name] = (version & toast.is_placeholder_list(cells[name])) | unchanged.get(name, False)
        cells = with_fields_named(with_fields_named(cells, MISSING, missing), UNCHANGED, unchanged)
        only_versions, columns = version.all(), []
        for name in self._types:
            cell = cells[name]
            if name in unchanged and unchanged[name].any():
                cell = cell.set(unchanged[name], None)
            if not only_versions and name not in table.key:
                cell = cell.set(~version, None)
            columns.append(cell)
        return replaced(cells, *fields.unless_empty(pl.DataFrame(columns), table))

    def _typed(self, frame: pl.DataFrame, name: str) -> pl.Series:
        cells, type = frame[name], self._types[name]
        spelling = spelling_of(self._table, name, type)
        if name in self._logical:
            cells, spelling = logical.apply(cells, self._logical[name], type, spelling)
        return self._read(frame, cells, name, type, spelling, vital=name in self._vital)

    def _read(
        self, frame: pl.DataFrame, cells: pl.Series, name: str, type: Type, spelling: Spelling, *, vital: bool
    ) -> pl.Series:
        values = fields.read(cells, type, spelling)
        if values.null_count() > cells.null_count() and (vital or name in self._used):
            misfit = values.is_null() & cells.is_not_null()
            reasons = fields.explain(cells.filter(misfit), name, type, spelling)
            add = self._faults.add if vital else self._faults.add_bad_value
            for index, (cause, reason) in zip(frame[INDEX].filter(misfit), reasons, strict=True):
                add(index, cause, reason)
        return values

    def _old_key(self, cells: pl.DataFrame, key: pl.Series) -> pl.Series:
        names = self._table.key
        if all(old(name) not in cells or not (cells[old(name)] != cells[name]).any() for name in names):
            return fields.nulls(OLD_KEY, key.dtype, len(key))
        updated = pl.col(KIND) == Kind.UPDATE
        olds = cells.select(INDEX, *(pl.when(updated).then(pl.coalesce(old(n), n)).alias(n) for n in names))
        before = key_text(self.key_fields(olds))
        return before.set((before == key).fill_null(True), None).alias(OLD_KEY)

    def _order(self, frame: pl.DataFrame, name: str) -> pl.Expr:
        """The table's own sequence field, as an integer."""
        if frame[name].dtype.is_integer() or frame[name].dtype.is_temporal():
            return pl.col(name).to_physical().cast(pl.Int64)
        return pl.lit(
            self._read(frame, plain_text(frame[name]), name, "integer", Spelling(decimal_mark="."), vital=True)
        )
