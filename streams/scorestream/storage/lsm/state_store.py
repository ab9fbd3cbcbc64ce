"""A state store: the histories of a stream's records, each found without a scan."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import TypeVar

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.columns import replaced
from scorestream.engine.numbering import decoded
from scorestream.engine.ranges import numbers_between
from scorestream.engine.versions import ABSENT, KEY, KIND, OPTIONAL, SCHEMA, SEGMENT, Kind, gives_part_of, key_of
from scorestream.model.expressions.tree import DTYPES, Type
from scorestream.storage import segments, sharding
from scorestream.storage.database import Store, StoreAway
from scorestream.storage.lsm import layout
from scorestream.storage.lsm.files import Arrays, Damaged
from scorestream.storage.lsm.layout import Part
from scorestream.storage.lsm.runs import Label, Run, arrays_of, stacked
from scorestream.storage.lsm.tree import Tree, digest, folder_for, truncates_of
from scorestream.storage.sharding import NUMBERS, SHARDS, Records, inside, overlap, ranges_of, shards_of, united

Thin = Callable[[pl.DataFrame], pl.DataFrame]  # leaves out versions that are not needed; it sees KEY as a number

_ROWS_AT_ONCE = 250_000
_RECORDS_AT_ONCE = 50_000
_STORED_AT_ONCE = 8 << 20  # bytes of segments, for wide versions
_MERGED_FOR_EACH = 5  # versions that may be merged for each that was loaded, which is more than is needed
_ANY_RECORD = 0  # stands in an index for whatever a version refers to that gives only a part of the key

_T = TypeVar("_T")


class StateStore:
    """Keeps the `stored` columns, which may be more than are read. Not for use by two threads at once."""

    def __init__(self, store: Store, stream: int, stored: Mapping[str, Type]) -> None:
        self.stream, self.stored, self.columns = stream, dict(stored), dict(stored)
        self.head = self.purged = 0  # the last segment and the stamp of the last purge, as of `catch_up`
        self._store = store
        self._tree = Tree(store, stream, folder_for(store, stream, sorted(stored.items())))
        self.folder = self._tree.folder
        self._ranges: Sequence[range] = [NUMBERS]
        self._stacks: list[layout.Stack] = []
        self._parts: list[Part] = []
        self._indexed: set[tuple[str, ...]] = set()  # the fields of the references that have been followed back
        self._connection: sa.Connection | None = None
        self._credit = 0.0  # versions that may yet be merged

    def catch_up(
        self, connection: sa.Connection, head: int, shards: Collection[int] = SHARDS, *, wholly: bool = True
    ) -> bool:
        """Makes it hold the shards as of `head`, which is the stream's as read through this connection.

        Unless `wholly`, it loads a bounded amount, and gives False if some is left.
        """
        self._connection, self.head, self._ranges = connection, head, ranges_of(frozenset(shards))
        self.purged = self._tree.refresh(connection)
        self._arrange()
        return self._fill(connection, wholly)

    @property
    def epoch(self) -> object:
        """What was worked out from the versions up to some segment holds for as long as this stays the same."""
        return self._tree.timeline, self.purged

    def key_ranges(self, keys: range, after: int, most: int) -> list[range]:
        """Parts of the key range, each with about `most` versions from the segments after `after`, or fewer."""
        runs = [part.run for part in self._parts if part.run.label.through > after and overlap(part.keys, keys)]
        rows = sum(run.label.rows * len(overlap(run.keys, keys)) / len(run.keys) for run in set(runs))
        return sharding.divided(keys, rows, most)

    def changed(self, after: int, keys: range = NUMBERS) -> Records:
        """The records in the key range that the segments after `after` touch."""

        def found() -> Records:
            truncates = self._truncates()
            since = 0 if len(truncates) and (truncates[SEGMENT] > after).any() else after
            return united(
                run.records_in(shared, max(since, begun))
                for run, own, begun in self._parts
                if run.label.through > since and (shared := overlap(own, keys))
            )

        return self._mending(found)

    def named(self, keys: pl.Series) -> Records:
        """The records with those keys, whether or not they have versions."""
        return sharding.named(keys)

    def referring(self, fields: tuple[str, ...], records: Records) -> Records:
        """Our records of which some version's `fields` are the key of one of `records`, which are another table's.

        A record with a version that gives only some of the fields may refer to any.
        """
        self._indexed.add(fields)
        if len(fields) > 1 and len(records):
            records = united([records, np.array([_ANY_RECORD], np.uint32)])

        def found() -> Iterator[Records]:
            for run, keys, _ in self._parts if len(records) else ():
                index = self._index(run, fields)
                theirs, ours = index["theirs"].to_numpy(), index["ours"].to_numpy()
                rows = numbers_between(theirs.searchsorted(records), theirs.searchsorted(records, "right"))
                yield inside(np.sort(ours[rows]), keys)

        return self._mending(lambda: united(found()))

    def versions(self, records: Records, thin: Thin | None = None, coded: bool = False) -> pl.DataFrame:
        """All versions of the records, and the table's truncates, with SEGMENT. `thin` may leave some out.

        With `coded`, KEY and the text fields may be categoricals, on which the engine is quicker.
        """
        schema = _schema(self.columns)
        names = [*schema, *OPTIONAL]

        def found() -> tuple[pl.DataFrame, pl.DataFrame]:
            parts = [
                taken
                for run, keys, after in self._parts
                if after < self.head and len(own := inside(records, keys))
                if (taken := run.take(run.rows_of(own), names, range(after + 1, self.head + 1)))
            ]
            return stacked(parts, schema) if parts else pl.DataFrame(schema=schema), self._truncates()

        versions, truncates = self._mending(found)
        if len(truncates):
            return pl.concat(
                [decoded(versions), truncates.select(pl.selectors.by_name(names, require_all=False))], how="diagonal"
            )
        if thin and len(versions):
            keys = versions[KEY]
            versions = thin(replaced(versions, keys.to_physical()))
            versions = replaced(versions, versions[KEY].cat.to(keys.dtype))
        texts = (column for column in versions if isinstance(column.dtype, pl.Categorical))
        return replaced(versions, *(one.cast(pl.String) for one in texts if not coded or one.name in OPTIONAL))

    def in_portions(self, records: Records) -> Iterator[pl.DataFrame]:
        """`versions`, coded, for a bounded number of the records at a time."""
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            yield self.versions(records[start : start + _RECORDS_AT_ONCE], coded=True)

    def _truncates(self) -> pl.DataFrame:
        truncates = truncates_of(self._parts)
        return truncates.filter(pl.col(SEGMENT) <= self.head) if len(truncates) else truncates

    def _arrange(self) -> None:
        self._stacks = layout.stacks(self._tree.runs, self._ranges, self.head)
        self._parts = layout.parts_of(self._stacks)

    def _mending(self, read: Callable[[], _T]) -> _T:
        while True:
            try:
                return read()
            except Damaged as damaged:
                self._tree.discard(damaged)
                # A snapshot that is still open has the stream even if a swap has dropped it since.
                held = self._connection
                with nullcontext(held) if held and not held.closed else self._store.read() as connection:
                    self.purged = self._tree.refresh(connection)
                    self._arrange()
                    self._fill(connection, wholly=True)

    def _fill(self, connection: sa.Connection, wholly: bool) -> bool:
        """Merges come first, so that the newest versions stay in small runs until they have been scored."""
        loaded, self._credit = 0, max(self._credit, 1)
        while True:
            try:
                while self._credit > 0 and (merge := layout.next_merge(self._stacks)):
                    self._tree.merge(merge)
                    self._credit -= sum(part.run.label.rows * part.share for part in merge.parts)
                    self._arrange()
                for run in {part.run for part in self._parts if part.run.file} if self._indexed else ():
                    for fields in self._indexed - run.indexes.keys():
                        self._index(run, fields)
            except Damaged as damaged:
                self._tree.discard(damaged)
                self._arrange()
            self._credit = min(self._credit, 0)
            if not (gaps := {at: keys for at, keys in layout.gaps(self._stacks).items() if at[0] < self.head}):
                return True
            if loaded >= _ROWS_AT_ONCE and not wholly:
                return False
            after, through = min(gaps)
            loaded += (rows := self._load(connection, gaps[after, through], after, min(through, self.head)))
            self._credit += _MERGED_FOR_EACH * rows
            self._arrange()
            if not any(first < self.head for first, _ in layout.gaps(self._stacks)):
                return True

    def _load(self, connection: sa.Connection, ranges: list[range], after: int, through: int) -> int:
        """Makes runs of the first of the segments, as many as are read at once. Gives how many versions it read."""
        shards = {shard for keys in ranges for shard in shards_of(keys)}
        chosen, rows, size, number = [], 0, 0, after
        for number, stored in groupby(segments.following(connection, self.stream, after), lambda one: one.number):
            chosen += (own := [one for one in stored if not shards.isdisjoint(one.shards)])
            rows, size = rows + sum(one.rows for one in own), size + sum(one.size for one in own)
            if number >= through or rows >= _ROWS_AT_ONCE or size >= _STORED_AT_ONCE:
                break
        through = min(number, through)
        if through == after or (stamp := segments.stamp(connection, self.stream, through)) is None:
            raise StoreAway("the table's versions were replaced while they were being read")
        names = [*_schema(self.stored).keys() - {SEGMENT}, *OPTIONAL]
        frames = [segments.read_one(connection, self.stream, one, names, after) for one in chosen]
        versions = pl.concat(frames, how="diagonal") if frames else pl.DataFrame(schema=_schema({}))
        if number > through:
            versions = versions.filter(pl.col(SEGMENT) <= through)
        truncates = pl.DataFrame()
        if (is_truncate := versions[KIND] == Kind.TRUNCATE).any():
            truncates, versions = versions.filter(is_truncate), versions.filter(~is_truncate)
        labels = [Label(keys.start, keys.stop, after, through, stamp, self.purged, 0, 0) for keys in ranges]
        before_a_file = any(part.run.file and part.after >= through for part in self._parts)
        self._tree.add(versions, truncates, labels, saved=before_a_file)
        return len(versions)

    def _index(self, run: Run, fields: tuple[str, ...]) -> Arrays:
        """The run's records, sorted by those that they refer to. That of a file is saved beside it."""
        if fields not in run.indexes:
            label = f"index-{run.label}-{digest(*fields)}"
            if run.file and (saved := self.folder.read(label)):
                run.indexes[fields] = saved
            else:
                arrays = _sorted_by_reference(run, {name: DTYPES[self.stored[name]] for name in fields})
                run.indexes[fields] = (run.file and self.folder.save(label, arrays)) or arrays
        return arrays_of(run.indexes[fields])


def _schema(columns: Mapping[str, Type]) -> dict[str, pl.DataType]:
    return {**SCHEMA, SEGMENT: pl.Int64()} | {name: DTYPES[kind] for name, kind in columns.items()}


def _sorted_by_reference(run: Run, fields: Mapping[str, pl.DataType]) -> Arrays:
    pairs = np.empty(0, np.uint64)
    if taken := run.take(run.rows_within(run.keys), [KEY, ABSENT, *fields], range(run.label.through + 1)):
        versions = decoded(stacked([taken], fields))
        keys, ours = versions.select(key_of(fields)).to_series(), run.numbers()
        given = keys.is_not_null().to_numpy()
        theirs = sharding.numbers_of(keys.drop_nulls()).astype(np.uint64)
        pairs = theirs << np.uint64(32) | ours[given]
        unsure = ours[gives_part_of(versions, list(fields)).to_numpy()].astype(np.uint64)
        pairs = np.unique(np.append(pairs, np.uint64(_ANY_RECORD << 32) | unsure))
    return {"theirs": pl.Series((pairs >> np.uint64(32)).astype(np.uint32)), "ours": pl.Series(pairs.astype(np.uint32))}
