"""One step of scoring: the deltas that take some shards of a build towards their target, for a bounded part of them."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from scorestream.engine.changed_periods import changed_periods
from scorestream.engine.deltas import changes, deltas
from scorestream.engine.plan import Plan
from scorestream.engine.scripts import RunScript
from scorestream.engine.update import Update
from scorestream.pipeline.failures import BuildFailed, contained
from scorestream.query.scripts import ScriptHalted
from scorestream.storage.builds import Cursor, Progress
from scorestream.storage.frames import Packed, pack
from scorestream.storage.sharding import SHARD_WIDTH, Records, inside, overlap, ranges_of, united
from scorestream.storage.state import StateView, smaller_portions

_RECORDS_A_STEP = 50_000  # of each table, so that a rebuild does not hold up the served builds
_RECORDS_AT_ONCE = 25_000  # more take longer for each, and much memory
_THREADS = 2

Halt = ScriptHalted | BuildFailed


@dataclass
class ScoringTask:
    """It takes the records of `shards`, from `begun.boundary` on, from the cursor `old` to `new`."""

    build: int
    plan: Plan
    view: StateView
    run: RunScript
    scripted: bool
    shards: list[int]
    old: Cursor
    new: Cursor
    begun: Progress
    stop: int | None = None  # the record before which it ends, if that is inside its only shard
    blocks: list[tuple[list[range], Packed]] = field(default_factory=list)  # each with the periods that it changes
    halted: Halt | None = None  # then it must not be committed

    @property
    def ranges(self) -> list[range]:
        ranges = ranges_of(frozenset(self.shards))
        return [overlap(keys, range(self.begun.boundary, self.stop or keys.stop)) for keys in ranges]

    @property
    def outcome(self) -> tuple[Cursor, Progress]:
        if self.stop is None:
            return self.new, Progress()
        return self.old, Progress(self.stop, self.new.segment, self.new.horizon)

    @property
    def extends_horizon(self) -> bool:
        return bool(self.old.segment) and self.old.horizon < self.new.horizon

    @property
    def need(self) -> object:
        """Equal for tasks that need the same versions, as those of one table's sources mostly do."""
        stores, projection = self.view.stores.values(), self.view.projection
        joins = repr((projection.references, projection.children))
        return (*stores, joins, self.old.segment, self.new.segment, self.extends_horizon, *self.ranges)

    def add(self, compute: Callable[[], pl.DataFrame]) -> None:
        try:
            with contained():
                if not self.halted and len(delta_log := compute()):
                    self.blocks.append((changed_periods(self.plan, delta_log), pack(delta_log)))
        except (ScriptHalted, BuildFailed) as halted:
            halted.__cause__ = halted.__context__ = None  # their frames hold the versions
            self.halted = halted.with_traceback(None)


def computed(tasks: Iterable[ScoringTask]) -> list[ScoringTask]:
    """Those that the step had room for, each cut down to what was computed. The least behind go first."""
    alike, done, scored = defaultdict(list), list[ScoringTask](), Counter[int]()
    for task in sorted(tasks, key=lambda task: (-task.old.segment, task.extends_horizon, not task.begun.boundary)):
        alike[task.need].append(task)
    for group in alike.values():
        stream = group[0].view.own.stream
        if (room := _RECORDS_A_STEP - scored[stream]) > 0:
            halts = {task.build: task.halted for task in done if task.halted}
            for task in group:
                task.halted = halts.get(task.build)
            scored[stream] += _compute_together(group, room)
            done += group
    return done


def _compute_together(tasks: list[ScoringTask], room: int) -> int:
    """For tasks that have the same `need`. Gives how many records it took."""
    first = tasks[0]
    view, after, through = first.view, first.old.segment, first.new.segment
    if not first.extends_horizon:
        records = _first_records(tasks, after, room) if after < through else united([])
        _score_changes(tasks, records)
        return len(records)
    every = _first_records(tasks, 0, room)
    for versions in view.portions([every]):
        for task in tasks:
            window = range(task.old.horizon, task.new.horizon)
            task.add(partial(deltas, task.plan, versions.through(after), window, task.run))
    _score_changes(tasks, united(view.touched(after, first.ranges) if after < through else []))
    return len(every)


def _first_records(tasks: list[ScoringTask], after: int, room: int) -> Records:
    """Of those touched after that segment. If there are too many, the tasks keep whole shards, or part of one."""
    first, found = tasks[0], []
    for some in first.view.touched(after, first.ranges):
        found.append(some)
        if sum(map(len, found)) > room:
            break
    if len(records := np.concatenate(found)) <= room:
        return records
    stop = int(records[room])
    whole = [shard for shard in first.shards if shard < stop // SHARD_WIDTH]
    for task in tasks:
        task.shards, task.stop = (whole, None) if whole else (first.shards[:1], stop)
    return inside(records, range(first.ranges[-1].stop))


def _score_changes(tasks: list[ScoringTask], records: Records) -> None:
    first, fetching = tasks[0], threading.Lock()
    view, after, through = first.view, first.old.segment, first.new.segment

    def score(portion: Records) -> None:
        with fetching:
            versions = view.versions(portion)
        if parts := smaller_portions(portion, versions):
            for part in parts:
                score(part)
            return
        now = versions.through(through) if first.begun.boundary else versions
        update = Update(versions.through(after), now, view.own.columns)
        for task in tasks:
            task.add(partial(changes, task.plan, update, range(task.new.horizon), task.run))

    portions = np.array_split(records, -(-len(records) // _RECORDS_AT_ONCE)) if len(records) else []
    # A script has one process, and its errors are counted in order.
    if len(portions) < 2 or any(task.scripted for task in tasks):
        for portion in portions:
            score(portion)
    else:
        with ThreadPoolExecutor(_THREADS, "scoring") as threads:
            list(threads.map(score, portions))
