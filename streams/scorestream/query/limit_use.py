"""How much of each row, element and matrix limit is used: for warnings in status, job logs and metrics."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT
from scorestream.model.definitions.resolve import element_limit, matrix_limit, precomputed_groupings
from scorestream.query.automated import recorded_periods
from scorestream.query.delta_sources import delta_sources, precomputed_breakdowns
from scorestream.query.query import Query
from scorestream.query.snapshot import Snapshot
from scorestream.query.withholding import LimitCheck, limit_checks

WARNING_PERCENT = 80

_SCHEMA = pl.Schema(
    {"period": pl.Int32, "limit": pl.String, "subject": pl.String, "used": pl.Int64, "allowed": pl.Int64}
)


class Use(NamedTuple):
    """Of one limit, in the latest of the periods that use the most of it."""

    source: str
    limit: str  # the setting's name
    subject: str
    period: str  # its name
    used: int
    allowed: int
    withheld: int  # how many periods are past the limit
    text: str  # all of that in a sentence


def limit_use(snapshot: Snapshot, window: range | None, source: str) -> pl.DataFrame:
    """`period`, `limit`, `subject`, `used` and `allowed`, for each limit in force and each period that uses any of it.

    It covers the source and its precomputed breakdowns and pairs; without a window, all periods so far.
    A runaway breakdown is counted from the kept versions, again whenever more have been scored.
    """
    frames = [
        counts.select(period=PERIOD, limit=pl.lit(g.limit), subject=pl.lit(g.subject), used=COUNT, allowed=g.allowed)
        for g, counts in _readings(snapshot, window, source)
    ]
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *(frame.cast(_SCHEMA) for frame in frames)])


def near_limits(snapshot: Snapshot, window: range | None = None, source: str | None = None) -> list[Use]:
    """The limits of which some period uses WARNING_PERCENT or more, for one source or for all."""
    found = []
    for name in [source] if source else snapshot.definitions.sources:
        for check, counts in _readings(snapshot, window, name):
            if len(near := counts.filter(pl.col(COUNT) * 100 >= check.allowed * WARNING_PERCENT)):
                period, used = near.sort(COUNT, PERIOD).select(PERIOD, COUNT).row(-1)
                when, past = (
                    snapshot.generation.plan(name).periods.name(period),
                    int((near[COUNT] > check.allowed).sum()),
                )
                outcome = f"{past:,} period{'s' * (past > 1)} withheld" if past else "near the limit"
                text = f"on {when}, {check.sentence(used)} ({outcome})"
                found.append(Use(name, check.limit, check.subject, when, used, check.allowed, past, text))
    return found


def _readings(snapshot: Snapshot, window: range | None, source: str) -> list[tuple[LimitCheck, pl.DataFrame]]:
    return snapshot.once(("limit use", source, window), lambda: list(_read(snapshot, window, source)))


def _read(snapshot: Snapshot, window: range | None, source: str) -> Iterator[tuple[LimitCheck, pl.DataFrame]]:
    d, plan = snapshot.definitions, snapshot.generation.plan(source)
    if window is None:
        recorded, current = recorded_periods(snapshot, source), plan.periods.holding(snapshot.now)
        window = range(recorded.start if recorded else current, current + 1)
    groupings: dict[tuple[str, ...], str] = {(): min(plan.tallies)} if plan.tallies else {}
    for breakdown, name in precomputed_breakdowns(d, source).items():
        if element_limit(d, breakdown) is not None:
            groupings[(breakdown,)] = name
    if matrix_limit(d) is not None:
        groupings |= {
            grouping: name for name in plan.tallies for grouping in precomputed_groupings(d, name) if len(grouping) == 2
        }
    seen = set()
    for grouping, name in groupings.items():
        covering = delta_sources(snapshot, source, Query(name, window, grouping))
        for parts in zip(*(limit_checks(snapshot, deltas, grouping) for deltas in covering), strict=True):
            if parts[0].subject not in seen:
                seen.add(parts[0].subject)
                yield parts[0], pl.concat(part.counts().select(PERIOD, COUNT) for part in parts)
