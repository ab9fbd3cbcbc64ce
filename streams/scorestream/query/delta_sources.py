"""Finds the deltas that answer a query: from the stored aggregates, or else computed from the kept versions."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from scorestream.engine import linear
from scorestream.engine.deltas import roll_up
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.plan import MARKS, PERIOD, Grouping, Plan, Tally, plan_source
from scorestream.engine.spans import BACKFILL
from scorestream.engine.totals import running
from scorestream.engine.versions import UNKEPT
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.names import columns_in
from scorestream.model.definitions.resolve import breakdown_element, element_limit, kept_columns, matrix_limit
from scorestream.model.expressions.tree import Bound, Node, Past, bounds, fields
from scorestream.query.candidates import candidates, has_index
from scorestream.query.query import Query
from scorestream.query.selection import merges_elements
from scorestream.query.shared_deltas import shared_deltas, shared_window
from scorestream.query.snapshot import Snapshot
from scorestream.query.stored_deltas import StoredDeltas
from scorestream.storage import segments
from scorestream.storage.sharding import Records

_Groupings = tuple[tuple[str, tuple[Grouping, ...]], ...]  # indicators, each with its combinations of breakdowns

_AS_OF = Bound("as_of")


@dataclass(frozen=True, eq=False)
class DeltaSource:
    """Gives a source's deltas for a run of periods."""

    plan: Plan
    window: range  # the periods that its deltas are right for
    of: Callable[[Grouping], pl.DataFrame]  # the deltas of one of the plan's groupings
    delta_log: pl.DataFrame | None = None  # only if they were computed; it has all dimensions, and lists still whole
    stored: StoredDeltas | None = None  # only if they were not

    def portions(self, grouping: Grouping) -> Iterator[tuple[range, pl.DataFrame]]:
        """The window in parts, each with deltas that are right for it. One at a time takes little memory."""
        if self.stored and len(parts := self.stored.portions(grouping, self.window)) > 1:
            yield from ((part, self.stored.during(grouping, part)) for part in parts)
        else:
            yield self.window, self.of(grouping)


def delta_sources(snapshot: Snapshot, source: str, query: Query) -> Iterator[DeltaSource]:
    """Up to three sources, which cover the query's window in order. Similar queries of a snapshot share them."""
    d, plan, window = snapshot.definitions, snapshot.generation.plan(source), query.window
    tally = plan.tallies[query.indicator]
    elements = {breakdown: element_node(d, breakdown, source) for breakdown in query.breakdowns}
    precomputed = tally.measures <= plan.groupings.get(plan.grouping(query.breakdowns, tally), set())
    whole_lists = any(node.type == "list" and merges_elements(snapshot, query, name) for name, node in elements.items())
    read = (plan.condition, *_beside_clock(tally, plan.periods), *elements.values())
    reads_now = _reads_now(*read) or _has_stays_ahead(snapshot, plan, tally)
    stored_until = _stored_until(snapshot, plan, query, reads_now) if precomputed and not whole_lists else 0
    every = counts_every_backfill(plan, query.indicator)

    def computed(part: range) -> DeltaSource:
        # Beside what is stored, one pass over the versions serves all of the source's precomputed groupings.
        groupings = None if stored_until else _groupings_for(d, plan, query)
        is_live = part.stop > plan.periods.holding(snapshot.now)
        now = snapshot.now if is_live and (reads_now or _reads_now(*plan.nodes)) else None
        work = partial(_computed, snapshot, source, groupings, part, now, every)
        return snapshot.once(("computed", source, groupings, part, every), work)

    if not stored_until and _is_shared(snapshot, plan) and _can_be_shared(plan, elements):
        until = shared_window(snapshot, plan).stop - reads_now
        if shared := range(window.start, min(window.stop, until)):
            yield _shared(snapshot, plan, query, shared, every)
        if rest := range(max(window.start, until), window.stop):
            yield computed(rest)
        return
    first = max(window.start, _stored_from(snapshot, plan, every))
    if not (stored := range(first, min(window.stop, stored_until))):
        yield computed(window)
        return
    if window.start < stored.start:
        yield computed(range(window.start, stored.start))
    yield snapshot.once(("stored", source, stored, every), partial(_stored, snapshot, plan, stored, every))
    if stored.stop < window.stop:
        yield computed(range(stored.stop, window.stop))


