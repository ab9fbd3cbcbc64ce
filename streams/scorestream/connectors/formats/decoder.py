"""Decodes a batch of one table's messages or rows into versions and dead letters."""

import zlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np
import polars as pl

from scorestream.clock import DAY
from scorestream.connectors.formats import faults as causes
from scorestream.connectors.formats.batches import TIME, Decoded, Headers, Messages, Rejected, Rows
from scorestream.connectors.formats.changes import HAS_NULL, IS_VERSION, OLD_KEY, with_flag
from scorestream.connectors.formats.documents import INDEX, NO_INDEXES
from scorestream.connectors.formats.envelopes import envelope_of
from scorestream.connectors.formats.envelopes.base import PARTIAL
from scorestream.connectors.formats.exclusion import Exclusion, why_withheld
from scorestream.connectors.formats.faults import (
    AHEAD_NOTE,
    MAX_AHEAD,
    MAX_SKEW,
    Faults,
    missing_note,
    unknown_creation_note,
    unknown_parent_note,
)
from scorestream.connectors.formats.field_tracker import presence_in
from scorestream.connectors.formats.framings import renamed_fault
from scorestream.connectors.formats.headers import FROM_FILE, key_change_deletions, load_headers, with_headers_read
from scorestream.connectors.formats.keys import message_keys
from scorestream.connectors.formats.presence import Presence
from scorestream.connectors.formats.reader import ChangeReader
from scorestream.connectors.formats.registry import Registry
from scorestream.engine.columns import repeated, replaced, where
from scorestream.engine.periods import Periods
from scorestream.engine.versions import (
    AT,
    DIGEST,
    FLAGS,
    INPUT,
    KEY,
    KIND,
    LAST_IN_SEQUENCE,
    MISSING,
    NAME_LISTS,
    OFFSET,
    OPTIONAL,
    PADDED_KEY,
    POSITION,
    ROW,
    SCHEMA,
    SEPARATOR,
    SEQUENCE,
    STATED_AT,
    UNKNOWN,
    Flag,
    Kind,
    lists,
    plain_text,
)
from scorestream.model.definitions.names import declared_types, structural_fields
from scorestream.model.definitions.table import Table
from scorestream.model.expressions.tree import DTYPES, Type

Batch = TypeVar("Batch", bound=Messages | Rows)


