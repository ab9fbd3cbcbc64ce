"""Targets, and the gaps between them and the scores."""

from dataclasses import replace
from decimal import Decimal
from statistics import fmean

from scorestream.analytics.query import STATUS, Query
from scorestream.analytics.scores import periods_of, scores
from scorestream.analytics.snapshot import Snapshot
from scorestream.analytics.subjects import attached
from scorestream.definitions.indicator import Indicator
from scorestream.definitions.target import Baseline, Target
from scorestream.engine.totals import VALUE


def targets(snapshot: Snapshot, query: Query) -> dict[int, float]:
    """By period, for those of the query's that have one. A target takes over in the period that holds its start."""
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    steps = sorted(attached(snapshot, snapshot.definitions.targets, query).values(), key=lambda step: step.holds_from)
    found: dict[int, float | None] = {}
    value = None
    for step in steps:
        value = _value(snapshot, query, step, value)
        first = periods.on(step.start).start if step.start else 0
        found |= dict.fromkeys(range(max(first, query.window.start), query.window.stop), value)
    return {period: value for period, value in found.items() if value is not None}


def gap(indicator: Indicator, value: float | None, target: float | None) -> float | None:
    """Positive where the score is better than the target. Without a direction, higher is taken as better."""
    if value is None or target is None:
        return None
    return float(_better(indicator) * (_exact(value) - _exact(target))) or 0.0


def _value(snapshot: Snapshot, query: Query, target: Target, previous: float | None) -> float | None:
    if target.value is not None:
        return target.value
    if (base := _mean(snapshot, query, target.baseline) if target.baseline else previous) is None:
        return None
    step = _exact(target.improve_by or 0) + abs(_exact(base)) * _exact(target.improve_by_percent or 0) / 100
    return float(_exact(base) + _better(snapshot.definitions.indicators[query.indicator]) * step)


def _mean(snapshot: Snapshot, query: Query, baseline: Baseline) -> float | None:
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    stop = min(periods.on(baseline.end).stop, periods.holding(snapshot.now))
    answer = scores(snapshot, replace(query, window=range(periods.on(baseline.start).start, stop)))
    values = answer.filter(answer[STATUS] != "withheld")[VALUE].drop_nulls()
    return fmean(values) if len(values) else None


def _better(indicator: Indicator) -> int:
    return -1 if indicator.direction == "minimize" else 1


def _exact(value: float) -> Decimal:
    """So that 10% on 100 is 110, and a score of 110 meets it."""
    return Decimal(repr(value))
