"""A source's delta log over all of its history, for a reader that asks many questions which nothing stored answers.

It takes one pass over the versions, and then serves any combination of the source's breakdowns. The reader keeps it,
and later changes cost only the histories of the records that they touch.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from scorestream.engine.deltas import deltas, net, roll_up
from scorestream.engine.numbering import Codebook, decoded
from scorestream.engine.plan import MARKS, PERIOD, Grouping, Plan
from scorestream.query.snapshot import Snapshot
from scorestream.storage import segments
from scorestream.storage.frames import pack, unpack
from scorestream.storage.sharding import Records, inside, united
from scorestream.storage.state import StateView

_MOST_CHANGED = 2_000  # records, whose changes are kept beside the log and not merged into it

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
    log, changes = snapshot.once(("shared", source), partial(_current, snapshot, plan))
    measures = _measures(plan, grouping)

    def rolled_up(frame: pl.DataFrame) -> pl.DataFrame:
        return decoded(roll_up(frame, grouping, measures))

    columns = [*plan.stored(grouping), PERIOD, *measures]
    slot = ("shared", build, grouping)
    found = snapshot.reader.cache.recall(slot, log.identity, lambda: rolled_up(unpack(log.packed, columns)))
    if changes is None:
        return found
    return snapshot.once(("shared", source, grouping), lambda: pl.concat([found, rolled_up(changes)]))


def _measures(plan: Plan, grouping: Grouping) -> set[str]:
    """A grouping by an indicator's value has a row for nearly every record, and needs only counts."""
    counts = {one.matched for one in plan.tallies.values() if one.dimensions and {*one.dimensions} <= {*grouping}}
    return {MARKS} if grouping == plan.caveats else counts or plan.measures.keys() - {MARKS}


def _current(snapshot: Snapshot, plan: Plan) -> tuple[_Log, pl.DataFrame | None]:
    """The log, and the deltas of the changes that it lacks."""
    cache, slot = snapshot.reader.logs, ("shared", snapshot.builds[plan.source].id)
    present, stamp = snapshot.segments(plan.source), partial(segments.stamp, snapshot.connection)
    with snapshot.state_view(plan.projection) as view:
        made_of = plan.fingerprint, shared_window(snapshot, plan), [one.purged for one in view.stores.values()]

        def kept(frames: Iterable[pl.DataFrame]) -> _Log:
            stamps = {(one.stream, one.head): stamp(one.stream, one.head) for one in view.stores.values()}
            merged = net([*map(Codebook().code_frame, frames)], [*plan.dimensions])
            log = _Log(made_of, present, stamps, pack(merged).data)
            return cache.recall(slot, log.identity, lambda: log)

        log: _Log | None = cache.last(slot)
        if not log or log.made_of != made_of or any(stamp(*at) != then for at, then in log.stamps.items()):
            return kept([snapshot.computed_deltas(plan, shared_window(snapshot, plan))]), None
        if log.segments == present:
            return log, None
        touched = united(view.touched(min(*log.segments, *present)))
        taken_back = pl.col(*plan.measures) * -1
        changes = [
            *_deltas(snapshot, plan, view, present, touched),
            *(frame.with_columns(taken_back) for frame in _deltas(snapshot, plan, view, log.segments, touched)),
        ]
        if len(touched) > _MOST_CHANGED:
            return kept([unpack(log.packed), *changes]), None
        return log, pl.concat(changes)


def _deltas(
    snapshot: Snapshot, plan: Plan, view: StateView, through: _Segments, records: Records
) -> Iterator[pl.DataFrame]:
    for segment, ranges in through.items():
        for portion in view.portions(inside(records, keys) for keys in ranges):
            yield deltas(plan, portion.through(segment), shared_window(snapshot, plan), snapshot.run_script)
