"""The kept versions that a source needs for some of its records, across the tables that it refers to."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.reach import Reach
from scorestream.engine.versions import SEGMENT, Versions, key_of
from scorestream.model.expressions.tree import Type
from scorestream.storage.builds import SHARDS
from scorestream.storage.index import Index, Records, Thin
from scorestream.storage.streams import Stream

Need = tuple[Reach, Mapping[str, Stream]]  # with the stream of each table

_RECORDS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Kept:
    """One source's view of the indexes."""

    reach: Reach
    indexes: Mapping[str, Index]  # by table

    def touched(self, after: int, shards: Collection[int] = SHARDS) -> Records:
        """The records in `shards` that the segments after `after` change, themselves or through a reference."""
        return self.indexes[self.reach.table].in_shards(self._touched(self.reach, after), shards)

    def versions(self, records: Records) -> Versions:
        """The histories of the records, with texts coded, and those of all that they ever referred to."""
        return self._gathered(self.reach, records, coded=True)

    def portions(self, records: Records, thin: Thin | None = None, through: int | None = None) -> Iterator[Versions]:
        """`versions` with plain texts, for a bounded number of records at a time. There is at least one portion.

        `thin` chooses among the records' own versions, and is not shown those from segments after `through`.
        """
        chosen = thin if not thin or through is None else lambda own: thin(own.filter(pl.col(SEGMENT) <= through))
        for start in range(0, max(1, len(records)), _RECORDS_AT_ONCE):
            yield self._gathered(self.reach, records[start : start + _RECORDS_AT_ONCE], chosen)

    def _gathered(self, reach: Reach, records: Records, thin: Thin | None = None, coded: bool = False) -> Versions:
        own = self.indexes[reach.table].versions(records, thin, coded)
        referred = {
            name: self._gathered(target, self.indexes[target.table].named(own.select(key_of(fields)).to_series()))
            for name, (fields, target) in reach.references.items()
        }
        return Versions(own, referred)

    def _touched(self, reach: Reach, after: int) -> Records:
        index = self.indexes[reach.table]
        records = index.changed(after)
        for fields, target in reach.references.values() if after else ():
            records = np.union1d(
                records, index.referring(fields, self.indexes[target.table], self._touched(target, after))
            )
        return records


class Indexes:
    """The indexes that one scorer or reader holds from one use to the next."""

    def __init__(self) -> None:
        self._held: dict[int, Index] = {}

    def prepare(self, connection: sa.Connection, needs: Iterable[Need], shards: Collection[int] = SHARDS) -> list[Kept]:
        """A view for each need, current as of the connection's snapshot."""
        needs = list(needs)
        columns: dict[int, dict[str, Type]] = {}
        heads, whole = {}, set()
        for reach, streams in needs:
            for part in reach.walk():
                stream = streams[part.table]
                columns.setdefault(stream.id, {}).update(part.columns)
                heads[stream.id] = stream.head
                if part is not reach:  # any record may be referred to
                    whole.add(stream.id)
        for number, wanted in columns.items():
            index, owned = self._held.get(number), frozenset(SHARDS if number in whole else shards)
            if (
                not index
                or not (wanted.items() <= index.columns.items() and owned <= index.shards)
                or index.head > heads[number]
            ):
                self._held[number] = Index(number, (index.columns if index else {}) | wanted, owned)
            self._held[number].catch_up(connection, heads[number])
        return [
            Kept(reach, {part.table: self._held[streams[part.table].id] for part in reach.walk()})
            for reach, streams in needs
        ]

    def keep_only(self, streams: Collection[int]) -> None:
        self._held = {number: index for number, index in self._held.items() if number in streams}
