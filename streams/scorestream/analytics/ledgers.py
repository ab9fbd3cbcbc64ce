"""Where a question's entries come from: stored pages as far as they reach, and kept versions for the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import polars as pl

from scorestream.analytics.query import Query
from scorestream.analytics.snapshot import Snapshot
from scorestream.definitions.limits import element_limit, matrix_limit
from scorestream.engine.entries import roll_up
from scorestream.engine.plan import Cut, Plan, plan_source
from scorestream.expressions.tree import Bound, bounds


@dataclass(frozen=True)
class Ledger:
    plan: Plan
    window: range  # where it holds
    entries: Callable[[Cut], pl.DataFrame]  # of a cut of the plan


def ledgers(snapshot: Snapshot, source: str, query: Query) -> Iterator[Ledger]:
    """One or two, which cover the query's window in order."""
    collected = snapshot.generation.plan(source)
    window, reach = query.window, _stored_until(snapshot, collected, query)
    if stored := range(window.start, min(window.stop, reach)):
        yield Ledger(collected, stored, partial(snapshot.stored_entries, source))
    if rest := range(max(window.start, reach), window.stop):
        d, cuts = snapshot.definitions, {query.indicator: [query.breakdowns]}
        # An element limit counts the elements of every indicator that has the breakdown.
        for breakdown in query.breakdowns:
            if element_limit(d, breakdown) is not None or matrix_limit(d) is not None:
                for name in collected.tallies:
                    if name == query.indicator or breakdown in d.indicators[name].breakdowns:
                        cuts.setdefault(name, []).append((breakdown,))
        plan = plan_source(d, source, cuts, periods=replace(collected.periods, now=snapshot.now))
        journal = snapshot.computed_entries(plan, rest)
        yield Ledger(plan, rest, cache(lambda cut: roll_up(journal, cut, plan.cuts[cut])))


def _stored_until(snapshot: Snapshot, plan: Plan, query: Query) -> int:
    """The first period that stored entries cannot answer."""
    build, tally = snapshot.builds[plan.source], plan.tallies[query.indicator]
    cut = plan.cut(query.breakdowns, tally)
    if build.plan != plan.fingerprint or not tally.measures <= plan.cuts.get(cut, set()) or {*build.runaway} & {*cut}:
        return 0
    read = (plan.condition, *tally.nodes, *(plan.elements[breakdown] for breakdown in query.breakdowns))
    horizon = build.scored.horizon if plan.by_period else query.window.stop
    if any(Bound("as_of") in bounds(node) for node in read):
        return min(horizon, plan.periods.holding(snapshot.now))
    return horizon
