"""State stores: a stream's versions in memory, sorted by record, so that a record's history is found without a scan."""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from scorestream.clock import SECOND
from scorestream.engine.cell_limit import referred_items
from scorestream.engine.numbering import Codebook
from scorestream.engine.projection import Projection
from scorestream.engine.versions import AT, KEY, KIND, NAME_LISTS, OPTIONAL, SCHEMA, SEGMENT, Kind, Versions, key_of
from scorestream.model.expressions.tree import DTYPES, Type
from scorestream.storage import segments
from scorestream.storage.builds import SHARDS
from scorestream.storage.streams import Stream

Records = NDArray[np.uint32]  # a state store's numbers for keys, ascending
Thin = Callable[[pl.DataFrame], pl.DataFrame]  # leaves out versions that are not needed; it sees texts as numbers
Need = tuple[Projection, Mapping[str, Stream]]  # with the stream of each table

_LARGEST_RUN = 500_000  # merging pauses scoring, so it stops here
_RECORDS_AT_ONCE = 100_000
_ITEMS_AT_ONCE = 10_000_000  # of lists behind references, which are copied for each version that refers to them


def _as_seconds(instants: pl.Series) -> pl.Series | None:
    """In 32 bits; None unless all are whole seconds between 1970 and 2106, as those of most feeds are."""
    micros = instants.to_physical()
    seconds = (micros // SECOND).cast(pl.UInt32, strict=False)
    return seconds if _as_micros(seconds).equals(micros) else None


def _as_micros(seconds: pl.Series) -> pl.Series:
    return seconds.cast(pl.Int64) * SECOND


@dataclass
class _Run:
    versions: pl.DataFrame  # sorted by KEY, with texts as numbers, and integers and instants as narrow as they can be
    head: int
    referred: dict[object, Records] = field(default_factory=dict)  # for each version, the record that it refers to


class StateStore:
    """Holds `columns` of the records in `shards`. Not for use by two threads at once."""

    def __init__(self, stream: int, columns: Mapping[str, Type], shards: Collection[int] = SHARDS) -> None:
        self.stream, self.columns, self.shards = stream, dict(columns), frozenset(shards)
        self.head = 0
        self._schema = {**SCHEMA, SEGMENT: pl.Int64()} | {name: DTYPES[kind] for name, kind in columns.items()}
        self._texts = {KEY, *NAME_LISTS, *(name for name, kind in columns.items() if kind == "text")}
        self._codebook = Codebook()
        self._in_seconds = {AT, *(name for name, kind in columns.items() if kind == "datetime")}
        self._times = [AT, *(name for name, kind in columns.items() if kind in ("date", "datetime"))]
        self._runs: list[_Run] = []
        self._truncates = pl.DataFrame(schema=self._schema)
        self._size = 0
        self._shard_of = np.empty(0, np.uint8)

    def catch_up(self, connection: sa.Connection, head: int) -> None:
        """Loads what the stream has gained. `head` is the stream's, as read through this connection."""
        waiting: list[pl.DataFrame] = []
        if head > self.head:
            for frame in segments.read(
                connection, self.stream, [*self._schema.keys() - {SEGMENT}, *OPTIONAL], self.head
            ):
                waiting.append(frame)
                if sum(map(len, waiting)) >= _LARGEST_RUN // 2:
                    self._add(waiting)
            self._add(waiting)

    def changed(self, after: int) -> Records:
        """The records that the segments after `after` touch."""
        every = len(self._truncates.filter(pl.col(SEGMENT) > after)) > 0
        runs = [run.versions for run in self._runs if every or run.head > after]
        return self._distinct([run[KEY] if every else run[KEY].filter(run[SEGMENT] > after) for run in runs])

    def in_shards(self, records: Records, shards: Collection[int]) -> Records:
        if len(shards) == len(SHARDS):
            return records
        return records[self._owned(records, shards)]

    def named(self, keys: pl.Series) -> Records:
        """The records with those keys. A key without versions gets a number too."""
        return self._distinct([self._number(keys.drop_nulls())])

    def referring(self, fields: tuple[str, ...], target: "StateStore", records: Records) -> Records:
        """Our records of which some version's `fields` are the key of one of the target's `records`."""
        found = []
        for run in self._runs if len(records) else ():
            if (fields, target) not in run.referred:
                keys = self._widened(run.versions, fields).select(key_of(fields).fill_null("")).to_series()
                run.referred[fields, target] = target._number(keys).to_numpy()
            found.append(run.versions[KEY].filter(np.isin(run.referred[fields, target], records, kind="table")))
        return self._distinct(found)

    def versions(self, records: Records, thin: Thin | None = None, coded: bool = False) -> pl.DataFrame:
        """All versions of the records, and the table's truncates, with SEGMENT. `thin` may leave some out.

        With `coded`, KEY and the text fields may be categoricals, on which the engine is quicker.
        """
        wanted, parts = pl.Series(records), []
        for run in self._runs if len(records) else ():
            keys = run.versions[KEY]
            near = wanted[wanted.search_sorted(keys[0]) : wanted.search_sorted(keys[-1], side="right")]
            if len(near):
                rows = pl.int_ranges(keys.search_sorted(near), keys.search_sorted(near, side="right"), eager=True)
                parts.append(run.versions[rows.explode()])
        if not parts:
            return self._truncates
        found = pl.concat(parts, how="diagonal_relaxed")
        if thin and not len(self._truncates):
            found = thin(found.with_columns(self._widened(found, self._times)))
        names = [*self._schema, *(name for name in OPTIONAL if name in found.columns)]
        found = self._widened(found, names, coded and not len(self._truncates))
        return pl.concat([found, self._truncates], how="diagonal") if len(self._truncates) else found

    def _add(self, frames: list[pl.DataFrame]) -> None:
        """Takes the frames out of the list."""
        if not frames:
            return
        frame = pl.concat(frames, how="diagonal")
        frames.clear()
        self.head = frame[SEGMENT].to_numpy().max().item()
        truncates = pl.col(KIND) == Kind.TRUNCATE
        if frame[KIND].max() == Kind.TRUNCATE:
            self._truncates = pl.concat([self._truncates, frame.filter(truncates)], how="diagonal")
            frame = frame.filter(~truncates)
        frame = pl.DataFrame([self._narrowed(column) for column in frame])
        if len(self.shards) < len(SHARDS):
            frame = frame.filter(self._owned(frame[KEY].to_numpy(), self.shards))
        self._merge()
        if len(frame):
            self._runs.append(_Run(frame.sort(KEY).rechunk(), self.head))

    def _merge(self) -> None:
        """Merges the newest runs while they are of like size, so that there are few and each row is seldom moved."""
        count = rows = 0
        for run in reversed(self._runs):
            if count and (len(run.versions) > 2 * rows or rows + len(run.versions) > _LARGEST_RUN):
                break
            count, rows = count + 1, rows + len(run.versions)
        if count > 2:
            merged = pl.concat([run.versions for run in self._runs[-count:]], how="diagonal_relaxed")
            self._runs[-count:] = [_Run(merged.sort(KEY).rechunk(), self._runs[-1].head)]

    def _narrowed(self, column: pl.Series) -> pl.Series:
        if column.name == KEY:
            return self._number(column)
        if column.name in self._in_seconds:
            if (seconds := _as_seconds(column)) is not None:
                return seconds
            for run in self._runs:
                run.versions = run.versions.with_columns(self._widened(run.versions, [column.name]))
            self._in_seconds.remove(column.name)
        if column.name in self._texts:
            column = self._codebook.code(column).to_physical()
        return column.shrink_dtype() if column.dtype.is_integer() else column

    def _widened(self, frame: pl.DataFrame, names: Collection[str], coded: bool = False) -> pl.DataFrame:
        def widened(name: str) -> pl.Series:
            if name not in frame.columns:
                return pl.Series(name, dtype=self._schema[name]).clear(len(frame))
            if name in self._texts:
                texts = self._codebook.texts(frame[name])
                return texts if coded and name not in OPTIONAL else texts.cast(pl.String)
            column = frame[name]
            if name in self._in_seconds and column.dtype == pl.UInt32:
                column = _as_micros(column)
            return column.cast(OPTIONAL.get(name) or self._schema[name])

        return pl.DataFrame([widened(name) for name in names])

    def _number(self, keys: pl.Series) -> pl.Series:
        numbers = self._codebook.code(keys.alias(KEY)).to_physical()
        self._size = max(self._size, int(numbers.to_numpy().max(initial=0)) + bool(len(numbers)))
        return numbers

    def _distinct(self, numbers: list[pl.Series]) -> Records:
        seen = np.zeros(self._size, bool)
        for part in numbers:
            seen[part.to_numpy()] = True
        return np.flatnonzero(seen).astype(np.uint32)

    def _owned(self, records: Records, shards: Collection[int]) -> NDArray[np.bool_]:
        """A record's shard is the CRC-32 of its key, which no release changes, modulo the number of shards."""
        new = self._codebook.texts(pl.int_range(len(self._shard_of), self._size, eager=True).alias(KEY))
        sums = np.fromiter(map(zlib.crc32, new.cast(pl.String).cast(pl.Binary).to_list()), np.uint32, len(new))
        self._shard_of = np.append(self._shard_of, (sums % len(SHARDS)).astype(np.uint8))
        return np.isin(SHARDS, list(shards))[self._shard_of[records]]


@dataclass(frozen=True)
class StateView:
    """One source's view of the state stores: the versions of its records, and of those that they refer to."""

    projection: Projection
    stores: Mapping[str, StateStore]  # by table

    def touched(self, after: int, shards: Collection[int] = SHARDS) -> Records:
        """The records in `shards` that the segments after `after` change, themselves or through a reference."""
        return self.stores[self.projection.table].in_shards(self._touched(self.projection, after), shards)

    def versions(self, records: Records) -> Versions:
        """The histories of the records, with texts coded, and those of all that they ever referred to."""
        return self._gathered(self.projection, records, coded=True)

    def portions(self, records: Records, thin: Thin | None = None, through: int | None = None) -> Iterator[Versions]:
        """`versions` with plain texts, for a bounded number of records at a time. There is at least one portion.

        `thin` chooses among the records' own versions, and is not shown those from segments after `through`.
        """
        chosen = thin if not thin or through is None else lambda own: thin(own.filter(pl.col(SEGMENT) <= through))

        def bounded(portion: Records) -> Iterator[Versions]:
            versions = self._gathered(self.projection, portion, chosen)
            parts = smaller_portions(portion, versions)
            yield from chain.from_iterable(map(bounded, parts)) if parts else [versions]

        for start in range(0, max(1, len(records)), _RECORDS_AT_ONCE):
            yield from bounded(records[start : start + _RECORDS_AT_ONCE])

    def _gathered(
        self, projection: Projection, records: Records, thin: Thin | None = None, coded: bool = False
    ) -> Versions:
        own = self.stores[projection.table].versions(records, thin, coded)
        referred = {
            name: self._gathered(target, self.stores[target.table].named(own.select(key_of(fields)).to_series()))
            for name, (fields, target) in projection.references.items()
        }
        return Versions(own, referred)

    def _touched(self, projection: Projection, after: int) -> Records:
        state = self.stores[projection.table]
        records = state.changed(after)
        for fields, target in projection.references.values() if after else ():
            records = np.union1d(
                records, state.referring(fields, self.stores[target.table], self._touched(target, after))
            )
        return records


def smaller_portions(records: Records, versions: Versions) -> list[Records]:
    """The parts to take instead, if the records' `versions` refer to lists too long to copy for all. Else none."""
    needed = min(len(versions.own) * referred_items(versions) // _ITEMS_AT_ONCE + 1, len(records))
    # Few parts at a time, since most of them may not refer to the long lists at all.
    return np.array_split(records, min(needed, 8)) if needed > 1 else []


class StateStores:
    """The state stores that one scorer or reader holds from one use to the next."""

    def __init__(self) -> None:
        self._held: dict[int, StateStore] = {}

    def prepare(
        self, connection: sa.Connection, needs: Iterable[Need], shards: Collection[int] = SHARDS
    ) -> list[StateView]:
        """A view for each need, current as of the connection's snapshot."""
        needs = list(needs)
        columns: dict[int, dict[str, Type]] = {}
        heads, whole = {}, set()
        for projection, streams in needs:
            for part in projection.walk():
                stream = streams[part.table]
                columns.setdefault(stream.id, {}).update(part.columns)
                heads[stream.id] = stream.head
                if part is not projection:  # any record may be referred to
                    whole.add(stream.id)
        for number, wanted in columns.items():
            state, owned = self._held.get(number), frozenset(SHARDS if number in whole else shards)
            if (
                not state
                or not (wanted.items() <= state.columns.items() and owned <= state.shards)
                or state.head > heads[number]
            ):
                self._held[number] = StateStore(number, (state.columns if state else {}) | wanted, owned)
            self._held[number].catch_up(connection, heads[number])
        return [
            StateView(projection, {part.table: self._held[streams[part.table].id] for part in projection.walk()})
            for projection, streams in needs
        ]

    def keep_only(self, streams: Collection[int]) -> None:
        self._held = {number: state for number, state in self._held.items() if number in streams}
