"""Which of an indicator's reports may be out of date, and why."""

from collections.abc import Collection, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from scorestream.clock import SECOND
from scorestream.engine.deltas import ALWAYS
from scorestream.engine.fingerprint import stored_identity
from scorestream.engine.periods import NEVER
from scorestream.engine.ranges import merged
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import breakdowns_of, components_of
from scorestream.pipeline.materialize import scope
from scorestream.query.elements import catalogue
from scorestream.query.scores import periods_of, rests_on, sources_of
from scorestream.query.snapshot import Snapshot
from scorestream.storage import closings, erasures
from scorestream.storage.builds import Dirty
from scorestream.storage.reports import Progress

ALL_TIME = range(-(2**62), 2**62)
REFRESH = 30 * SECOND  # of live scores that follow the clock, or that a backlog is changing
LATE_CHANGE, ENTERED_SCORE = "late change", "entered score"  # beside those of a generation


class Basis(NamedTuple):
    """What reports rest on beside their builds, each as a word that changes with it."""

    entered: str
    allowed: str  # the elements that tables allow, the starts of undated tables, and the cutoff
    labels: str
    closings: str = "0"

    def __str__(self) -> str:
        return " ".join(self)


FAILED = Basis("0", "failed", "")  # equals no other


def basis_of(snapshot: Snapshot, indicator: str) -> Basis:
    d = snapshot.definitions
    used = {name for leaf in (indicator, *rests_on(d, indicator)) for name in breakdowns_of(d, leaf)}
    origins = {name: origin for name in sorted(used) if (origin := d.breakdowns[name].elements_from)}
    allowed = [_fingerprint(catalogue(snapshot, name).allowed) for name in origins]
    allowed += [_fingerprint(frozenset(doubts)) for name in origins if (doubts := catalogue(snapshot, name).doubts)]
    starts = [str(at) for name in sorted(sources_of(d, indicator)) for _, at in sorted(snapshot.starts(name).items())]
    return Basis(
        str(snapshot.entered_revision if scope.entered_under(snapshot, indicator) else 0),
        ",".join([*allowed, *starts, str(scope.cutoff_of(snapshot, indicator))]),
        ",".join(str(snapshot.streams[origin.table].head) for origin in origins.values()),
        str(snapshot.closings_revision),
    )


def due_periods(
    snapshot: Snapshot, name: str, old: Progress | None, dirty: Mapping[int, Dirty], busy: Collection[int]
) -> list[range]:
    """They may overlap, and reach past the present. For the builds in `busy`, only the live period can be due."""
    d, now, generation = snapshot.definitions, snapshot.now, snapshot.generation
    sources = {generation.builds[source]: source for source in sources_of(d, name)}
    touched = [build for build in sources if build in dirty]
    if old is None:
        return [ALWAYS]
    basis, was = basis_of(snapshot, name), Basis(*old.basis.split(" "))
    if old.generation != generation.id or was._replace(labels=basis.labels) != basis:
        return [ALWAYS]
    periods, due = periods_of(d, name), []

    def since(instant: int) -> range:
        return range(periods.holding(instant), NEVER)

    for build in {*touched} - {*busy}:
        own = generation.plan(sources[build]).periods
        # The live period may be computed from the versions, and so change though no delta does.
        due.append(since(own.start(current := own.holding(now))))
        for part in merged(dirty[build].periods):
            if part.start < current:
                is_last = part.stop > current or _looks_back(d, name)
                stop = NEVER if is_last else periods.holding(own.start(part.stop) - 1) + 1
                due.append(range(periods.holding(own.start(part.start)), stop))
    if final_until(snapshot, name) > old.final_until:
        due.append(since(old.final_until))
    moving = touched or scope.follows_clock(d, name)
    if (
        periods.holding(now) > periods.holding(old.materialized_at)
        or (moving and now >= old.materialized_at + REFRESH)
        or was.labels != basis.labels
    ):
        due.append(since(min(now, old.materialized_at)))
    return due


@memoized
def _looks_back(d: Definitions, name: str) -> bool:
    """Whether a score may rest on earlier periods. So it does where limits count all elements known by then."""
    parts = components_of(d, name)
    return not d.limits.nested_collection or any(
        part.series or part.periods_back or _looks_back(d, part.indicator) for part in parts
    )


def cause_of(snapshot: Snapshot, name: str, old: Progress | None) -> str:
    if old is None or old.generation != snapshot.generation.id:
        return snapshot.generation.cause
    if erased := snapshot.once("erased tables", partial(erasures.being_retracted, snapshot.connection)):
        plans = map(snapshot.generation.plan, sources_of(snapshot.definitions, name))
        if any(part.table in erased for plan in plans for part in plan.projection.walk()):
            return "erasure"
    basis, was = basis_of(snapshot, name), Basis(*old.basis.split(" "))
    if was.closings != basis.closings and was != FAILED:
        return closings.log(snapshot.connection, 1)[0].action
    return LATE_CHANGE if was.entered == basis.entered else ENTERED_SCORE


def final_until(snapshot: Snapshot, name: str) -> int:
    """The end of the indicator's last final period."""
    periods = periods_of(snapshot.definitions, name)
    return periods.start(periods.holding(min(snapshot.now, scope.watermark(snapshot, name))))


@lru_cache(maxsize=32)
def _fingerprint(elements: frozenset[str] | None) -> str:
    return stored_identity(repr(sorted(elements or ())))