def counts_every_backfill(plan: Plan, indicator: str) -> bool:
    """Whether times decide the indicator though not its source, so that it needs undated records of any load."""
    return BACKFILL in plan.dimensions and plan.times_decide(indicator)


def element_node(d: Definitions, breakdown: str, source: str) -> Node:
    """Raises `UsageError` for a breakdown that the source's kept fields cannot give."""
    try:
        node = breakdown_element(d, breakdown, source)
    except ScorestreamError as error:
        raise UsageError(f"the breakdown {breakdown!r} does not apply to the source {source!r}: {error}") from None
    if breakdown not in precomputed_breakdowns(d, source):
        for table, name in columns_in(d.tables, d.sources[source].table, node):
            if name not in kept_columns(d, table):
                raise UsageError(
                    f"the breakdown {breakdown!r} needs the field {name!r}, which the table {table!r} does not keep"
                )
    return node


def precomputed_breakdowns(d: Definitions, source: str) -> dict[str, str]:
    """Those that the source's indicators list, each with one of those indicators."""
    return {b: name for name, one in d.indicators.items() if one.source == source for b in one.breakdowns}


def _groupings_for(d: Definitions, plan: Plan, query: Query) -> _Groupings:
    groupings = {query.indicator: [tuple(sorted(query.breakdowns))]}
    # An element limit counts the elements of every indicator that has the breakdown.
    for breakdown in sorted(query.breakdowns):
        if element_limit(d, breakdown) is not None or matrix_limit(d) is not None:
            for name in plan.tallies:
                if breakdown in d.indicators[name].breakdowns:
                    groupings.setdefault(name, []).append((breakdown,))
    return tuple((name, tuple(combinations)) for name, combinations in groupings.items())


def _stored(snapshot: Snapshot, plan: Plan, window: range, every_backfill: bool) -> DeltaSource:
    stored = snapshot.stored(plan.source, every_backfill=every_backfill)

    def of(grouping: Grouping) -> pl.DataFrame:
        slot = ("deltas", plan.source, window, every_backfill, grouping)
        return snapshot.cache.recall(slot, None, partial(stored.during, grouping, window))

    return DeltaSource(plan, window, of, stored=stored)


def _is_shared(snapshot: Snapshot, plan: Plan) -> bool:
    """A table that has been rebuilt since a closing may lack fields which only some of the source's indicators need."""
    return snapshot.shares_deltas and not plan.by_period and snapshot.keeps(plan.projection)


def _can_be_shared(plan: Plan, elements: dict[str, Node]) -> bool:
    """Lists are left out, since their limits are judged for each combination of breakdowns."""
    return all(name in plan.elements and node.type != "list" for name, node in elements.items())


def _shared(snapshot: Snapshot, plan: Plan, query: Query, window: range, every_backfill: bool) -> DeltaSource:
    tally = plan.tallies[query.indicator]
    needed = [(plan.grouping([name]), {tally.matched}) for name in query.breakdowns]
    groupings = dict(plan.groupings)
    for grouping, measures in (*needed, (plan.grouping(query.breakdowns, tally), tally.measures)):
        groupings[grouping] = groupings.get(grouping, set()) | measures
    own = copy(plan)
    own.groupings = groupings

    @cache
    def of(grouping: Grouping) -> pl.DataFrame:
        found = shared_deltas(snapshot, plan.source, grouping)[
            [*plan.stored(grouping), PERIOD, *sorted(groupings[grouping])]
        ]
        found = found.filter(found[PERIOD] < window.stop)
        return found if every_backfill else snapshot.without_later_backfill(plan.source, found)

    key = frozenset((grouping, *sorted(measures)) for grouping, measures in groupings.items())
    return snapshot.once(("shared", plan.source, window, every_backfill, key), lambda: DeltaSource(own, window, of))


