"""Scoring: turns the versions that intake has committed into deltas, and moves each build's cursors past them.

A step finds each build's `TargetCursor`, makes a `ScoringTask` for the shards that are behind it, computes the tasks
from a snapshot, and commits them together.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock
from scorestream.engine.changed_periods import changed_periods
from scorestream.engine.deltas import changes, deltas
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import Plan
from scorestream.engine.scripts import RunScript
from scorestream.engine.update import Update
from scorestream.pipeline.failures import BuildFailed, contained
from scorestream.query.scripts import ScriptHalted, script_runner
from scorestream.storage import aggregates, builds, generations, streams
from scorestream.storage.builds import SHARDS, Build, Cursor
from scorestream.storage.database import Store
from scorestream.storage.frames import Packed, pack
from scorestream.storage.generations import Generation
from scorestream.storage.state import Records, StateStores, StateView, smaller_portions

_RECORDS_A_STEP = 100_000  # so that a rebuild does not hold up the served builds
_RECORDS_AT_ONCE = 25_000  # more take longer for each, and much memory
_THREADS = 2

Halt = ScriptHalted | BuildFailed

log = logging.getLogger(__name__)

# Scoring has new work only when one of these figures changes, or as time passes.
_SUMMARY = sa.select(
    sa.select(sa.func.max(generations.generations.c.id)).scalar_subquery(),
    sa.func.sum(streams.streams.c.head),
    sa.func.sum(streams.streams.c.read_until % 2**40),
    sa.func.sum(streams.streams.c.pulled_until % 2**40),
    sa.func.max(streams.streams.c.resumed_at),
    sa.func.count().filter(streams.streams.c.settled),
)


@dataclass(frozen=True)
class TargetCursor:
    """Where a build's cursors would be if nothing were left to score."""

    generation: Generation
    plan: Plan
    build: Build
    streams: dict[str, streams.Stream]  # by table
    cursor: Cursor

    def behind(self, shards: Collection[int] = SHARDS) -> dict[Cursor, list[int]]:
        """Those of the shards that have not reached it, by where they are."""
        found = defaultdict(list)
        for shard in sorted(shards):
            if self.beyond(at := self.build.cursors[shard]) != at:
                found[at].append(shard)
        return found

    def beyond(self, cursor: Cursor) -> Cursor:
        """No part goes back, though workers' clocks differ."""
        return Cursor(*map(max, cursor, self.cursor))


def target_cursors(connection: sa.Connection, now: int) -> list[TargetCursor]:
    """One for each build that this release can score, the served ones first."""
    every_stream, every_build = streams.every(connection), builds.every(connection)
    found: dict[int, TargetCursor] = {}
    for generation in generations.active(connection):
        for source, number in generation.builds.items():
            plan, build = generation.plan(source), every_build[number]
            read = {part.table: every_stream[generation.streams[part.table]] for part in plan.projection.walk()}
            if build.plan != plan.fingerprint or not all(stream.settled for stream in read.values()):
                continue
            # A referenced table that comes only from files would otherwise keep every later period live.
            tables, own = generation.definitions.tables, plan.projection.table
            fed = {name for name in read if name == own or tables[name].topics or tables[name].pull}
            awaited = (s.read_until(tables[name]) for name, s in read.items() if name in fed or not s.watermark)
            horizon = plan.periods.holding(now) + 2 if plan.by_period else NEVER
            cursor = Cursor(max(stream.head for stream in read.values()), horizon, min(awaited))
            found.setdefault(number, TargetCursor(generation, plan, build, read, cursor))
    return list(found.values())


@dataclass
class ScoringTask:
    """The blocks of deltas that take some shards of a build from the cursor `old` to their target."""

    target: TargetCursor
    view: StateView
    old: Cursor
    shards: list[int]
    run: RunScript
    blocks: list[tuple[list[range], Packed]] = field(default_factory=list)  # each with the periods that it changes
    halted: Halt | None = None  # then it must not be committed

    @property
    def new(self) -> Cursor:
        return self.target.beyond(self.old)

    @property
    def need(self) -> object:
        """Equal for tasks that need the same versions, as those of one table's sources mostly do."""
        projection, has_news = self.view.projection, self.old.segment < self.target.cursor.segment
        return (*self.view.stores.values(), repr(projection.references), self.old.segment, has_news, *self.shards)

    def add(self, compute: Callable[[], pl.DataFrame]) -> None:
        try:
            with contained():
                if not self.halted and len(delta_log := compute()):
                    self.blocks.append((changed_periods(self.target.plan, delta_log), pack(delta_log)))
        except (ScriptHalted, BuildFailed) as halted:
            halted.__cause__ = halted.__context__ = None  # their frames hold the versions
            self.halted = halted.with_traceback(None)


