"""Builds changes from the text cells of opened envelopes: their kinds, typed fields, keys and stated times."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache, reduce
from operator import or_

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
from scorestream.engine.columns import repeated, replaced
from scorestream.engine.history import with_names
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
from scorestream.model.expressions.tree import DTYPES, Type

OLD_KEY = "::old_key"  # null unless an update changed the key
HAS_NULL = "::has null"  # whether a field was null or left out, which an empty text is not

_NO_KIND = 255
IS_VERSION = pl.col(KIND) <= Kind.UPDATE


def with_flag(flags: pl.Series, value: Flag, where: pl.Series) -> pl.Series:
    return (flags | int(value)).zip_with(where, flags) if where.any() else flags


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
    words, kinds = _vocabulary(tuple(envelope.kinds.items()))
    kind = kinds[cells[OPERATION].cast(words, strict=False).to_physical()]
    if kind.has_nulls():
        kind = kind.fill_null(_NO_KIND)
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


@lru_cache(maxsize=64)
def _vocabulary(kinds: tuple[tuple[str, int], ...]) -> tuple[pl.Enum, pl.Series]:
    """An envelope's words for its operations, and the KIND of each."""
    return pl.Enum(word for word, _ in kinds), pl.Series(KIND, [int(kind) for _, kind in kinds], pl.UInt8)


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
        nulls = [cells[name].is_null() for name in self._types if cells[name].has_nulls()]
        has_null = reduce(or_, nulls, repeated(HAS_NULL, False, pl.Boolean(), len(cells)))
        cells = self._filled(cells, toasted)
        values = self._values(cells)
        unknown = {
            name: value.is_null() & cells[name].is_not_null()
            for name, value in values.items()
            if value.null_count() > cells[name].null_count()
        }
        cells = with_fields_named(cells, UNKNOWN, unknown)
        key = key_text(values[name] for name in table.key)
        when = self._change_times(cells, envelope)
        named = (name for name in (ABSENT, UNKNOWN, MISSING, UNCHANGED) if name in cells)
        version, sequence = cells[KIND] <= Kind.UPDATE, cells[SEQUENCE]
        old_key, at = self._old_key(cells, key), when.cast(pl.Int64)
        if table.updated_at:
            stated = values[table.updated_at].cast(DTYPES["datetime"]).cast(pl.Int64).zip_with(version, at)
            at = stated.fill_null(at) if stated.has_nulls() else stated
        if table.sequence:
            sequence = self._order(cells, values[table.sequence]).set(~version, LAST_IN_SEQUENCE)
        made = [key, old_key, has_null, at.alias(AT), sequence.alias(SEQUENCE), self._flags(cells, values)]
        if (padded := self._padded_key(given, values)) is not None:
            made.append(padded)
        made += (one.set(one.list.len() == 0, None) if one.dtype == pl.List else one for one in values.values())
        return cells[INDEX, KIND, POSITION, PARTIAL, *named].hstack(made)

    def key_fields(self, cells: pl.DataFrame) -> list[pl.Series]:
        key = self._table.key
        cells = replaced(cells, *fields.unless_empty(cells[list(key)], self._table))
        return [self._typed(cells, name) for name in key]

    def _values(self, cells: pl.DataFrame) -> dict[str, pl.Series]:
        """The typed fields. One query tells which of the text fields need no reading."""
        texts = [name for name, type in self._types.items() if type == "text" and name not in self._logical]
        ready = fields.without_nested(cells[texts]) if texts else ()
        return {name: cells[name] if name in ready else self._typed(cells, name) for name in self._types}

    def _flags(self, cells: pl.DataFrame, values: Mapping[str, pl.Series]) -> pl.Series:
        flags, logged = repeated(FLAGS, 0, pl.UInt8(), len(cells)), cells[EVENT]
        if not logged.any():
            return flags
        snapshot = reduce(or_, (cells[OPERATION] == word for word in SNAPSHOT_OPERATIONS)) & logged
        if self._table.updated_at:
            logged &= ~(snapshot & values[self._table.updated_at].is_not_null())
        return with_flag(with_flag(flags, Flag.LOGGED, logged), Flag.SNAPSHOT, snapshot)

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
            return repeated(OLD_KEY, None, key.dtype, len(key))
        updated = pl.col(KIND) == Kind.UPDATE
        olds = cells.select(INDEX, *(pl.when(updated).then(pl.coalesce(old(n), n)).alias(n) for n in names))
        before = key_text(self.key_fields(olds))
        return before.set((before == key).fill_null(True), None).alias(OLD_KEY)

    def _order(self, cells: pl.DataFrame, values: pl.Series) -> pl.Series:
        """The table's own sequence field, as an integer."""
        if values.dtype.is_integer() or values.dtype.is_temporal():
            return values.cast(pl.Int64)
        return self._read(cells, plain_text(values), values.name, "integer", Spelling(decimal_mark="."), vital=True)
