"""The records that may count in some periods, found without going through the table.

An index has, for each record, the first and the last period in which it meets the terms of the source's condition that
rest on its own fields. It is made when it is first needed, kept in the state folder, and mended for the records that
have changed once those are many. That of another frequency or zone is kept only in memory.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import polars as pl
import sqlalchemy as sa

from scorestream.engine import linear
from scorestream.engine.conditions import conjuncts
from scorestream.engine.deltas import ALWAYS, counted
from scorestream.engine.history import order_rests_on_fields
from scorestream.engine.periods import NEVER
from scorestream.engine.plan import Plan
from scorestream.engine.projection import Projection
from scorestream.engine.scripts import script_calls
from scorestream.engine.spans import FIRST, STOP
from scorestream.engine.versions import AT, KEY, KIND, Kind, Versions
from scorestream.model.expressions.build import all_of
from scorestream.model.expressions.tree import Bound, Node, bounds, fields
from scorestream.query.closed.past import PastSnapshot, present_of
from scorestream.query.snapshot import Snapshot
from scorestream.storage import segments, streams
from scorestream.storage.lsm.files import Arrays, Damaged, MappedFile, label_of
from scorestream.storage.lsm.runs import arrays_of
from scorestream.storage.lsm.state_store import StateStore
from scorestream.storage.lsm.tree import digest
from scorestream.storage.sharding import NUMBERS, Records, numbers_of, united
from scorestream.storage.state import StateView

_RECORD = "record"
_VERSIONS_A_FILE = 4_000_000
_MOST_CHANGED = 2_000  # records that are taken as they are
_LEAST_SAVED = 10_000  # records


@dataclass(frozen=True)
class _Index:
    """Of one key range."""

    epoch: object  # the state store's
    through: int  # the segment
    held: Arrays | MappedFile

    @property
    def periods(self) -> pl.DataFrame:
        """_RECORD, FIRST and STOP. Raises `Damaged`."""
        return pl.DataFrame(dict(arrays_of(self.held)))

    def estimated_size(self) -> float:
        return 0 if isinstance(self.held, MappedFile) else self.periods.estimated_size()


def has_index(snapshot: Snapshot, source: str) -> bool:
    """For a plan that is not served, an index costs as much as the pass that it saves one question."""
    if isinstance(snapshot, PastSnapshot):
        return _is_served(snapshot, source) and snapshot.has_segments(snapshot.generation.plan(source).projection)
    return _is_served(snapshot, source) or snapshot.shares_deltas


def _is_served(snapshot: Snapshot, source: str) -> bool:
    own = snapshot.generation.plan(source).fingerprint
    return any(build.plan == own for build in present_of(snapshot).builds.values())


def candidates(snapshot: Snapshot, source: str, window: range) -> Records:
    """All records that meet the source's condition in the window, and some others.

    It may leave out one that meets the condition only for all that is known, since a field is unknown or was not kept.
    """
    plan = _loose_plan(snapshot, source)
    scored = min(snapshot.segments(source))
    found = []
    with snapshot.state_view(plan.projection) as view, snapshot.reader.store.read() as latest:
        # An index may be later than the snapshot, and then all that has changed in between must be known.
        state, connection = view.own, snapshot.connection
        if (stream := streams.find(latest, state.stream)) and stream.head > state.head:
            state.catch_up(connection := latest, stream.head)
        ranges = state.key_ranges(NUMBERS, 0, _VERSIONS_A_FILE)
        kind = f"periods-{digest(plan.fingerprint)}-"
        current = f"{kind}{state.purged:x}-{len(ranges)}-"
        for name in state.folder.names():
            if name.startswith(kind) and not name.startswith(current):
                state.folder.remove(name)
        for keys in ranges:
            through, (records, first, stop) = _current(
                snapshot, connection, plan, view, keys, f"{current}{keys.start:x}-"
            )
            found.append(records.filter((first < window.stop) & (stop > window.start)).to_numpy())
            found += view.touched(min(through, scored), [keys])
    return united(found)


def _current(
    snapshot: Snapshot, connection: sa.Connection, plan: Plan, view: StateView, keys: range, start: str
) -> tuple[int, pl.DataFrame]:
    """The index's segment and its periods. `start` is how the labels of its files begin."""
    state, cache, slot = view.own, snapshot.reader.cache, (view.own.stream, start)
    index, periods = _usable(state, cache.last(slot))
    if not index:
        index, periods = _usable(state, _saved(connection, state, start))
    changed = united(view.touched(index.through if index else 0, [keys]))
    if not index or len(changed) > _MOST_CHANGED:
        kept = [periods.filter(~pl.col(_RECORD).is_in(pl.Series(changed).implode()))] if index else []
        made = map(partial(_periods_of, snapshot, plan), view.portions([changed], coded=True))
        periods, file = pl.concat([*kept, *made], rechunk=True), None
        if len(periods) >= _LEAST_SAVED and _is_served(snapshot, plan.source):
            state.folder.remove_labelled(start)
            label = f"{start}{state.head:x}-{segments.stamp(connection, state.stream, state.head) or 0:x}"
            file = state.folder.save(label, periods.to_dict())
        index = _Index(state.epoch, state.head, file or periods.to_dict())
    cache.recall(slot, id(index), lambda: index)
    return index.through, periods


