"""The store as it is at one moment, for reading scores."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import closing, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import polars as pl
import sqlalchemy as sa

from scorestream.clock import Clock
from scorestream.engine.caveats import starts_in
from scorestream.engine.deltas import deltas
from scorestream.engine.numbering import decoded
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import Grouping, Plan
from scorestream.engine.projection import Projection
from scorestream.engine.scripts import RunScript
from scorestream.engine.spans import BACKFILL
from scorestream.engine.thinning import thinned
from scorestream.engine.versions import Versions
from scorestream.model.definitions.model import Definitions
from scorestream.query.cache import Cache
from scorestream.query.retention import still_wanted
from scorestream.query.scripts import script_runner
from scorestream.query.stored_deltas import StoredDeltas, with_backfill_of
from scorestream.storage import (
    builds,
    closings,
    cutoffs,
    entered,
    erasures,
    generations,
    pulls,
    seen_time,
    streams,
)
from scorestream.storage.builds import Build
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation
from scorestream.storage.levels import EVERY_PERIOD
from scorestream.storage.lsm.state_store import Thin
from scorestream.storage.lsm.tree import sweep
from scorestream.storage.sharding import Records, inside
from scorestream.storage.state import StateStores, StateView

_T = TypeVar("_T")

_MOST_LOG_BYTES = 192 * 2**20


class Reader:
    """Gives snapshots, to any number of threads. Keep it: it holds the blocks and versions that were last needed."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store, self.clock = store, clock
        self.state_stores, self.state_lock = StateStores(store), threading.RLock()
        self.cache, self._epoch = Cache(), store.epoch
        self.logs = Cache(_MOST_LOG_BYTES)  # each took a pass over a table, so no cheaper result may push it out

    def follow_epoch(self) -> None:
        """Forgets all that it holds if the database may have gone back, since that gives its numbers out again."""
        if (epoch := self.store.epoch) != self._epoch:
            self.cache, self.state_stores, self._epoch = Cache(), StateStores(self.store), epoch
            self.logs = Cache(_MOST_LOG_BYTES)

    def apart(self, key: Hashable) -> "Reader":
        """The same reader, but that its cached results are told from all others by the `key`."""
        reader = copy(self)
        reader.cache, reader.logs = self.cache.under(key), self.logs.under(key)
        return reader

    @contextmanager
    def snapshot(self, *, building: bool = False) -> Iterator["Snapshot"]:
        """Of the served generation, or with `building` of the newest."""
        with self.store.read() as connection:
            self.follow_epoch()
            generation = generations.active(connection)[-1] if building else generations.served(connection)
            with closing(Snapshot(self, connection, generation, self.clock())) as snapshot:
                yield snapshot

    def sweep(self) -> None:
        """Lets go of dropped streams, and clears erased records from the state folder. Call it now and then."""
        with self.store.read() as connection:
            every = streams.every(connection)
        with self.state_lock:
            self.state_stores.keep_only(every)
        sweep(self.store)


class Variant(NamedTuple):
    """How a reader wants to depart from the definitions. See `variants.py`."""

    frequency: str | None = None
    shifts: str | None = None
    zone: str | None = None
    current: bool = False  # closed periods follow later changes


