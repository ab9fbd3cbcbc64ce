"""A batch of one table's messages or rows to a version frame, and the rejects."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from scorestream.changes import faults as causes
from scorestream.changes.batches import TIME, Decoded, Headers, Messages, Rejected, Rows
from scorestream.changes.documents import INDEX
from scorestream.changes.faults import MAX_AHEAD, Faults
from scorestream.changes.keys import message_keys
from scorestream.changes.reading import Reader
from scorestream.changes.records import IS_VERSION, OLD_KEY
from scorestream.changes.registry import Registry
from scorestream.clock import DAY
from scorestream.definitions.names import declared_types, structural_fields
from scorestream.definitions.table import Table
from scorestream.engine.periods import Periods
from scorestream.engine.versions import (
    ABSENT,
    AT,
    DIGEST,
    KEY,
    KIND,
    LAST_IN_SEQUENCE,
    LOG,
    OFFSET,
    ROW,
    SCHEMA,
    SEQUENCE,
    Kind,
)
from scorestream.expressions.tree import DTYPES, Type


class Decoder:
    """Several threads may decode at once.

    `columns` are the fields to keep; the table's key, time and sequence fields are kept in any case. A change that
    is dated by a day alone counts from the start of that day among `days`.
    """

    def __init__(
        self, table: Table, columns: Mapping[str, Type], registry: Registry | None = None, days: Periods | None = None
    ) -> None:
        self._table, self._days = table, days or Periods(zone=table.timezone)
        self._types = _with_own_fields(table, columns)
        self._registry = registry or Registry()
        self._reader = Reader(table, self._types, self._registry)

    def decode(self, batch: Messages | Rows) -> Decoded:
        """Versions in the order of their messages. Bad input is rejected; only a failing Schema Registry raises."""
        faults = Faults()
        if isinstance(batch, Messages):  # once, for both the reader and the digests
            batch = replace(batch, values=pl.Series(batch.values, dtype=pl.Binary))
        changes = self._changes(self._reader, batch, faults)
        if changes is None:
            fields = {name: DTYPES[type] for name, type in self._types.items()}
            return Decoded(pl.DataFrame(schema={**SCHEMA, **fields}), _rejected(batch, faults))
        if self._table.deletes == "ignore":
            changes = changes.filter(IS_VERSION | pl.col(INDEX).is_in(_moved(changes, batch)))
        changes = self._keyed(changes, batch, faults)
        changes = self._timed(changes.hstack(batch.places[changes[INDEX]].select(LOG, OFFSET, TIME)), faults)
        if faults:
            changes = changes.filter(~pl.col(INDEX).is_in(list(faults)))
        fields_kept = [name for name in changes.columns if not name.startswith("::")]
        if changes[OLD_KEY].null_count() < changes.height:
            changes = self._with_old_keys_deleted(changes, fields_kept)
        row = pl.int_range(pl.len()).over(INDEX) if (changes[INDEX].diff() == 0).any() else pl.lit(0)
        ours = [(row if name == ROW else pl.col(name)).cast(dtype).alias(name) for name, dtype in SCHEMA.items()]
        absent = [ABSENT] if changes[ABSENT].null_count() < changes.height else []
        digests, changes = self._digests(changes, batch), changes.with_columns(changes[SEQUENCE].fill_null(0))
        return Decoded(changes.select(*ours, *absent, *digests, *fields_kept), _rejected(batch, faults))

    def keys_of(self, batch: Messages | Rows) -> list[bytes | None]:
        """For each message or row, a message key that names its (first) record; None if it names none."""
        table = self._table.model_copy(update={"keep": (), "updated_at": None, "sequence": None})
        reader = Reader(table, {name: self._types[name] for name in table.key}, self._registry)
        keys = pl.Series(dtype=pl.String).clear(batch.places.height)
        changes = self._changes(reader, batch, Faults())
        if changes is not None:
            firsts = changes.filter(pl.col(INDEX).is_first_distinct())
            keys.scatter(firsts[INDEX], firsts[KEY])
        return message_keys(keys, table)

    def never_seen(self) -> dict[str, str | None]:
        """The kept fields that no record has had so far, each with a near match. Empty until a record is read."""
        return self._reader.census.never_seen()

    @staticmethod
    def _changes(reader: Reader, batch: Messages | Rows, faults: Faults) -> pl.DataFrame | None:
        frames = [] if batch.places.is_empty() else reader.changes(batch, faults)
        if not frames:
            return None
        changes = pl.concat(frames)
        return changes if changes[INDEX].is_sorted() else changes.sort(INDEX, maintain_order=True)

    def _digests(self, changes: pl.DataFrame, batch: Messages | Rows) -> list[pl.Series]:
        """DIGEST, if any change lacks a sequence. Not for an envelope, which is stamped anew when it is sent again."""
        rows = changes[SEQUENCE].is_null().arg_true()
        indexes = changes[INDEX].gather(rows)
        if rows.is_empty() or (isinstance(batch, Messages) and self._table.envelope not in ("plain", "servicenow")):
            return []
        if isinstance(batch, Rows):
            texts = Rows(batch.places, batch.cells[indexes]).values
        else:
            texts = pl.Series(batch.values, dtype=pl.Binary).gather(indexes).fill_null(b"").to_list()
        return [pl.Series(DIGEST, dtype=pl.UInt32).clear(len(changes)).scatter(rows, list(map(zlib.crc32, texts)))]

    def _keyed(self, changes: pl.DataFrame, batch: Messages | Rows, faults: Faults) -> pl.DataFrame:
        """A deletion that carries no row is about the record that the message's key names."""
        keys, kinds = changes[KEY], changes[KIND]
        if not keys.has_nulls() and kinds.max() != Kind.TRUNCATE:
            return changes
        keys = keys.set(kinds == Kind.TRUNCATE, "")
        rowless = (keys.is_null() & (kinds >= Kind.DELETE)).arg_true()
        if isinstance(batch, Messages) and batch.keys is not None and len(rowless):
            keys.scatter(rowless, self._reader.keys([batch.keys[index] for index in changes[INDEX].gather(rowless)]))
        changes = changes.with_columns(keys)
        reasons = {kind: self._why_keyless(kind) for kind in Kind}
        for index, kind in changes.filter(keys.is_null()).select(INDEX, KIND).iter_rows():
            faults.add(index, causes.NO_KEY, reasons[kind])
        return changes

    def _why_keyless(self, kind: Kind) -> str:
        key, envelope = " and ".join(self._table.key), self._table.envelope
        if kind == Kind.TOMBSTONE:
            return f"it is a tombstone, and the message's key does not give {key}"
        if kind == Kind.DELETE:
            advice = "; for PostgreSQL, see the table's REPLICA IDENTITY" if envelope == "debezium" else ""
            return f"it is a deletion, and neither its row nor the message's key gives {key}{advice}"
        return f"it has no value for the key, {key}; the table's envelope is {envelope}"

    def _timed(self, changes: pl.DataFrame, faults: Faults) -> pl.DataFrame:
        if (updated_at := self._table.updated_at) and self._types[updated_at] == "date":
            changes = changes.with_columns(pl.coalesce(self._days.dawns(pl.col(updated_at)), AT).alias(AT))
        at = changes[AT]
        if updated_at and at.has_nulls():
            undated = changes.filter(IS_VERSION & pl.col(AT).is_null())
            faults.add_all(undated[INDEX], causes.NO_TIME, f"it has no value for {updated_at}")
        ahead = at - changes[TIME]
        late = ahead > MAX_AHEAD
        if late.any():
            for index, lead in zip(changes[INDEX].filter(late), ahead.filter(late), strict=True):
                reason = (
                    f"it is dated {lead // DAY:,} days after it was sent, which would hide its record's next changes"
                )
                faults.add(index, causes.FUTURE, reason)
        return changes.with_columns(pl.coalesce(AT, TIME)) if at.has_nulls() else changes

    def _with_old_keys_deleted(self, changes: pl.DataFrame, fields: list[str]) -> pl.DataFrame:
        """An update that changes the key ends one record and starts another."""
        changes = changes.with_row_index(ROW)
        moved = pl.col(OLD_KEY).is_not_null()
        ends = changes.filter(moved).with_columns(
            pl.col(OLD_KEY).alias(KEY),
            pl.lit(Kind.DELETE, pl.UInt8).alias(KIND),
            pl.lit(LAST_IN_SEQUENCE).alias(SEQUENCE) if self._table.sequence else pl.col(SEQUENCE),
            *(pl.lit(None, changes.schema[name]).alias(name) for name in (ABSENT, *fields)),
        )
        starts = changes.with_columns(pl.when(moved).then(pl.lit(Kind.CREATE, pl.UInt8)).otherwise(KIND).alias(KIND))
        return ends.vstack(starts).sort(ROW, maintain_order=True)