def _compute_together(tasks: list[ScoringTask]) -> None:
    """Computes tasks that have the same `need`. If there is much to score, they keep only some of their shards."""
    first = tasks[0]
    view, after, shards = first.view, first.old.segment, first.shards
    state = view.stores[view.projection.table]
    records = view.touched(after, shards) if after < first.target.cursor.segment else np.empty(0, np.uint32)
    if len(records) > _RECORDS_A_STEP:
        shards = shards[: max(1, len(shards) * _RECORDS_A_STEP // len(records))]
        records = state.in_shards(records, shards)
    for task in tasks:
        task.shards = shards
        _extend_horizon(task)
    fetching = threading.Lock()

    def score(portion: Records) -> None:
        with fetching:
            versions = view.versions(portion)
        if parts := smaller_portions(portion, versions):
            for part in parts:
                score(part)
            return
        update = Update(versions.through(after), versions, state.columns)
        for task in tasks:
            task.add(partial(changes, task.target.plan, update, range(task.new.horizon), task.run))

    portions = np.array_split(records, -(-len(records) // _RECORDS_AT_ONCE)) if len(records) else []
    # A script has one process, and its errors are counted in order.
    if len(portions) < 2 or any(task.target.generation.definitions.scripts for task in tasks):
        for portion in portions:
            score(portion)
    else:
        with ThreadPoolExecutor(_THREADS, "scoring") as threads:
            list(threads.map(score, portions))


def _extend_horizon(task: ScoringTask) -> None:
    old, new, view = task.old, task.new, task.view
    if old.segment and old.horizon < new.horizon:
        for versions in view.portions(view.touched(0, task.shards)):
            window = range(old.horizon, new.horizon)
            task.add(partial(deltas, task.target.plan, versions.through(old.segment), window, task.run))


class Scorer:
    """Any number may run at once, on any shards: a commit holds only if the cursors are where it found them.

    Scripts' errors count from `run_began`, else by the hour.
    """

    def __init__(self, store: Store, clock: Clock, run_began: int | None = None) -> None:
        self._store, self._clock, self._run_began = store, clock, run_began
        self.halted: dict[int, Halt] = {}  # the builds that a script or a failure holds up, while the others go on
        self._tried: dict[int, object] = {}
        self._stores = StateStores()
        self._idle_at: object = None  # what the last step saw, if it found nothing to do

    def step(self, shards: Collection[int] = SHARDS) -> bool:
        """Scores a bounded amount for each build. False if there was nothing to do."""
        with self._store.read() as connection:
            seen = (*connection.execute(_SUMMARY).one(), frozenset(shards), self._clock() // MINUTE)
            if seen == self._idle_at and not self.halted:  # a swap may have dropped a halted build
                return False
            every = target_cursors(connection, self._clock()) if shards else []
            self._stores.keep_only({stream.id for target in every for stream in target.streams.values()})
            views = self._stores.prepare(connection, ((one.plan.projection, one.streams) for one in every), shards)

        self.halted = {one.build.id: self.halted[one.build.id] for one in every if one.build.id in self.halted}
        tasks = [task for target, view in zip(every, views, strict=True) for task in self._due(target, view, shards)]
        self._compute(tasks)
        self._note_halts(tasks)
        if tasks := [task for task in tasks if not task.halted]:
            with self._store.write() as connection:
                for task in tasks:
                    if builds.advance(connection, build := task.target.build.id, task.shards, task.old, task.new):
                        for _, block in task.blocks:
                            aggregates.add(connection, build, aggregates.DELTA_LOG, block)
                        if task.blocks:
                            builds.mark_dirty(connection, build, {one for some, _ in task.blocks for one in some})
        self._idle_at = None if tasks else seen
        return bool(tasks)

    def _due(self, target: TargetCursor, view: StateView, shards: Collection[int]) -> Iterator[ScoringTask]:
        build, d, stream = target.build.id, target.generation.definitions, target.streams[target.plan.projection.table]
        if not (behind := target.behind(shards)):
            self.halted.pop(build, None)
        elif build not in self.halted or self._tried[build] != self._attempt(target):
            run = script_runner(self._store, d, self._clock, stream=stream, run_began=self._run_began)
            yield from (ScoringTask(target, view, old, these, run) for old, these in behind.items())

    def _attempt(self, target: TargetCursor) -> object:
        """A halted build is tried again once a minute, and when its table is resumed."""
        return self._clock() // MINUTE, target.streams[target.plan.projection.table].resumed_at

    @staticmethod
    def _compute(tasks: list[ScoringTask]) -> None:
        alike = defaultdict(list)
        halts: dict[int, Halt | None] = {}
        for task in tasks:
            alike[task.need].append(task)
        for group in alike.values():
            for task in group:
                task.halted = halts.get(task.target.build.id)
            _compute_together(group)
            halts |= {task.target.build.id: task.halted for task in group}

    def _note_halts(self, tasks: list[ScoringTask]) -> None:
        earlier = {build: self.halted.pop(build, None) for build in {task.target.build.id for task in tasks}}
        for task in tasks:
            if task.halted and (build := task.target.build.id) not in self.halted:
                self.halted[build], self._tried[build] = task.halted, self._attempt(task.target)
                if str(task.halted) != str(earlier[build]):
                    if self._run_began is None:
                        log.error("Source '%s' is not being scored: %s", task.target.plan.source, task.halted)
                    with self._store.write() as connection:
                        builds.halt(connection, build, task.shards, str(task.halted))
