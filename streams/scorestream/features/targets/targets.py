"""Targets, and the gaps between them and the scores."""

from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from statistics import fmean
from typing import NamedTuple

from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError
from scorestream.features.targets.subjects import attached, is_visible, query_of
from scorestream.model.definitions.alerts import Baseline, Target
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.parsing import parse_query
from scorestream.query.query import Query, check_rows
from scorestream.query.rows import rows
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known


class Standing(NamedTuple):
    indicator: str
    scores: str  # the indicator with its elements, series and domain
    domain: str | None
    period: str | None
    value: float | None
    target: float | None
    gap: float | None
    met: bool | None
    status: str  # the score's
    reason: str | None = None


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
    """Positive where the score is better than the target. Without a direction, lower is taken as better."""
    if value is None or target is None:
        return None
    return float(_better(indicator) * (_exact(value) - _exact(target))) or 0.0


def standings(
    snapshot: Snapshot,
    indicator: str | None = None,
    first: str | None = None,
    last: str | None = None,
    allowed_domains: Collection[str] | None = None,
) -> list[Standing]:
    """For each choice of scores that has targets, the periods from `first` to `last`, or else the last ended one."""
    d = snapshot.definitions
    if indicator is not None:
        known("indicator", indicator, d.indicators)
    chosen = [
        (subject, _window(snapshot, subject, first, last))
        for subject in {target.scope: target for target in d.targets.values()}.values()
        if indicator in (None, subject.indicator) and is_visible(d, subject.domain, allowed_domains)
    ]
    check_rows(sum(len(window) for _, window in chosen), "choose a shorter range or one indicator")
    return [one for subject, window in chosen for one in _standings(snapshot, subject, window, first, last)]


def _window(snapshot: Snapshot, subject: Target, first: str | None, last: str | None) -> range:
    domain = [subject.domain or ""]
    return parse_query(snapshot, subject.indicator, first=first, last=last, series=subject.series, domain=domain).window


def _standings(
    snapshot: Snapshot, subject: Target, window: range, first: str | None, last: str | None
) -> list[Standing]:
    d, name = snapshot.definitions, subject.indicator
    about = (name, subject.caption, subject.domain)
    try:
        query = query_of(snapshot, subject, window)
    except UsageError:
        return [Standing(*about, None, None, None, None, None, "unknown element")]
    found, aims = rows(snapshot, query), targets(snapshot, query)
    if not first:
        now = periods_of(d, name, query.series).holding(snapshot.now)
        ended = [row for row in found if last or row.period < now]
        # A manual indicator's scores are entered late.
        entered = [row for row in ended if row.value is not None and d.indicators[name].manual and not last]
        found = (entered or ended)[-1:]
    return [
        Standing(*about, row.name, row.value, aim, amount, met, row.status, row.reason)
        for row in found
        for aim in [aims.get(row.period)]
        for amount in [gap(d.indicators[name], row.value, aim)]
        for met in [None if amount is None else amount >= 0]
    ]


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
    values = answer[VALUE].drop_nulls()
    return fmean(values) if len(values) else None


def _better(indicator: Indicator) -> int:
    return 1 if indicator.direction == "maximize" else -1


def _exact(value: float) -> Decimal:
    """So that 10% on 100 is 110, and a score of 110 meets it."""
    return Decimal(repr(value))
