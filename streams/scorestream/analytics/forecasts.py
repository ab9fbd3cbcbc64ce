"""Forecasts of scores, with a 95% interval."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from scorestream.analytics.forecast_methods import METHODS
from scorestream.analytics.forecasting import NoForecast, predict
from scorestream.analytics.query import Query
from scorestream.analytics.scores import known, periods_of, scores
from scorestream.analytics.snapshot import Snapshot
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError

__all__ = ["Forecast", "NoForecast", "Point", "forecast"]

MAX_AHEAD = 400
BASIS = 365  # periods, by default

_SEASONS = {
    "hourly": 24,
    "daily": 7,
    "weekly": 13,
    "four_weekly": 13,
    "monthly": 12,
    "bimonthly": 6,
    "quarterly": 4,
    "fiscal_quarterly": 4,
    "half_yearly": 2,
}


class Point(NamedTuple):
    period: int
    name: str  # the period's
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    method: str
    points: list[Point]
    errors: Mapping[str, float]  # each method's mean absolute hold-out error, the least first
    basis: range  # the periods that it rests on


def forecast(
    snapshot: Snapshot, query: Query, ahead: int | None = None, method: str | None = None, basis: int = BASIS
) -> Forecast:
    """From the `basis` periods up to the query's last ended one with a score; by default a season ahead.

    Raises `NoForecast` if there are too few scores, and `UsageError`.
    """
    if query.by:
        raise UsageError("a forecast is of one score a period; choose an element instead of a breakdown")
    if method and not METHODS[known("method", method, METHODS)].is_installed:
        raise UsageError(f"the method '{method}' needs statsmodels; install scorestream[forecasts]")
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    season = 7 * len(periods.shifts) or _SEASONS.get(periods.frequency, 1)
    stop = min(query.window.stop, periods.holding(snapshot.now))
    answer = scores(snapshot, replace(query, window=range(max(0, stop - basis), stop))).sort(PERIOD)
    history = answer.select(PERIOD, pl.col(VALUE).interpolate()).drop_nulls()
    found = predict(tuple(history[VALUE]), season, ahead or max(season, 4), method)
    first = history[PERIOD][-1] + 1
    points = [
        Point(period, periods.name(period), value, value - margin, value + margin)
        for period, value, margin in zip(
            range(first, len(periods.starts) - 1), found.values.tolist(), found.margins.tolist(), strict=False
        )
    ]
    return Forecast(found.method, points, found.errors, range(history[PERIOD][0], first))
