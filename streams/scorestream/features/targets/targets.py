"""Targets, and the gaps between them and the scores."""

from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError
from scorestream.features.targets.subjects import attached, is_visible, query_of
from scorestream.model.definitions.alerts import Baseline, Target
from scorestream.model.definitions.indicator import Indicator
from scorestream.model.definitions.model import Definitions
from scorestream.query.formulas import is_ratio
from scorestream.query.parsing import parse_query
from scorestream.query.query import Query, check_rows
from scorestream.query.rows import rows
from scorestream.query.scores import periods_of, scores
from scorestream.query.series import covered_periods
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


def implied_targets(snapshot: Snapshot, query: Query) -> dict[int, float]:
    """For a series, the targets of the periods that it is made of, combined as their scores are."""
    d, name, series = snapshot.definitions, query.indicator, query.series
    if not series or not query.window or not attached(snapshot, d.targets, replace(query, series=None)):
        return {}
    runs = covered_periods(series, periods_of(d, name), query.window)
    whole = range(max(0, runs[0].start), runs[-1].stop)
    aims = targets(snapshot, replace(query, series=None, window=whole))
    sums = dict(enumerate(accumulate((_exact(aims.get(at, 0)) for at in whole), initial=Decimal()), whole.start))
    adds_up = series.aggregate == "sum" and not (d.indicators[name].formula and is_ratio(d, name))
    return {
        period: float((sums[run.stop] - sums[run.start]) / (1 if adds_up else len(run)))
        for period, run in zip(query.window, runs, strict=True)
        if run and run[0] in aims and run[-1] in aims
    }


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
    subjects = _subjects(d, d.indicators if indicator is None else [indicator], allowed_domains)
    chosen = [(subject, _window(snapshot, subject, first, last)) for subject in subjects]
    check_rows(sum(len(window) for _, window in chosen), "choose a shorter range or one indicator")
    return [one for subject, window in chosen for one in _standings(snapshot, subject, window, first, last)]


def latest_standings(
    snapshot: Snapshot,
    indicators: Collection[str],
    last: str | None = None,
    domains: Collection[str] | None = None,
    ended_by: int | None = None,
) -> list[tuple[Target, Standing]]:
    """For each choice of scores that has targets, the last period up to `last` that had ended by then, or by now."""
    d, found = snapshot.definitions, []
    for subject in _subjects(d, indicators, domains):
        window, periods = _window(snapshot, subject, None, last), periods_of(d, subject.indicator, subject.over_time)
        stop = min(window.stop, periods.holding(min(ended_by or snapshot.now, snapshot.now)))
        ended = range(max(0, stop - len(window)), stop)
        found += [(subject, one) for one in _standings(snapshot, subject, ended, None, None)]
    return found


def _subjects(d: Definitions, indicators: Collection[str], domains: Collection[str] | None) -> list[Target]:
    """One for each choice of scores."""
    distinct = {target.scope: target for target in d.targets.values()}.values()
    return [one for one in distinct if one.indicator in indicators and is_visible(d, one.domain, domains)]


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
