"""Scoring: turns the versions that intake has committed into deltas, and moves each build's cursors past them.

A step finds each build's `TargetCursor`, makes a `ScoringTask` for the shards that are behind it, computes the tasks
from a snapshot, and commits them together. It does so for the served builds, and apart for those of a rebuild.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import Plan
from scorestream.pipeline.scoring_tasks import Halt, ScoringTask, computed
from scorestream.query.scripts import script_runner
from scorestream.storage import aggregates, builds, generations, streams
from scorestream.storage.builds import Build, Cursor, Progress
from scorestream.storage.database import Store
from scorestream.storage.generations import Generation
from scorestream.storage.sharding import SHARDS
from scorestream.storage.state import StateStores, StateView

log = logging.getLogger(__name__)

_MANY_DELTAS = 20_000  # in one step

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
            found[self.build.cursors[shard]].append(shard)
        return {at: own for at, own in found.items() if self.beyond(at) != at}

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
            tables, own = generation.definitions.tables, plan.projection.table
            awaited = (
                s.read_until(tables[name]) for name, s in read.items() if name == own or s.is_awaited(tables[name])
            )
            horizon = plan.periods.holding(now) + 2 if plan.by_period else NEVER
            cursor = Cursor(max(stream.head for stream in read.values()), horizon, min(awaited))
            found.setdefault(number, TargetCursor(generation, plan, build, read, cursor))
    return list(found.values())


class _Outcome(NamedTuple):
    busy: bool
    complete: bool  # every shard has reached its target
    deltas: int = 0


class Scorer:
    """Any number may run at once, on any shards: a commit holds only if the cursors are where it found them.

    Scripts' errors count from `run_began`, else by the hour.
    """

    def __init__(self, store: Store, clock: Clock, run_began: int | None = None) -> None:
        self._store, self._clock, self._run_began = store, clock, run_began
        self.halted: dict[int, Halt] = {}  # the builds that a script or a failure holds up, while the others go on
        self._tried: dict[int, object] = {}
        # A rebuild has state stores of its own, so that the served builds never wait while those are loaded.
        self._stores = StateStores(store), StateStores(store)
        self._idle_at: object = None  # what the last step saw, if it left nothing to do
        self.is_live = True  # the last step had neither a backlog nor a rebuild to work on

    def step(self, shards: Collection[int] = SHARDS) -> bool:
        """Scores a bounded amount for each build. False if there was nothing to do."""
        with self._store.read() as connection:
            seen = (*connection.execute(_SUMMARY).one(), frozenset(shards), self._clock() // MINUTE)
            if seen == self._idle_at and not self.halted:  # a swap may have dropped a halted build
                return False
            every = target_cursors(connection, self._clock()) if shards else []
            served = [one for one in every if one.generation.served_at]
            rounds = []
            for stores, targets in zip(self._stores, (served, every[len(served) :]), strict=True):
                stores.keep_only({stream.id for target in targets for stream in target.streams.values()})
                needs = ((one.plan.projection, one.streams) for one in targets)
                rounds.append((targets, stores.prepare(connection, needs, shards, wholly=False)))

        self.halted = {one.build.id: self.halted[one.build.id] for one in every if one.build.id in self.halted}
        # After its first pass a rebuild goes first, since the swap waits for it to be as far as the served builds.
        if all(one.build.cursors[shard].horizon for one in every[len(served) :] for shard in shards):
            rounds.reverse()
        outcomes = [self._advance(targets, views, shards) for targets, views in rounds if targets]
        self._idle_at = seen if all(one.complete for one in outcomes) else None
        self.is_live = len(every) == len(served) and all(one.complete and one.deltas < _MANY_DELTAS for one in outcomes)
        return any(one.busy for one in outcomes)

    def _advance(self, targets: list[TargetCursor], views: list[StateView], shards: Collection[int]) -> _Outcome:
        if not views:  # they are still being loaded
            return _Outcome(busy=True, complete=False)
        tasks = computed(
            task for one, view in zip(targets, views, strict=True) for task in self._due(one, view, shards)
        )
        self._note_halts(tasks, by_build := {target.build.id: target for target in targets})
        left = sum(len(own) for one in targets for own in one.behind(shards).values())
        if tasks := [task for task in tasks if not task.halted]:
            with self._store.write() as connection:
                for task in tasks:
                    cursor, progress = task.outcome
                    if builds.advance(connection, task.build, task.shards, task.old, cursor, (task.begun, progress)):
                        left -= len(task.shards) if by_build[task.build].beyond(cursor) == cursor else 0
                        for _, block in task.blocks:
                            aggregates.add(connection, task.build, aggregates.DELTA_LOG, block)
                        if task.blocks:
                            builds.mark_dirty(connection, task.build, {one for some, _ in task.blocks for one in some})
        return _Outcome(bool(tasks), not left, sum(block.rows for task in tasks for _, block in task.blocks))

    def _due(self, target: TargetCursor, view: StateView, shards: Collection[int]) -> Iterator[ScoringTask]:
        build, d, stream = target.build, target.generation.definitions, target.streams[target.plan.projection.table]
        if not (behind := target.behind(shards)):
            self.halted.pop(build.id, None)
        elif build.id not in self.halted or self._tried[build.id] != self._attempt(target):
            run = script_runner(self._store, d, self._clock, stream=stream, run_began=self._run_began)
            task = partial(ScoringTask, build.id, target.plan, view, run, bool(d.scripts))
            for old, these in behind.items():
                for shard in build.progress.keys() & these:
                    begun = build.progress[shard]
                    yield task([shard], old, Cursor(begun.segment, begun.horizon, old.watermark), begun)
                if others := [shard for shard in these if shard not in build.progress]:
                    yield task(others, old, target.beyond(old), Progress())

    def _attempt(self, target: TargetCursor) -> object:
        """A halted build is tried again once a minute, and when its table is resumed."""
        return self._clock() // MINUTE, target.streams[target.plan.projection.table].resumed_at

    def _note_halts(self, tasks: list[ScoringTask], targets: dict[int, TargetCursor]) -> None:
        earlier = {build: self.halted.pop(build, None) for build in {task.build for task in tasks}}
        for task in tasks:
            if task.halted and (build := task.build) not in self.halted:
                self.halted[build], self._tried[build] = task.halted, self._attempt(targets[build])
                if str(task.halted) != str(earlier[build]):
                    if self._run_began is None:
                        log.error("Source '%s' is not being scored: %s", task.plan.source, task.halted)
                    with self._store.write() as connection:
                        builds.halt(connection, build, task.shards, str(task.halted))
