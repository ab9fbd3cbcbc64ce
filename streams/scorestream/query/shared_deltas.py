"""A source's delta log over all of its history, for a reader that asks many questions which nothing stored answers.

It takes one pass over the versions, and then serves any combination of the source's breakdowns. The reader keeps it,
and later changes cost only the histories of the records that they touch. Similar sources share the pass.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from scorestream.engine.deltas import changes, deltas, net, roll_up
from scorestream.engine.numbering import Codebook, decoded
from scorestream.engine.plan import MARKS, PERIOD, Grouping, Plan
from scorestream.engine.scripts import script_calls
from scorestream.engine.update import Update
from scorestream.engine.versions import Versions
from scorestream.query.snapshot import Snapshot
from scorestream.storage import segments
from scorestream.storage.frames import pack, unpack
from scorestream.storage.levels import stacked
from scorestream.storage.sharding import Records, inside, united
from scorestream.storage.state import StateView

_MOST_CHANGED = 2_000  # records, whose changes are kept beside the log and not merged into it
_THREADS = 2

_Segments = Mapping[int, list[range]]


@dataclass(frozen=True, eq=False)
class _Log:
    made_of: object  # all that it rests on, but for the segments
    segments: _Segments
    stamps: dict[tuple[int, int], int | None]  # by stream and head, to tell that those segments are still the same
    packed: bytes  # the deltas, which take a tenth of the room in this form
    identity: object = field(default_factory=object)  # a version for what is made of it, which holds no memory

    def estimated_size(self) -> int:
        return len(self.packed)


def shared_window(snapshot: Snapshot, plan: Plan) -> range:
    """The periods that `shared_deltas` is right for."""
    return range(plan.periods.holding(snapshot.now) + 1)


def shared_deltas(snapshot: Snapshot, source: str, grouping: Grouping) -> pl.DataFrame:
    """With all measures that are read by the grouping, and with every backfill. Some may cancel each other."""
    plan, build = snapshot.generation.plan(source), snapshot.builds[source].id
    log, later = snapshot.once(("shared", source), partial(_current, snapshot, plan))
    measures = _measures(plan, grouping)

    def rolled_up(frame: pl.DataFrame) -> pl.DataFrame:
        return decoded(roll_up(frame, grouping, measures))

    columns = [*plan.stored(grouping), PERIOD, *measures]
    slot = ("shared", build, grouping)
    found = snapshot.reader.cache.recall(slot, log.identity, lambda: rolled_up(unpack(log.packed, columns)))
    if later is None:
        return found
    return snapshot.once(("shared", source, grouping), lambda: pl.concat([found, rolled_up(later)]))


def _measures(plan: Plan, grouping: Grouping) -> set[str]:
    """A grouping by an indicator's value has a row for nearly every record, and needs only counts."""
    counts = {one.matched for one in plan.tallies.values() if one.dimensions and {*one.dimensions} <= {*grouping}}
    return {MARKS} if grouping == plan.caveats else counts or plan.measures.keys() - {MARKS}


def _current(snapshot: Snapshot, plan: Plan) -> tuple[_Log, pl.DataFrame | None]:
    """The log, and the deltas of the changes that it lacks."""
    present = snapshot.segments(plan.source)
    with snapshot.state_view(plan.projection) as view:
        if not (log := _usable(snapshot, view, plan)):
            plans = [plan, *(other for other in _alike(snapshot, plan) if not _usable(snapshot, view, other))]
            log, *_ = map(partial(_kept, snapshot, view), plans, _passed_over(snapshot, plans))
        if log.segments == present:
            return log, None
        touched = united(view.touched(min(*log.segments, *present)))
        taken_back = pl.col(*plan.measures) * -1
        later = [
            *_deltas(snapshot, plan, view, present, touched),
            *(frame.with_columns(taken_back) for frame in _deltas(snapshot, plan, view, log.segments, touched)),
        ]
        if len(touched) > _MOST_CHANGED:
            return _kept(snapshot, view, plan, [unpack(log.packed), *later]), None
        return log, pl.concat(later)


def _usable(snapshot: Snapshot, view: StateView, plan: Plan) -> _Log | None:
    """The reader's, if it lacks only later segments."""
    log: _Log | None = snapshot.reader.logs.last(("shared", snapshot.builds[plan.source].id))
    if not log or log.made_of != _made_of(snapshot, view, plan):
        return None
    return log if all(segments.stamp(snapshot.connection, *at) == then for at, then in log.stamps.items()) else None


def _kept(snapshot: Snapshot, view: StateView, plan: Plan, frames: Sequence[pl.DataFrame]) -> _Log:
    heads = ((one.stream, one.head) for one in view.stores.values())
    stamps = {at: segments.stamp(snapshot.connection, *at) for at in heads}
    merged = net([stacked(frames, Codebook())], [*plan.dimensions])
    log = _Log(_made_of(snapshot, view, plan), snapshot.segments(plan.source), stamps, pack(merged).data)
    return snapshot.reader.logs.recall(("shared", snapshot.builds[plan.source].id), log.identity, lambda: log)


def _made_of(snapshot: Snapshot, view: StateView, plan: Plan) -> object:
    return plan.fingerprint, shared_window(snapshot, plan), [one.purged for one in view.stores.values()]


def _alike(snapshot: Snapshot, plan: Plan) -> list[Plan]:
    """Those of the other expected sources that have nothing stored, and make the same spans but for their fields."""

    def spans_key(one: Plan) -> object:
        is_plain = not (one.by_period or one.changes_of or one.projection.past or _is_scripted(one))
        if not is_plain or snapshot.builds[one.source].plan == one.fingerprint:
            return one.source
        return one.periods, one.restated, replace(one.projection, columns={}), snapshot.segments(one.source)

    others = (snapshot.generation.plan(source) for source in snapshot.expected_sources if source != plan.source)
    return [other for other in others if spans_key(other) == spans_key(plan)]


def _is_scripted(plan: Plan) -> bool:
    return bool(script_calls(plan.condition, *plan.nodes))


def _passed_over(snapshot: Snapshot, plans: Sequence[Plan]) -> Iterable[Sequence[pl.DataFrame]]:
    """For each of the plans, which are alike, its deltas from all kept versions."""
    wide, window, run = copy(plans[0]), shared_window(snapshot, plans[0]), snapshot.run_script
    columns = {name: kind for plan in plans for name, kind in plan.projection.columns.items()}
    wide.projection = replace(wide.projection, columns=columns)

    def scored(portion: Versions) -> list[pl.DataFrame]:
        update = Update(portion.through(0), portion, columns)
        return [net([changes(plan, update, window, run)], [*plan.dimensions]) for plan in plans]

    # Only this thread may use the snapshot, so it fetches portions while the others score. A script has one process.
    with ThreadPoolExecutor(1 if _is_scripted(wide) else _THREADS, "shared") as threads:
        found, waiting = [], deque[Future[list[pl.DataFrame]]]()
        for portion in snapshot.kept_versions(wide, window):
            waiting.append(threads.submit(scored, portion))
            if len(waiting) >= _THREADS:
                found.append(waiting.popleft().result())
        found += map(Future.result, waiting)
    return zip(*found, strict=True)


def _deltas(
    snapshot: Snapshot, plan: Plan, view: StateView, through: _Segments, records: Records
) -> Iterator[pl.DataFrame]:
    for segment, ranges in through.items():
        for portion in view.portions(inside(records, keys) for keys in ranges):
            yield deltas(plan, portion.through(segment), shared_window(snapshot, plan), snapshot.run_script)
