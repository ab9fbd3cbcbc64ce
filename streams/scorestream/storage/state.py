"""The histories that a source needs, from the state stores of its table and of those that it refers to or rolls up."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.engine.cell_limit import referred_items
from scorestream.engine.projection import Children, Projection
from scorestream.engine.versions import SEGMENT, Versions, keys_named
from scorestream.model.expressions.tree import Type
from scorestream.storage.database import Store
from scorestream.storage.lsm.state_store import StateStore, Thin
from scorestream.storage.sharding import NUMBERS, SHARDS, Records, inside, united
from scorestream.storage.streams import Stream
from scorestream.storage.undated import earliest_undated

Need = tuple[Projection, Mapping[str, Stream]]  # with the stream of each table

_RECORDS_AT_ONCE = 50_000
_LISTED_AT_ONCE = 1_000_000  # versions, whose records are listed together
_ITEMS_AT_ONCE = 10_000_000  # of lists behind references, which are copied for each version that refers to them


@dataclass(frozen=True)
class StateView:
    """One source's view of the state stores: the versions of its records, and of those that they are joined to."""

    projection: Projection
    stores: Mapping[str, StateStore]  # by table

    @property
    def own(self) -> StateStore:
        return self.stores[self.projection.table]

    def touched(self, after: int, ranges: Iterable[range] = (NUMBERS,)) -> Iterator[Records]:
        """The records in the key ranges that the segments after `after` change, themselves or through other records.

        They come in order, a bounded number at a time, and are looked for only when they are asked for.
        """
        reached = self._reached(self.projection, after)
        for keys in (keys for one in ranges for keys in self.own.key_ranges(one, after, _LISTED_AT_ONCE)):
            changed = self.own.changed(after, keys)
            yield united([changed, inside(reached, keys)]) if len(reached) else changed

    def versions(self, records: Records) -> Versions:
        """The histories of the records, with texts coded, and of all that they ever referred to or had as children."""
        return self._gathered(self.projection, records, coded=True)

    def portions(
        self, records: Iterable[Records], thin: Thin | None = None, through: int | None = None, coded: bool = False
    ) -> Iterator[Versions]:
        """`versions`, by default with plain texts, in at least one portion of a bounded number of records.

        `thin` chooses among the records' own versions, and is not shown those from segments after `through`.
        """
        chosen = thin if not thin or through is None else lambda own: thin(own.filter(pl.col(SEGMENT) <= through))

        def bounded(portion: Records) -> Iterator[Versions]:
            versions = self._gathered(self.projection, portion, chosen, coded)
            parts = smaller_portions(portion, versions)
            yield from chain.from_iterable(map(bounded, parts)) if parts else [versions]

        waiting, is_first = united([]), True
        for some in records:
            waiting = united([waiting, some])
            while len(waiting) >= _RECORDS_AT_ONCE:
                yield from bounded(waiting[:_RECORDS_AT_ONCE])
                waiting, is_first = waiting[_RECORDS_AT_ONCE:], False
        if len(waiting) or is_first:
            yield from bounded(waiting)

    def _gathered(
        self, projection: Projection, records: Records, thin: Thin | None = None, coded: bool = False
    ) -> Versions:
        own = self.stores[projection.table].versions(records, thin, coded)
        referred = {
            name: self._gathered(target, self.stores[target.table].named(keys_named(own, fields)))
            for name, (fields, target) in projection.references.items()
        }
        for name, children in projection.children.items():
            target, store = children.projection, self.stores[children.projection.table]
            found = self._gathered(target, store.referring(children.fields, records), coded=coded)
            earliest = earliest_undated(store, found.own) if target.backfilled else {}
            referred[name] = replace(found, earliest_undated=earliest)
        return Versions(own, referred)

    def _touched(self, projection: Projection, after: int) -> Records:
        return united([self.stores[projection.table].changed(after), self._reached(projection, after)])

    def _reached(self, projection: Projection, after: int) -> Records:
        """The table's records that those segments change through other tables."""
        if not after:
            return united([])
        state, references = self.stores[projection.table], projection.references.values()
        referring = (state.referring(fields, self._touched(target, after)) for fields, target in references)
        parents = (self._parents(state, children, after) for children in projection.children.values())
        return united(chain(referring, *parents))

    def _parents(self, parents: StateStore, children: Children, after: int) -> Iterator[Records]:
        """All that a changed child has ever named. A change that moves an undated table's start may bear on any."""
        store = self.stores[children.projection.table]
        for versions in store.in_portions(self._touched(children.projection, after)):
            earliest = earliest_undated(store, versions) if children.projection.backfilled else {}
            before = [at for segment, at in earliest.items() if segment <= after]
            if before and any(at != before[-1] for segment, at in earliest.items() if segment > after):
                yield parents.changed(0)
                return
            yield parents.named(keys_named(versions, children.fields))


def smaller_portions(records: Records, versions: Versions) -> list[Records]:
    """The parts to take instead, if the records' `versions` refer to lists too long to copy for all. Else none."""
    needed = min(len(versions.own) * referred_items(versions) // _ITEMS_AT_ONCE + 1, len(records))
    # Few parts at a time, since most of them may not refer to the long lists at all.
    return np.array_split(records, min(needed, 8)) if needed > 1 else []


class StateStores:
    """The state stores that one scorer or reader holds from one use to the next."""

    def __init__(self, store: Store) -> None:
        self._store, self._held = store, dict[int, StateStore]()

    def prepare(
        self, connection: sa.Connection, needs: Iterable[Need], shards: Collection[int] = SHARDS, *, wholly: bool = True
    ) -> list[StateView]:
        """A view for each need, as of the connection's snapshot.

        Unless `wholly`, it loads a bounded amount, and gives no views while some is left.
        """
        needs = list(needs)
        columns: dict[int, dict[str, Type]] = {}
        read, whole = {}, set()
        for projection, streams in needs:
            for part in projection.walk():
                stream = read[streams[part.table].id] = streams[part.table]
                columns.setdefault(stream.id, {}).update(part.columns)
                if part is not projection:  # any record may be referred to, or be a child
                    whole.add(stream.id)
        for number, wanted in columns.items():
            state = self._held.get(number)
            # With all the stream's columns, one set of files serves the scorer, a rebuild and the record lists.
            if not state or not wanted.items() <= state.stored.items():
                stored = read[number].columns | (state.stored if state else {}) | wanted
                state = self._held[number] = StateStore(self._store, number, stored)
            state.columns = wanted
            if not state.catch_up(connection, read[number].head, SHARDS if number in whole else shards, wholly=wholly):
                return []
        return [
            StateView(projection, {part.table: self._held[streams[part.table].id] for part in projection.walk()})
            for projection, streams in needs
        ]

    def keep_only(self, streams: Collection[int]) -> None:
        self._held = {number: state for number, state in self._held.items() if number in streams}
