"""The store as it is at one moment, for reading scores."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.definitions.model import Definitions
from scorestream.engine.entries import entries
from scorestream.engine.plan import Cut, Plan
from scorestream.engine.scripts import RunScript
from scorestream.engine.versions import Versions
from scorestream.scripts import script_runner
from scorestream.store import builds, generations, ledger, streams
from scorestream.store.builds import Build
from scorestream.store.database import Store
from scorestream.store.generations import Generation
from scorestream.store.kept import Indexes

_T = TypeVar("_T")


class Reader:
    """Gives snapshots, to any number of threads. Keep it: it holds the kept versions that a question has needed."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store, self.clock = store, clock
        self.indexes, self.indexes_lock = Indexes(), threading.RLock()

    @contextmanager
    def snapshot(self, *, building: bool = False) -> Iterator["Snapshot"]:
        """Of the served generation, or with `building` of the newest."""
        with self.store.read() as connection:
            generation = generations.active(connection)[-1] if building else generations.served(connection)
            yield Snapshot(self, connection, generation, self.clock())


@dataclass
class Snapshot:
    reader: Reader
    connection: sa.Connection
    generation: Generation
    now: int
    _entries: dict[tuple[str, Cut], pl.DataFrame] = field(default_factory=dict)
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        """The result of `work`, which is done only the first time that this snapshot sees the key."""
        if key not in self._known:
            self._known[key] = work()
        result: _T = self._known[key]
        return result

    @property
    def definitions(self) -> Definitions:
        return self.generation.definitions

    @cached_property
    def builds(self) -> dict[str, Build]:
        """By source."""
        every = builds.every(self.connection, self.generation.builds.values())
        return {source: every[number] for source, number in self.generation.builds.items()}

    @cached_property
    def streams(self) -> dict[str, streams.Stream]:
        """By table."""
        every = streams.every(self.connection)
        return {table: every[number] for table, number in self.generation.streams.items()}

    @cached_property
    def run_script(self) -> RunScript:
        return script_runner(self.reader.store, self.definitions, self.reader.clock)

    def stored_entries(self, source: str, cut: Cut) -> pl.DataFrame:
        """Those of one of the cuts in the source's plan."""
        if (source, cut) not in self._entries:
            plan = self.generation.plan(source)
            pages = ledger.entries_of(self.connection, self.builds[source].id, cut, plan.cuts[cut])
            self._entries[source, cut] = pl.concat(pages) if pages else plan.no_entries(cut)
        return self._entries[source, cut]

    def kept_versions(self, plan: Plan) -> Iterator[Versions]:
        """All that the plan's source has scored, in at least one portion of whole records."""
        segments = {shard: cursor.segment for shard, cursor in self.builds[plan.source].cursors.items()}
        with self.reader.indexes_lock:
            self.reader.indexes.keep_only({stream.id for stream in self.streams.values()})
            (kept,) = self.reader.indexes.prepare(self.connection, [(plan.reach, self.streams)])
            for segment in set(segments.values()):
                records = kept.touched(0, [shard for shard, at in segments.items() if at == segment])
                yield from (portion.through(segment) for portion in kept.portions(records))

    def computed_entries(self, plan: Plan, window: range) -> pl.DataFrame:
        """The journal of any plan for the source, from the kept versions."""
        return pl.concat(entries(plan, portion, window, self.run_script) for portion in self.kept_versions(plan))
