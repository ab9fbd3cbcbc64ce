"""Scoring: brings each build's entries up to the versions that intake has committed."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock
from scorestream.engine.entries import changes, entries
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import PERIOD, Plan
from scorestream.engine.scripts import RunScript
from scorestream.engine.update import Update
from scorestream.scripts import ScriptHalted, script_runner
from scorestream.store import builds, generations, ledger, streams
from scorestream.store.builds import SHARDS, Build, Cursor
from scorestream.store.database import Store
from scorestream.store.frames import Packed, pack
from scorestream.store.generations import Generation
from scorestream.store.kept import RECORDS_AT_ONCE, Indexes, Kept

log = logging.getLogger(__name__)

# Whatever gives scoring something to do changes one of these, but for the clock.
_PULSE = sa.select(
    sa.select(sa.func.max(generations.generations.c.id)).scalar_subquery(),
    sa.func.sum(streams.streams.c.head),
    sa.func.sum(streams.streams.c.read_until % 2**40),
    sa.func.max(streams.streams.c.resumed_at),
    sa.func.count().filter(streams.streams.c.settled),
)


@dataclass(frozen=True)
class Goal:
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


def goals(connection: sa.Connection, now: int) -> list[Goal]:
    """One for each build that this release can score, the served ones first."""
    every_stream, every_build = streams.every(connection), builds.every(connection)
    found: dict[int, Goal] = {}
    for generation in generations.active(connection):
        for source, number in generation.builds.items():
            plan, build = generation.plan(source), every_build[number]
            read = {part.table: every_stream[generation.streams[part.table]] for part in plan.reach.walk()}
            if build.plan != plan.fingerprint or not all(stream.settled for stream in read.values()):
                continue
            # A referenced table that comes only from files would otherwise keep every later period live.
            tables, own = generation.definitions.tables, plan.reach.table
            awaited = (
                s.read_until for name, s in read.items() if name == own or tables[name].topics or not s.read_until
            )
            horizon = plan.periods.holding(now) + 2 if plan.by_period else NEVER
            cursor = Cursor(max(stream.head for stream in read.values()), horizon, min(awaited))
            found.setdefault(number, Goal(generation, plan, build, read, cursor))
    return list(found.values())


class Scorer:
    """Any number may run at once, on any shards: a commit holds only if the cursors are where it found them.

    Scripts' errors count from `run_began`, else by the hour.
    """

    def __init__(self, store: Store, clock: Clock, run_began: int | None = None) -> None:
        self._store, self._clock, self._run_began = store, clock, run_began
        self.halted: dict[int, ScriptHalted] = {}  # the builds that a script holds up, while the others go on
        self._tried: dict[int, object] = {}
        self._indexes = Indexes()
        self._rested: object = None  # what the last step saw, if it found nothing to do

    def step(self, shards: Collection[int] = SHARDS) -> bool:
        """Scores a bounded amount for each build. False if there was nothing to do."""
        with self._store.read() as connection:
            seen = (*connection.execute(_PULSE).one(), frozenset(shards), self._clock() // MINUTE)
            if seen == self._rested:
                return False
            every = goals(connection, self._clock()) if shards else []
            self._indexes.keep_only({stream.id for goal in every for stream in goal.streams.values()})
            views = self._indexes.prepare(connection, ((goal.plan.reach, goal.streams) for goal in every), shards)

        self.halted = {goal.build.id: self.halted[goal.build.id] for goal in every if goal.build.id in self.halted}
        moves = []
        fetched: dict[object, tuple[list[int], Update]] = {}  # sources of one table mostly need the same versions
        for goal, kept in zip(every, views, strict=True):
            # A halted build is tried again once a minute, and when its table is resumed.
            build, attempt = goal.build.id, (self._clock() // MINUTE, goal.streams[goal.plan.reach.table].resumed_at)
            if build in self.halted and self._tried[build] == attempt and goal.behind(shards):
                continue
            earlier = self.halted.pop(build, None)
            for old, behind in goal.behind(shards).items():
                same = (*kept.indexes.values(), old.segment, *behind, repr(kept.reach.references))
                if old.segment < goal.cursor.segment and same not in fetched:
                    fetched = {same: _portion(kept, old.segment, behind)}
                taken, update = fetched.get(same, (behind, None))
                try:
                    moves.append((build, taken, old, goal.beyond(old), self._pages(goal, kept, taken, old, update)))
                except ScriptHalted as halted:
                    self.halted[build], self._tried[build] = halted.with_traceback(None), attempt
                    if str(halted) != str(earlier) and self._run_began is None:
                        log.error("Source '%s' is not being scored: %s", goal.plan.source, halted)
                    if str(halted) != str(earlier):
                        with self._store.write() as connection:
                            builds.halt(connection, build, behind, str(halted))
                    break
        if moves:
            with self._store.write() as connection:
                for build, taken, old, new, pages in moves:
                    if builds.advance(connection, build, taken, old, new):
                        for first_period, page in pages:
                            ledger.add(connection, build, ledger.JOURNAL, page)
                            builds.mark_dirty(connection, build, first_period)
        self._rested = None if moves else seen
        return bool(moves)

    def _pages(
        self, goal: Goal, kept: Kept, shards: list[int], old: Cursor, update: Update | None
    ) -> list[tuple[int, Packed]]:
        d, stream = goal.generation.definitions, goal.streams[goal.plan.reach.table]
        run = script_runner(self._store, d, self._clock, stream=stream, run_began=self._run_began)
        journals = _journals(goal.plan, kept, shards, old, goal.beyond(old), update, run)
        return [(journal[PERIOD].to_numpy().min().item(), pack(journal)) for journal in journals if len(journal)]


def _portion(kept: Kept, after: int, shards: list[int]) -> tuple[list[int], Update]:
    """As many of the shards as one step can take, so that a rebuild does not hold up the served builds."""
    records = kept.touched(after, shards)
    if len(records) > RECORDS_AT_ONCE:
        shards = shards[: max(1, len(shards) * RECORDS_AT_ONCE // len(records))]
        records = kept.indexes[kept.reach.table].in_shards(records, shards)
    versions = kept.versions(records)
    return shards, Update(versions.through(after), versions, kept.indexes[kept.reach.table].columns)


def _journals(
    plan: Plan, kept: Kept, shards: list[int], old: Cursor, new: Cursor, update: Update | None, run: RunScript
) -> Iterator[pl.DataFrame]:
    if old.segment and old.horizon < new.horizon:
        for portion in kept.portions(kept.touched(0, shards)):
            yield entries(plan, portion.through(old.segment), range(old.horizon, new.horizon), run)
    if update is not None:
        yield changes(plan, update, range(new.horizon), run)