class Decoder:
    """Several threads may decode at once.

    `columns` are the fields to keep; the table's key, time and sequence fields are kept in any case. A change that
    is dated by a day alone counts from the start of that day among `days`. A bad value is a dead letter only in the
    `used` fields, which by default are all. Rollups find a record's parents by its `links`.
    """

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Type],
        registry: Registry | None = None,
        days: Periods | None = None,
        used: Collection[str] | None = None,
        links: Collection[str] = (),
    ) -> None:
        self._table, self._days = table, days or Periods(zone=table.timezone)
        self._types = _with_own_fields(table, columns)
        self._registry = registry or Registry()
        self._used = set(self._types if used is None else used)
        self._links = sorted(links)
        self._reader = ChangeReader(table, self._types, self._used, self._registry)
        self._exclusion = Exclusion(table, self._types, self._registry)

    def without_excluded(self, batch: Batch) -> Batch:
        """The batch as it may be stored, which decodes as the batch itself does.

        On a table that excludes fields, a message that cannot be parsed is replaced by the reason for that.
        """
        if not self._table.exclude:
            return batch
        if isinstance(batch, Rows):
            return cast(Batch, self._exclusion.of_rows(batch))
        return batch if batch.without == self._table.exclude else cast(Batch, self._exclusion.of_messages(batch))

    def decode(self, batch: Messages | Rows) -> Decoded:
        """Versions in the order of their messages. Bad input is rejected; only a failing Schema Registry raises."""
        faults, batch = Faults(), self.without_excluded(batch)
        if isinstance(batch, Messages) and not isinstance(
            batch.values, pl.Series
        ):  # once, for both the reader and the digests
            batch = replace(batch, values=pl.Series(batch.values, dtype=pl.Binary))
        changes = self._changes(self._reader, batch, faults)
        if changes is None:
            fields = {name: DTYPES[type] for name, type in self._types.items()}
            return Decoded(pl.DataFrame(schema={**SCHEMA, **fields}), _rejected(batch, faults))
        if self._table.deletes == "ignore":
            changes = changes.filter(IS_VERSION | pl.col(INDEX).is_in(key_change_deletions(changes, batch)))
        changes = self._keyed(changes, faults)
        arrivals = [batch.offsets[name][changes[INDEX]] for name in (INPUT, OFFSET, TIME)]
        changes = self._dated(changes.hstack(arrivals), faults)
        if faults:
            changes = changes.filter(~pl.col(INDEX).is_in(list(faults)))
        changes = self._timed(with_headers_read(changes, batch, self._table, self._types))
        presence = self._presence(changes, batch)
        fields_kept = [name for name in changes.columns if not name.startswith("::")]
        if changes[OLD_KEY].null_count() < changes.height:
            changes = self._with_old_keys_deleted(changes, fields_kept)
        changes = _with_digests(changes, fields_kept, batch, self._table)
        versions = _version_frame(changes, fields_kept)
        return Decoded(versions, _rejected(batch, faults), self._notes(versions), presence)

    def keys_of(self, batch: Messages | Rows) -> list[bytes | None]:
        """For each message or row, a message key that names its (first) record; None if it names none."""
        return message_keys(self.record_keys(batch), self._table)

    def record_keys(self, batch: Messages | Rows) -> pl.Series:
        """For each message or row, the KEY of its (first) record, also if its other fields cannot be read."""
        table = self._table.model_copy(update={"keep": (), "updated_at": None, "sequence": None})
        reader = ChangeReader(table, {name: self._types[name] for name in table.key}, (), self._registry)
        keys = pl.Series(dtype=pl.String).clear(batch.offsets.height)
        changes = self._changes(reader, batch, Faults())
        if changes is not None:
            firsts = changes.filter(pl.col(INDEX).is_first_distinct())
            keys.scatter(firsts[INDEX], firsts[KEY])
        return keys

    def never_seen(self) -> dict[str, str | None]:
        """The kept fields that no record has had so far, each with a near match. Empty until a record is read."""
        return self._reader.field_tracker.never_seen()

    @staticmethod
    def _changes(reader: ChangeReader, batch: Messages | Rows, faults: Faults) -> pl.DataFrame | None:
        frames = [] if batch.offsets.is_empty() else reader.changes(batch, faults)
        if not frames:
            return None
        changes = pl.concat(frames, how="diagonal")
        return changes if changes[INDEX].is_sorted() else changes.sort(INDEX, maintain_order=True)

    def _presence(self, changes: pl.DataFrame, batch: Messages | Rows) -> dict[str, Presence]:
        """A header or schema says for itself what it lacks, and a partial update may lack anything."""
        if isinstance(batch, Rows) or envelope_of(self._table).omits_nulls:
            return {}
        whole = (changes[KIND] <= Kind.UPDATE) & ~changes[PARTIAL]
        whole &= changes[MISSING].is_null() if MISSING in changes else True
        fields = sorted(self._used.intersection(self._types).difference(self._table.key))
        messages = pl.Series(batch.values, dtype=pl.Binary)[changes[INDEX].filter(whole)]
        changes = changes[TIME, INPUT, OFFSET, HAS_NULL, *fields]
        return presence_in(where(changes, whole), messages, fields, self._table)

    def _notes(self, versions: pl.DataFrame) -> list[str]:
        texts = versions[MISSING].drop_nulls().unique() if MISSING in versions else ()
        missing = sorted(self._used & {name for names in texts for name in names.split(SEPARATOR)})
        notes = [*([AHEAD_NOTE] if STATED_AT in versions else []), *map(missing_note, missing)]
        if UNKNOWN not in versions:
            return notes
        worded = [(self._table.created_at, unknown_creation_note), *((n, unknown_parent_note) for n in self._links)]
        return notes + [note(n) for n, note in worded if n and versions.select(lists(UNKNOWN, [n]).any()).item()]

    def _keyed(self, changes: pl.DataFrame, faults: Faults) -> pl.DataFrame:
        """Rejects the changes that name no record. A truncate needs none."""
        keys, kinds = changes[KEY], changes[KIND]
        if not keys.has_nulls() and kinds.max() != Kind.TRUNCATE:
            return changes
        keys = keys.set(kinds == Kind.TRUNCATE, "")
        changes = changes.with_columns(keys)
        reasons = {kind: self._why_keyless(kind) for kind in Kind}
        for index, kind in changes.filter(keys.is_null()).select(INDEX, KIND).iter_rows():
            faults.add(index, causes.NO_KEY, reasons[kind])
        return changes

    def _why_keyless(self, kind: Kind) -> str:
        key, envelope = " and ".join(self._table.key), self._table.envelope_name
        if kind == Kind.TOMBSTONE:
            return f"it is a tombstone, and the message's key does not give {key}"
        if kind == Kind.DELETE:
            advice = "; for PostgreSQL, see the table's REPLICA IDENTITY" if envelope == "debezium" else ""
            return f"it is a deletion, and neither its row nor the message's key gives {key}{advice}"
        return f"it has no value for the key, {key}; the table's envelope is {envelope}"

    def _dated(self, changes: pl.DataFrame, faults: Faults) -> pl.DataFrame:
        """AT is the time that a change states, if any. One that cannot be used rejects the change."""
        if (updated_at := self._table.updated_at) and self._types[updated_at] == "date":
            changes = changes.with_columns(pl.coalesce(self._days.dawns(pl.col(updated_at)), AT).alias(AT))
        at = changes[AT]
        if updated_at and at.has_nulls():
            undated = changes.filter(IS_VERSION & pl.col(AT).is_null())
            faults.add_all(undated[INDEX], causes.NO_TIME, f"it has no value for {updated_at}")
        ahead = at - changes[TIME]
        too_far = ahead > MAX_AHEAD
        if too_far.any():
            for index, lead in zip(changes[INDEX].filter(too_far), ahead.filter(too_far), strict=True):
                reason = (
                    f"it is dated {lead // DAY:,} days after it was sent, which would hide its record's next changes"
                )
                faults.add(index, causes.FUTURE, reason)
        return changes

    def _timed(self, changes: pl.DataFrame) -> pl.DataFrame:
        """A change takes its message's time if it states none, or one that had not come when it was sent."""
        from_file, flags, at, sent = changes[FROM_FILE, FLAGS, AT, TIME].get_columns()
        if at.has_nulls():
            flags = with_flag(flags, Flag.LOADED, from_file & at.is_null())
        if not self._table.updated_at:
            undated = (changes[KIND] <= Kind.UPDATE) & ((flags & int(Flag.LOADED | Flag.SNAPSHOT)) > 0)
            flags = with_flag(flags, Flag.UNDATED, undated)
        if (ahead := ~from_file & (at - sent > MAX_SKEW)).any():
            changes = changes.hstack([at.set(~ahead, None).alias(STATED_AT)])
            at = at.set(ahead, None)
        return replaced(changes, flags, at.fill_null(sent) if at.has_nulls() else at)

    def _with_old_keys_deleted(self, changes: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
        """An update that changes the key ends one record and starts another."""
        changes = changes.with_row_index(ROW)
        moved = changes[OLD_KEY].is_not_null()
        ends = changes.filter(moved).with_columns(
            pl.col(OLD_KEY).alias(KEY),
            pl.lit(Kind.DELETE, pl.UInt8).alias(KIND),
            pl.lit(LAST_IN_SEQUENCE).alias(SEQUENCE) if self._table.sequence else pl.col(SEQUENCE),
            *(pl.lit(None, changes.schema[name]).alias(name) for name in (*NAME_LISTS, *fields) if name in changes),
            pl.col(FLAGS) & int(Flag.LOGGED | Flag.LOADED),
        )
        starts = replaced(
            changes, changes[KIND].set(moved, int(Kind.CREATE)), with_flag(changes[FLAGS], Flag.REKEYED, moved)
        )
        return ends.vstack(starts).sort(ROW, maintain_order=True)


def _version_frame(changes: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
    """SCHEMA, those of OPTIONAL that some change needs, any PADDED_KEY, and the fields."""
    row, sequence, flags = repeated(ROW, 0, SCHEMA[ROW], len(changes)), changes[SEQUENCE], changes[FLAGS]
    if (np.diff(changes[INDEX].to_numpy()) == 0).any():
        row = changes.select(pl.int_range(pl.len()).over(INDEX).alias(ROW)).to_series()
    changes = replaced(
        changes, row, sequence.fill_null(0) if sequence.has_nulls() else sequence, flags.set(flags == 0, None)
    )
    needed = [name for name in (*OPTIONAL, PADDED_KEY) if name in changes and changes[name].count()]
    unfit = (changes[name].cast(dtype) for name, dtype in SCHEMA.items() if changes[name].dtype != dtype)
    return replaced(changes, *unfit)[*SCHEMA, *needed, *fields]


def _with_own_fields(table: Table, columns: Mapping[str, Type]) -> dict[str, Type]:
    declared = declared_types(table)
    return {**columns, **{name: declared.get(name, "text") for name in structural_fields(table) if name not in columns}}


def _rejected(batch: Messages | Rows, faults: Faults) -> list[Rejected]:
    reasons = faults.bad_values | faults
    if not reasons:
        return []
    indexes = sorted(reasons)
    offsets = batch.offsets[indexes].select(INPUT, OFFSET, TIME).rows()
    originals = _originals(batch, indexes)
    for index, (value, _, headers) in zip(indexes, originals, strict=True):
        reasons[index] = why_withheld(value) or renamed_fault(*reasons[index], value, headers)
    return [
        Rejected(input_id, offset, time, *reasons[index], value, key, headers, counted=index not in faults)
        for index, (input_id, offset, time), (value, key, headers) in zip(indexes, offsets, originals, strict=True)
    ]


def _originals(batch: Messages | Rows, indexes: list[int]) -> list[tuple[bytes | None, bytes | None, Headers | None]]:
    """Each message's value, key and headers. A row is given as the message that would be read as it is."""
    if isinstance(batch, Rows):
        values = Rows(batch.offsets[indexes], batch.cells[indexes]).values
        return [(value, None, load_headers(batch)) for value in values]
    keys, headers, loaded = batch.keys, batch.headers, load_headers(batch)
    return [(batch.values[at], keys[at] if keys else None, headers[at] if headers else loaded) for at in indexes]


def _with_digests(changes: pl.DataFrame, fields: list[str], batch: Messages | Rows, table: Table) -> pl.DataFrame:
    """Adds DIGEST if a change needs one. Stores keep it, so what goes into it must stay as it is.

    The digest tells a change's copies from other changes where no position or sequence does. A bare record's covers its
    message. A database event's covers only its fields, since its envelope gets a new time when it is sent again.
    """
    logged = (changes[FLAGS] & int(Flag.LOGGED)) > 0
    events, records = _rows_without(changes[POSITION], logged), _rows_without(changes[SEQUENCE], ~logged)
    texts = _contents(changes[events], fields) if len(events) else []
    if len(records) and (isinstance(batch, Rows) or table.envelope_name in ("plain", "servicenow", "declared")):
        events, texts = pl.concat([events, records]), texts + _messages(batch, changes[INDEX].gather(records))
    if not texts:
        return changes
    digests = pl.Series(DIGEST, dtype=pl.UInt32).clear(len(changes))
    return changes.with_columns(digests.scatter(events, list(map(zlib.crc32, texts))))


def _rows_without(values: pl.Series, among: pl.Series) -> pl.Series:
    return (among & values.is_null()).arg_true() if values.has_nulls() and among.any() else NO_INDEXES


def _contents(changes: pl.DataFrame, fields: list[str]) -> list[bytes]:
    """Empty fields are left out, because under `keep: all` a batch's other messages decide which there are."""
    names = sorted((KIND, *fields))
    parts = pl.DataFrame([(f"{name}=" + plain_text(changes[name])).alias(name) for name in names])
    joined = parts.select(pl.concat_str(pl.all(), separator=SEPARATOR, ignore_nulls=True))
    return joined.to_series().cast(pl.Binary).to_list()


def _messages(batch: Messages | Rows, indexes: pl.Series) -> list[bytes]:
    if isinstance(batch, Rows):
        return Rows(batch.offsets, batch.cells[indexes]).values
    return pl.Series(batch.values, dtype=pl.Binary).gather(indexes).fill_null(b"").to_list()
