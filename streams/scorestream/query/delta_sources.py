"""Where a question's entries come from: stored pages as far as they reach, and kept versions for the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from scorestream.engine import linear
from scorestream.engine.entries import roll_up
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.plan import Cut, Plan, Tally, plan_source
from scorestream.engine.spans import BACKFILL
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.names import columns_in
from scorestream.model.definitions.resolve import breakdown_element, element_limit, kept_columns, matrix_limit
from scorestream.model.expressions.tree import Bound, Node, bounds
from scorestream.query.candidates import candidates
from scorestream.query.query import Query
from scorestream.query.selection import merges_elements
from scorestream.query.snapshot import Snapshot

_Cuts = tuple[tuple[str, tuple[Cut, ...]], ...]  # indicators, each with its combinations of breakdowns

_AS_OF = Bound("as_of")


@dataclass(frozen=True, eq=False)
class DeltaSource:
    plan: Plan
    window: range  # where it holds
    entries: Callable[[Cut], pl.DataFrame]  # of a cut of the plan
    journal: pl.DataFrame | None = None  # where they are computed: with all dimensions, and lists still whole


def delta_sources(snapshot: Snapshot, source: str, query: Query) -> Iterator[DeltaSource]:
    """Up to three, which cover the query's window in order. A snapshot gives the same ones to like questions."""
    d, plan, window = snapshot.definitions, snapshot.generation.plan(source), query.window
    tally = plan.tallies[query.indicator]
    elements = {breakdown: element_node(d, breakdown, source) for breakdown in query.breakdowns}
    collected = tally.measures <= plan.cuts.get(plan.cut(query.breakdowns, tally), set())
    whole_lists = any(node.type == "list" and merges_elements(snapshot, query, name) for name, node in elements.items())
    read = (plan.condition, *_beside_clock(tally, plan.periods), *elements.values())
    reach = _stored_until(snapshot, plan, query, _reads_now(*read)) if collected and not whole_lists else 0
    every = counts_every_backfill(plan, query.indicator)

    def computed(part: range) -> DeltaSource:
        # Beside what is stored, one pass over the versions serves all that the source collects.
        cuts = None if reach else _cuts_for(d, plan, query)
        now = snapshot.now if _reads_now(*read, *plan.nodes) else None
        work = partial(_computed, snapshot, source, cuts, part, now, every)
        return snapshot.once(("computed", source, cuts, part, every), work)

    first = max(window.start, _stored_from(snapshot, plan, every))
    if not (stored := range(first, min(window.stop, reach))):
        yield computed(window)
        return
    if window.start < stored.start:
        yield computed(range(window.start, stored.start))
    entries = partial(snapshot.stored_entries, source, every_backfill=every)
    yield snapshot.once(("stored", source, stored, every), lambda: DeltaSource(plan, stored, entries))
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
    if breakdown not in collected_breakdowns(d, source):
        for table, name in columns_in(d.tables, d.sources[source].table, node):
            if name not in kept_columns(d, table):
                raise UsageError(
                    f"the breakdown {breakdown!r} needs the field {name!r}, which the table {table!r} does not keep"
                )
    return node


def collected_breakdowns(d: Definitions, source: str) -> dict[str, str]:
    """Those that the source's indicators list, each with one of those indicators."""
    return {b: name for name, one in d.indicators.items() if one.source == source for b in one.breakdowns}


def _cuts_for(d: Definitions, collected: Plan, query: Query) -> _Cuts:
    cuts = {query.indicator: [tuple(sorted(query.breakdowns))]}
    # An element limit counts the elements of every indicator that has the breakdown.
    for breakdown in sorted(query.breakdowns):
        if element_limit(d, breakdown) is not None or matrix_limit(d) is not None:
            for name in collected.tallies:
                if breakdown in d.indicators[name].breakdowns:
                    cuts.setdefault(name, []).append((breakdown,))
    return tuple((name, tuple(combinations)) for name, combinations in cuts.items())


def _computed(
    snapshot: Snapshot, source: str, cuts: _Cuts | None, window: range, now: int | None, every_backfill: bool
) -> DeltaSource:
    d, build = snapshot.definitions, snapshot.builds[source]
    periods = replace(snapshot.generation.plan(source).periods, now=now)
    plan = plan_source(d, source, None if cuts is None else dict(cuts), periods=periods)
    if plan.by_period:
        plan.backfill_from = window.start
    needed = window if d.limits.nested_collection else range(window.stop)  # all elements known by then

    def work() -> pl.DataFrame:
        # With a `now`, the result is of no use to the next reader.
        return snapshot.computed_entries(plan, needed, None if now is None else candidates(snapshot, source, needed))

    version = (plan.fingerprint, now, snapshot.segments(source))
    journal = snapshot.reader.cache.recall(("computed", build.id, cuts, window), version, work)
    journal = journal if every_backfill else snapshot.without_later_backfill(source, journal)
    return DeltaSource(plan, window, cache(lambda cut: roll_up(journal, cut, plan.cuts[cut])), journal)


def _stored_from(snapshot: Snapshot, plan: Plan, every_backfill: bool) -> int:
    """The first period that needs no backfill which the plan leaves out."""
    if not plan.backfill_from or (start := snapshot.starts(plan.source).get(())) is None:
        return 0
    return NEVER if every_backfill else start


def _stored_until(snapshot: Snapshot, plan: Plan, query: Query, reads_now: bool) -> int:
    """The first period for which a collected cut is not stored."""
    build = snapshot.builds[plan.source]
    if build.plan != plan.fingerprint or {*build.runaway} & {*plan.cut(query.breakdowns)}:
        return 0
    horizon = build.scored.horizon if plan.by_period else query.window.stop
    return min(horizon, plan.periods.holding(snapshot.now)) if reads_now else horizon


def _beside_clock(tally: Tally, periods: Periods) -> list[Node]:
    """What its entries rest on. In an age, `as_of` only multiplies them, which is done when they are read."""
    condition, value = tally.nodes
    terms = linear.terms(value, periods)
    parts = (node for term in terms or (linear.Term(value),) for node in (term.record, term.guard, term.clock))
    return [condition, *(node for node in parts if node is not None and (node != _AS_OF or not terms))]


def _reads_now(*nodes: Node) -> bool:
    return any(_AS_OF in bounds(node) for node in nodes)
