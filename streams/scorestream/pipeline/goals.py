"""How far each build is to be scored."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from scorestream.engine.periods import NEVER
from scorestream.engine.plan import Plan
from scorestream.storage import builds, generations, streams
from scorestream.storage.builds import SHARDS, Build, Cursor
from scorestream.storage.generations import Generation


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