def _usable(state: StateStore, index: _Index | None) -> tuple[_Index | None, pl.DataFrame]:
    """With its periods, unless it is damaged, from before a restore, or later than the state store."""
    if index and index.epoch == state.epoch and index.through <= state.head:
        with suppress(Damaged):
            return index, index.periods
    return None, pl.DataFrame()


def _saved(connection: sa.Connection, state: StateStore, start: str) -> _Index | None:
    for label in (label_of(name) for name in state.folder.names() if name.startswith(start)):
        through, stamp = (int(word, 16) for word in label.removeprefix(start).split("-"))
        if segments.stamp(connection, state.stream, through) == stamp and (file := state.folder.read(label)):
            return _Index(state.epoch, through, file)
    return None


def _periods_of(snapshot: Snapshot, plan: Plan, versions: Versions) -> pl.DataFrame:
    own = versions.own.filter(pl.col(KIND) != Kind.TRUNCATE)
    if plan.changes_of:  # which versions are events rests on other fields, but each has the time of some version
        period = plan.periods.of(own[AT])
        spans = [own.select(KEY, period.alias(FIRST), (period.clip(upper_bound=NEVER - 1) + 1).alias(STOP))]
    else:
        spans = [one.select(KEY, FIRST, STOP) for one in counted(plan, versions, ALWAYS, snapshot.run_script)]
    if order_rests_on_fields(own):
        always = {FIRST: pl.lit(0, pl.Int32), STOP: pl.lit(NEVER, pl.Int32)}
        spans.append(own.filter(pl.col(KIND) == Kind.TOMBSTONE).select(KEY).with_columns(**always))
    hulls = pl.concat(spans, how="vertical_relaxed").group_by(KEY).agg(pl.col(FIRST).min(), pl.col(STOP).max())
    records = pl.Series(_RECORD, numbers_of(hulls[KEY].cast(pl.String)), pl.UInt32)
    return hulls.select(records, pl.col(FIRST, STOP).cast(pl.Int32))


def _loose_plan(snapshot: Snapshot, source: str) -> Plan:
    plan = snapshot.generation.plan(source)
    table = plan.projection.table
    kept = snapshot.streams[table].columns

    def is_usable(term: Node) -> bool:
        is_own = all(field.column in kept and not field.is_derived for field in fields(term))
        is_steady = Bound("as_of") not in bounds(term) and linear.crossings(term, plan.periods) is not None
        return is_own and is_steady and not script_calls(term)

    terms = () if plan.changes_of else tuple(filter(is_usable, conjuncts(plan.condition)))
    condition = all_of(*terms)
    loose = Plan(source, plan.periods, condition, plan.restated, plan.changes_of)
    loose.projection = Projection.of(snapshot.definitions, table, fields(condition))
    loose.fingerprint = plan.fingerprint
    return loose