def _with_own_fields(table: Table, columns: Mapping[str, Type]) -> dict[str, Type]:
    declared = declared_types(table)
    return {**columns, **{name: declared.get(name, "text") for name in structural_fields(table) if name not in columns}}


def _moved(changes: pl.DataFrame, batch: Messages | Rows) -> list[int]:
    """The deletions by which Debezium changes a key. They are no purge: ignoring one would count its record twice."""
    if isinstance(batch, Rows) or batch.headers is None:
        return []
    deletions = changes.filter(pl.col(KIND) == Kind.DELETE)[INDEX]
    return [index for index in deletions if "__debezium.newkey" in dict(batch.headers[index] or ())]


def _rejected(batch: Messages | Rows, faults: Faults) -> list[Rejected]:
    if not faults:
        return []
    indexes = sorted(faults)
    places = batch.places[indexes].select(LOG, OFFSET, TIME).rows()
    originals = _originals(batch, indexes)
    return [
        Rejected(log, offset, time, *faults[index], value, key, headers)
        for index, (log, offset, time), (value, key, headers) in zip(indexes, places, originals, strict=True)
    ]


def _originals(batch: Messages | Rows, indexes: list[int]) -> list[tuple[bytes | None, bytes | None, Headers | None]]:
    """Each message's value, key and headers. A row is given as the message that would be read as it is."""
    if isinstance(batch, Rows):
        return [(value, None, None) for value in Rows(batch.places[indexes], batch.cells[indexes]).values]
    keys, headers = batch.keys, batch.headers
    return [(batch.values[at], keys[at] if keys else None, headers[at] if headers else None) for at in indexes]