def _computed(
    snapshot: Snapshot, source: str, groupings: _Groupings | None, window: range, now: int | None, every_backfill: bool
) -> DeltaSource:
    d, build = snapshot.definitions, snapshot.builds[source]
    periods = replace(snapshot.generation.plan(source).periods, now=now)
    plan = plan_source(d, source, None if groupings is None else dict(groupings), periods=periods)
    if plan.by_period:
        plan.backfill_from = window.start
    needed = window if d.limits.nested_collection else range(window.stop)  # all elements known by then

    def work() -> pl.DataFrame:
        return snapshot.computed_deltas(plan, needed, _candidates(snapshot, source, needed))

    version = (plan.fingerprint, now, snapshot.segments(source), snapshot.unscored_heads(plan))
    delta_log = snapshot.reader.cache.recall(("computed", build.id, groupings, window), version, work)
    delta_log = delta_log if every_backfill else snapshot.without_later_backfill(source, delta_log)
    rolled_up = cache(lambda grouping: roll_up(delta_log, grouping, plan.groupings[grouping]))
    return DeltaSource(plan, window, rolled_up, delta_log)


def _stored_from(snapshot: Snapshot, plan: Plan, every_backfill: bool) -> int:
    """The first period that needs no backfill which the plan leaves out."""
    if not plan.backfill_from or (start := snapshot.starts(plan.source).get(())) is None:
        return 0
    return NEVER if every_backfill else start


def _stored_until(snapshot: Snapshot, plan: Plan, query: Query, reads_now: bool) -> int:
    """The first period for which a precomputed grouping is not stored."""
    build = snapshot.builds[plan.source]
    if build.plan != plan.fingerprint or {*build.runaway} & {*plan.grouping(query.breakdowns)}:
        return 0
    horizon = build.scored.horizon if plan.by_period else query.window.stop
    return min(horizon, plan.periods.holding(snapshot.now)) if reads_now else horizon


def _beside_clock(tally: Tally, periods: Periods) -> list[Node]:
    """What its deltas rest on. In an age, `as_of` only multiplies them, which is done when they are read."""
    condition, value = tally.nodes
    terms = linear.terms(value, periods)
    parts = (node for term in terms or (linear.Term(value),) for node in (term.record, term.guard, term.clock))
    return [condition, *(node for node in parts if node is not None and (node != _AS_OF or not terms))]


def _reads_now(*nodes: Node) -> bool:
    return any(_AS_OF in bounds(node) for node in nodes)


def _has_stays_ahead(snapshot: Snapshot, plan: Plan, tally: Tally) -> bool:
    """Whether a stay that it counts may begin or end after now. The stored deltas take each as already begun."""
    if plan.changes_of or not any(
        isinstance(one, Past) and one.function == "running" for one in fields(tally.nodes[1])
    ):
        return False
    stream = snapshot.streams[plan.projection.table].id
    return snapshot.once(("latest", stream), partial(segments.latest, snapshot.connection, stream)) > snapshot.now


def _candidates(snapshot: Snapshot, source: str, window: range) -> Records | None:
    """None for all, where a record may bear on a score though it fails a term of the source's condition."""
    plan, build = snapshot.generation.plan(source), snapshot.builds[source]
    if build.plan == plan.fingerprint and (window.stop <= build.scored.horizon or not plan.by_period):
        of = partial(snapshot.stored_deltas, source, window=window)
    elif (
        has_index(snapshot, source) and _is_shared(snapshot, plan) and window.stop <= shared_window(snapshot, plan).stop
    ):
        of = partial(shared_deltas, snapshot, source)
    else:  # nothing is at hand that could tell
        return None
    if of((UNKEPT,))[UNKEPT].count():  # it lacks a field
        return None
    if len(running(of(plan.caveats), [], MARKS, window)):  # or has an unknown one
        return None
    return candidates(snapshot, source, window)