@dataclass
class Snapshot:
    reader: Reader
    connection: sa.Connection
    generation: Generation
    now: int
    variant: Variant = field(default_factory=Variant)
    unvaried: "Snapshot | None" = None  # if it has a variant, the same without
    shares_deltas: bool = False  # many questions will be asked of it; see `shared_deltas.py`
    expected_sources: Collection[str] = ()  # those that the questions will be about, if that is known
    cache: Cache = field(default_factory=Cache)  # like `once`, for results too large to keep them all
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def close(self) -> None:
        """Lets go of its results. Some refer back to it, so all would otherwise wait for the cycle collector."""
        for derived in (one for one in self._known.values() if isinstance(one, Snapshot)):
            derived.close()
        self.cache, self._known = Cache(), {}

    def derived(self, key: Hashable, **changes: Any) -> Self:
        """With other fields, and with results of its own. The reader keeps those under the `key`."""
        return replace(self, reader=self.reader.apart(key), cache=Cache(), _known={}, **changes)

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
        if any(one.scored.watermark > self.now + seen_time.SKEW for one in every.values()):
            every = {number: self._without_future(build) for number, build in every.items()}
        return {source: every[number] for source, number in self.generation.builds.items()}

    @cached_property
    def streams(self) -> dict[str, streams.Stream]:
        """By table."""
        every = streams.every(self.connection)
        return {table: every[number] for table, number in self.generation.streams.items()}

    @cached_property
    def run_script(self) -> RunScript:
        return script_runner(self.reader.store, self.definitions, self.reader.clock)

    @cached_property
    def entered_revision(self) -> int:
        return entered.revision(self.connection)

    def pull_problem(self, table: str) -> str | None:
        """Why the table's last poll failed, if it is pulled."""
        pull = pulls.every(self.connection).get(table) if self.definitions.tables[table].pull else None
        return pull.blocked_reason if pull else None

    @cached_property
    def closings_revision(self) -> int:
        return closings.revision(self.connection)

    def present_name(self, indicator: str) -> str:
        """The name under which the store knows it. It differs only in a snapshot of the past."""
        return indicator

    def cutoff(self, indicator: str) -> int | None:
        """It has no score for a period that starts before this instant: by its own cutoff, its build's or a table's."""
        return self.once(("cutoff", indicator), partial(self._cutoff, indicator))

    def _cutoff(self, indicator: str) -> int | None:
        own, by_table = self._cutoffs
        source = self.definitions.indicators[indicator].source
        tables = (part.table for part in self.generation.plan(source).projection.walk()) if source else ()
        cleaned = self.builds[source].cleaned_before if source else None
        return max(filter(None, (own.get(indicator), cleaned, *map(by_table.get, tables))), default=None)

    @cached_property
    def _cutoffs(self) -> tuple[dict[str, int], dict[str, int]]:
        """By indicator and by table. A dry run stores no lower cutoffs, but is read as if it had."""
        own = cutoffs.every(self.connection)
        if self.generation.held:
            own = still_wanted(self.definitions, own, self.now)
        return own, erasures.version_cutoffs(self.connection)

    def stored(self, source: str, *, every_backfill: bool = False) -> StoredDeltas:
        """The deltas of the groupings in the source's plan, compacted or not."""
        every = self.once(("deltas", source), partial(self._stored, source))
        start = None if every_backfill else self._backfill_start(source)
        return every if start is None else self.once(("deltas", source, start), lambda: replace(every, start=start))

    def stored_deltas(self, source: str, grouping: Grouping, window: range) -> pl.DataFrame:
        """See `StoredDeltas.during`."""
        return self.stored(source).during(grouping, window)

    def starts(self, source: str) -> dict[tuple[str, ...], int]:
        """The period of the start of each undated table that the source reads, by the references that lead to it."""
        plan = self.generation.plan(source)

        def work() -> dict[tuple[str, ...], int]:
            return starts_in(self.stored(source, every_backfill=True).during(plan.caveats, EVERY_PERIOD[NEVER:]))

        return self.once(("starts", source), work) if any(part.undated for part in plan.projection.walk()) else {}

    def without_later_backfill(self, source: str, frame: pl.DataFrame) -> pl.DataFrame:
        """See `with_backfill_of`."""
        return with_backfill_of(self._backfill_start(source), frame) if BACKFILL in frame.columns else frame

    def current_versions(
        self, projection: Projection, thin: Thin | None = None, *, coded: bool = False
    ) -> Iterator[Versions]:
        """All that a table has taken in, in at least one portion of whole records. See `StateView.portions`."""
        with self.state_view(projection) as view:
            yield from view.portions(view.touched(0), thin, coded=coded)

    def keeps(self, projection: Projection) -> bool:
        """Whether the tables have all that it reads. Only a snapshot of the past may find that they have not."""
        return True

    def segments(self, source: str) -> dict[int, list[range]]:
        """By the last segment that the source has scored for them, the key ranges."""
        return self.builds[source].segments

    def kept_versions(self, plan: Plan, window: range, records: Records | None = None) -> Iterator[Versions]:
        """Those that the plan's source has scored and that bear on the window, in at least one portion of records.

        Their texts may be coded, in each portion by other numbers.
        """
        thin, others = partial(thinned, plan, window), self.unscored_heads(plan)
        with self.state_view(plan.projection) as view:
            for segment, ranges in self.segments(plan.source).items():
                wanted = view.touched(0, ranges) if records is None else (inside(records, keys) for keys in ranges)
                for portion in view.portions(wanted, thin, segment, coded=True):
                    yield plan.projection.through(portion, segment, others)

    def unscored_heads(self, plan: Plan) -> dict[str, int]:
        """The last segment of each table that the plan reads and its source does not, as another breakdown may."""
        scored = {part.table for part in self.generation.plan(plan.source).projection.walk()}
        tables = sorted({part.table for part in plan.projection.walk()} - scored)
        return {table: self.streams[table].head for table in tables}

    def watermark(self, plan: Plan) -> int:
        """All input from before this instant is in the plan's scores."""
        others = (until for table in self.unscored_heads(plan) if (until := self.awaited(table)) is not None)
        return min([self.builds[plan.source].scored.watermark, *others])

    def awaited(self, table: str) -> int | None:
        """Its watermark, if the scores of other tables wait for it."""
        stream, spec = self.streams[table], self.definitions.tables[table]
        return stream.read_until(spec) if stream.is_awaited(spec) else None

    def computed_deltas(self, plan: Plan, window: range, records: Records | None = None) -> pl.DataFrame:
        """The delta log of any plan for the source, from the kept versions of those records or of all."""
        portions = self.kept_versions(plan, window, records)
        return pl.concat(decoded(deltas(plan, portion, window, self.run_script)) for portion in portions)

    def _without_future(self, build: Build) -> Build:
        """A clock that was ahead makes nothing final, also before a writer has taken its watermarks back."""
        verdict = self.once("clock", partial(seen_time.judge, self.connection, self.now))
        if not verdict.was_ahead:
            return build
        passed = min(self.now, verdict.seen.before or self.now)
        ahead = {shard: at for shard, at in build.cursors.items() if at.watermark > self.now + seen_time.SKEW}
        return replace(build, cursors=build.cursors | {n: at._replace(watermark=passed) for n, at in ahead.items()})

    @contextmanager
    def state_view(self, projection: Projection) -> Iterator[StateView]:
        with self.reader.state_lock:
            self.reader.state_stores.keep_only({stream.id for stream in self.streams.values()})
            yield self.reader.state_stores.prepare(self.connection, [(projection, self.streams)])[0]

    def _backfill_start(self, source: str) -> int | None:
        return self.starts(source).get(()) if BACKFILL in self.generation.plan(source).dimensions else None

    def _stored(self, source: str) -> StoredDeltas:
        plan, build, instead = self.generation.plan(source), self.builds[source], None
        live = plan.periods.holding(self.now)
        if build.plan != plan.fingerprint:  # another release made its blocks, or this is a variant
            window = range(live + 1)
            version = (plan.fingerprint, window, self.segments(source))
            work = partial(self.computed_deltas, plan, window)
            instead = self.reader.cache.recall(("unstored", build.id), version, work)
        return StoredDeltas(self.connection, self.reader.cache, plan, build.id, live, instead)
