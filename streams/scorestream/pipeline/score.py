"""Scoring: brings each build's entries up to the versions that intake has committed."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator

import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock
from scorestream.pipeline.goals import Goal, goals
from scorestream.pipeline.moves import Move, compute
from scorestream.query.scripts import ScriptHalted, script_runner
from scorestream.storage import builds, generations, ledger, streams
from scorestream.storage.builds import SHARDS
from scorestream.storage.database import Store
from scorestream.storage.kept import Indexes, Kept

log = logging.getLogger(__name__)

# Whatever gives scoring something to do changes one of these, but for the clock.
_PULSE = sa.select(
    sa.select(sa.func.max(generations.generations.c.id)).scalar_subquery(),
    sa.func.sum(streams.streams.c.head),
    sa.func.sum(streams.streams.c.read_until % 2**40),
    sa.func.max(streams.streams.c.resumed_at),
    sa.func.count().filter(streams.streams.c.settled),
)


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
        moves = [move for goal, kept in zip(every, views, strict=True) for move in self._due(goal, kept, shards)]
        self._compute(moves)
        self._note_halts(moves)
        if moves := [move for move in moves if not move.halted]:
            with self._store.write() as connection:
                for move in moves:
                    if builds.advance(connection, build := move.goal.build.id, move.shards, move.old, move.new):
                        for _, page in move.pages:
                            ledger.add(connection, build, ledger.JOURNAL, page)
                        if move.pages:
                            builds.mark_dirty(connection, build, min(first for first, _ in move.pages))
        self._rested = None if moves else seen
        return bool(moves)

    def _due(self, goal: Goal, kept: Kept, shards: Collection[int]) -> Iterator[Move]:
        build, d, stream = goal.build.id, goal.generation.definitions, goal.streams[goal.plan.reach.table]
        if not (behind := goal.behind(shards)):
            self.halted.pop(build, None)
        elif build not in self.halted or self._tried[build] != self._attempt(goal):
            run = script_runner(self._store, d, self._clock, stream=stream, run_began=self._run_began)
            yield from (Move(goal, kept, old, these, run) for old, these in behind.items())

    def _attempt(self, goal: Goal) -> object:
        """A halted build is tried again once a minute, and when its table is resumed."""
        return self._clock() // MINUTE, goal.streams[goal.plan.reach.table].resumed_at

    @staticmethod
    def _compute(moves: list[Move]) -> None:
        alike = defaultdict(list)
        halts: dict[int, ScriptHalted | None] = {}
        for move in moves:
            alike[move.need].append(move)
        for group in alike.values():
            for move in group:
                move.halted = halts.get(move.goal.build.id)
            compute(group)
            halts |= {move.goal.build.id: move.halted for move in group}

    def _note_halts(self, moves: list[Move]) -> None:
        earlier = {build: self.halted.pop(build, None) for build in {move.goal.build.id for move in moves}}
        for move in moves:
            if move.halted and (build := move.goal.build.id) not in self.halted:
                self.halted[build], self._tried[build] = move.halted, self._attempt(move.goal)
                if str(move.halted) != str(earlier[build]):
                    if self._run_began is None:
                        log.error("Source '%s' is not being scored: %s", move.goal.plan.source, move.halted)
                    with self._store.write() as connection:
                        builds.halt(connection, build, move.shards, str(move.halted))
