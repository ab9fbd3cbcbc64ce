"""Moves: the journal pages that take some shards of a build from where they are to its goal."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from scorestream.engine.entries import changes, entries
from scorestream.engine.plan import PERIOD
from scorestream.engine.scripts import RunScript
from scorestream.engine.update import Update
from scorestream.pipeline.goals import Goal
from scorestream.query.scripts import ScriptHalted
from scorestream.storage.builds import Cursor
from scorestream.storage.frames import Packed, pack
from scorestream.storage.index import Records
from scorestream.storage.kept import Kept

_RECORDS_A_STEP = 100_000  # so that a rebuild does not hold up the served builds
_RECORDS_AT_ONCE = 25_000  # more take longer for each, and much memory
_THREADS = 2


@dataclass
class Move:
    goal: Goal
    kept: Kept
    old: Cursor
    shards: list[int]
    run: RunScript
    pages: list[tuple[int, Packed]] = field(default_factory=list)  # each with its first period
    halted: ScriptHalted | None = None  # then it must not be committed

    @property
    def new(self) -> Cursor:
        return self.goal.beyond(self.old)

    @property
    def need(self) -> object:
        """Equal for moves that need the same versions, as those of one table's sources mostly do."""
        reach, has_news = self.kept.reach, self.old.segment < self.goal.cursor.segment
        return (*self.kept.indexes.values(), repr(reach.references), self.old.segment, has_news, *self.shards)

    def add(self, compute: Callable[[], pl.DataFrame]) -> None:
        try:
            if not self.halted and len(journal := compute()):
                self.pages.append((journal[PERIOD].to_numpy().min().item(), pack(journal)))
        except ScriptHalted as halted:
            self.halted = halted.with_traceback(None)


def compute(moves: list[Move]) -> None:
    """Fills in moves that have one `need`. If there is much to score, they are left with only some of their shards."""
    first = moves[0]
    kept, after, shards = first.kept, first.old.segment, first.shards
    index = kept.indexes[kept.reach.table]
    records = kept.touched(after, shards) if after < first.goal.cursor.segment else np.empty(0, np.uint32)
    if len(records) > _RECORDS_A_STEP:
        shards = shards[: max(1, len(shards) * _RECORDS_A_STEP // len(records))]
        records = index.in_shards(records, shards)
    for move in moves:
        move.shards = shards
        _extend_horizon(move)
    fetching = threading.Lock()

    def score(portion: Records) -> None:
        with fetching:
            versions = kept.versions(portion)
        update = Update(versions.through(after), versions, index.columns)
        for move in moves:
            move.add(partial(changes, move.goal.plan, update, range(move.new.horizon), move.run))

    portions = np.array_split(records, -(-len(records) // _RECORDS_AT_ONCE)) if len(records) else []
    # A script has one process, and its errors are counted in order.
    if len(portions) < 2 or any(move.goal.generation.definitions.scripts for move in moves):
        for portion in portions:
            score(portion)
    else:
        with ThreadPoolExecutor(_THREADS, "scoring") as threads:
            list(threads.map(score, portions))


def _extend_horizon(move: Move) -> None:
    old, new, kept = move.old, move.new, move.kept
    if old.segment and old.horizon < new.horizon:
        for versions in kept.portions(kept.touched(0, move.shards)):
            window = range(old.horizon, new.horizon)
            move.add(partial(entries, move.goal.plan, versions.through(old.segment), window, move.run))
