"""Which reports an indicator has: its groupings, its domains and its range of periods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl

from scorestream.clock import DAY, to_instant
from scorestream.engine.deltas import net
from scorestream.engine.numbering import Numbers
from scorestream.engine.periods import Periods
from scorestream.engine.plan import DOMAIN, PERIOD, precomputed_plan
from scorestream.engine.ranges import merged
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import breakdowns_of, components_of, precomputed_groupings
from scorestream.model.expressions.tree import Bound, bounds
from scorestream.query.closed.stored import closings_of
from scorestream.query.entered import EnteredScores, entered_scores
from scorestream.query.scores import periods_of, rests_on, sources_of
from scorestream.query.selection import has_domains
from scorestream.query.snapshot import Snapshot
from scorestream.storage.reports import Subject, is_storable_domain

# A stray date must not cost a report for each period since. So where nothing changes for this many periods, and for
# this long, only the first few of them are reported.
LONG_GAP, LONG_GAP_TIME = 5_000, 5 * 366 * DAY
_INTO_GAP = 100

_PLAUSIBLE_FROM = to_instant(datetime(1971, 1, 1, tzinfo=UTC))  # earlier dates mostly stand for "not set"


@memoized
def groupings_of(d: Definitions, indicator: str) -> list[tuple[str, ...]]:
    """A formula has its breakdowns, and the pairs of them that all of its `[[ ]]` components have."""
    if not (parts := components_of(d, indicator)):
        return precomputed_groupings(d, indicator)
    names = breakdowns_of(d, indicator)
    theirs = [set(groupings_of(d, part.indicator)) for part in parts if part.follows_breakdown]
    pairs = [
        grouping for grouping in set.intersection(*theirs or [set()]) if len(grouping) == 2 and {*grouping} <= {*names}
    ]
    return [(), *((name,) for name in names), *sorted(pairs)]


def subjects_of(snapshot: Snapshot, indicator: str) -> list[Subject]:
    domains = ["", *sorted(domains_of(snapshot, indicator))]
    return [
        Subject(indicator, *grouping)._replace(domain=one)
        for grouping in groupings_of(snapshot.definitions, indicator)
        for one in domains
    ]


def watermark(snapshot: Snapshot, indicator: str) -> int:
    """The periods that end by this instant are no longer live."""
    sources = sources_of(snapshot.definitions, indicator)
    return min((snapshot.builds[source].scored.watermark for source in sources), default=snapshot.now)


def first_period(snapshot: Snapshot, indicator: str, reported_from: int | None = None) -> int:
    """The first with a record, from 1971 on. What is already reported stays, while it has records."""
    periods = periods_of(snapshot.definitions, indicator)
    changes = np.concatenate([[snapshot.now], *_changes(snapshot, indicator)])
    first = int(changes[changes >= min(_PLAUSIBLE_FROM, snapshot.now)].min())
    if reported_from is not None:
        first = min(first, max(reported_from, int(changes.min())))
    if closed := closings_of(snapshot, indicator):  # a late record brings no reports to closed time
        windows = closed_windows(snapshot, indicator).get(Subject(indicator))
        first = periods.start(windows[0].start) if windows else max(first, closed[-1].until)
    return max(periods.holding(first), first_kept(snapshot, indicator))


def may_have_gaps(periods: Periods, whole: range) -> bool:
    return len(whole) > LONG_GAP and periods.start(whole.stop) - periods.start(whole.start) > LONG_GAP_TIME


def without_gaps(snapshot: Snapshot, indicator: str, whole: range) -> list[range]:
    """The parts of `whole` that are reported: all but the long gaps between changes, and always the latest periods."""
    periods = periods_of(snapshot.definitions, indicator)
    starts = periods.starts.to_numpy()

    def gaps(changes: Iterable[Numbers]) -> list[tuple[int, int]]:
        changed = starts.searchsorted(np.concatenate([[starts[whole.start]], *changes]), "right") - 1
        edges = np.unique(np.append(changed.clip(whole.start, whole.stop), whole.stop))
        long = (np.diff(edges) > LONG_GAP) & (np.diff(starts[edges]) > LONG_GAP_TIME)
        found = zip(edges[:-1][long].tolist(), edges[1:][long].tolist(), strict=True)
        return [(first + _INTO_GAP, min(stop, whole.stop - _INTO_GAP)) for first, stop in found]

    # The totals are the quickest to read, but lack changes such as that from one element to another.
    if not may_have_gaps(periods, whole) or not gaps(_changes(snapshot, indicator)):
        return [whole]
    skipped = [gap for gap in gaps(_changes(snapshot, indicator, every_grouping=True)) if gap[0] < gap[1]]
    edges = [whole.start, *(edge for gap in skipped for edge in gap), whole.stop]
    return list(map(range, edges[::2], edges[1::2]))


def cutoff_of(snapshot: Snapshot, indicator: str) -> int | None:
    """The instant before which its scores, or those of anything that it rests on, are cleaned away."""
    cutoffs = (snapshot.cutoff(name) for name in (indicator, *rests_on(snapshot.definitions, indicator)))
    return max((cutoff for cutoff in cutoffs if cutoff is not None), default=None)


def kept_from(snapshot: Snapshot, indicator: str) -> int | None:
    """The instant before which it has no reports. Closed periods outlast the cleaner."""
    if (cutoff := cutoff_of(snapshot, indicator)) is None:
        return None
    closed = closed_windows(snapshot, indicator).get(Subject(indicator), [])[:1]
    return min([cutoff, *(periods_of(snapshot.definitions, indicator).start(window.start) for window in closed)])


def closed_windows(snapshot: Snapshot, indicator: str) -> dict[Subject, list[range]]:
    """The periods that closings hold of each subject, which stay reported whatever becomes of the subject."""
    found = defaultdict(list)
    for block in (block for closed in closings_of(snapshot, indicator) for block in closed.blocks if block.reported):
        found[Subject(indicator, *block.breakdowns)._replace(domain=block.domain)].append(block.window)
    return {subject: merged(windows) for subject, windows in found.items()}


def is_empty_before(snapshot: Snapshot, indicator: str, period: int) -> bool:
    """Whether no record counts in an earlier period."""
    start, d = periods_of(snapshot.definitions, indicator).start(period), snapshot.definitions
    if any(snapshot.generation.plan(source).backfill_from for source in sources_of(d, indicator)):
        return False
    return all((changes >= start).all() for changes in _changes(snapshot, indicator))


def first_kept(snapshot: Snapshot, indicator: str) -> int:
    cutoff = kept_from(snapshot, indicator)
    return 0 if cutoff is None else periods_of(snapshot.definitions, indicator).starts.search_sorted(cutoff)


def entered_under(snapshot: Snapshot, indicator: str) -> dict[str, EnteredScores]:
    """By indicator, the entered scores that it rests on."""
    d = snapshot.definitions
    found = {name: entered_scores(snapshot, name, periods_of(d, name)) for name in rests_on(d, indicator)}
    return {name: scores for name, scores in found.items() if scores.span}


@memoized
def follows_clock(d: Definitions, indicator: str) -> bool:
    """Whether its live scores change as time passes."""
    plans = (precomputed_plan(d, source) for source in sources_of(d, indicator))
    return any(Bound("as_of") in bounds(node) for plan in plans for node in (plan.condition, *plan.nodes))


def _held_domains(snapshot: Snapshot, source: str, indicator: str) -> set[str | None]:
    """Those with totals that cleaning leaves. A new build has the deltas of cleaned periods again."""
    plan, stored, cutoff = snapshot.generation.plan(source), snapshot.stored(source), cutoff_of(snapshot, indicator)
    grouping = plan.grouping(())
    changed = pl.concat(stored.summaries(grouping, "domains", lambda some: some.group_by(DOMAIN).agg(pl.max(PERIOD))))
    if cutoff is None:
        return set(changed[DOMAIN])
    first = plan.periods.holding(cutoff)
    opening = net([stored.during(grouping, range(first, first + 1)).with_columns(pl.col(PERIOD) * 0)], grouping)
    return {*opening[DOMAIN], *changed.filter(pl.col(PERIOD) > first)[DOMAIN]}


def _changes(snapshot: Snapshot, indicator: str, every_grouping: bool = False) -> Iterator[Numbers]:
    """The starts of the periods in which something that it rests on changes."""
    for source in sources_of(snapshot.definitions, indicator):
        plan = snapshot.generation.plan(source)
        starts = plan.periods.starts.to_numpy()
        for grouping in plan.groupings if every_grouping else [plan.grouping(())]:
            found = snapshot.stored(source).summaries(grouping, "periods", lambda some: some[PERIOD].unique())
            numbers = pl.concat(found).to_numpy()
            yield starts[numbers[numbers < len(starts)]]
    for window in closed_windows(snapshot, indicator).get(Subject(indicator), ()):
        yield periods_of(snapshot.definitions, indicator).starts.to_numpy()[window.start : window.stop]
    for name, scores in entered_under(snapshot, indicator).items():
        for frame in scores.groupings.values():
            yield periods_of(snapshot.definitions, name).starts.to_numpy()[frame[PERIOD].to_numpy()]


def domains_of(snapshot: Snapshot, indicator: str) -> set[str]:
    d = snapshot.definitions
    if not has_domains(d, indicator):
        return set()
    frames = [frame for scores in entered_under(snapshot, indicator).values() for frame in scores.groupings.values()]
    held = {name for frame in frames for name in frame[DOMAIN].unique()}
    held = held.union(*(_held_domains(snapshot, source, indicator) for source in sources_of(d, indicator)))
    named = (*held, *d.domains.hierarchy, *d.domains.hierarchy.values(), d.domains.aggregate)
    return {name for name in named if name and is_storable_domain(name)}
