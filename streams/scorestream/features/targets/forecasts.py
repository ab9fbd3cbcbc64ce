"""Forecasts of scores, with a 95% interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl

from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.errors import UsageError
from scorestream.features.targets.forecasting import LEAST, METHODS, NoForecast, check_enough, predict
from scorestream.features.targets.targets import targets
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.query import STATUS, Query
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

__all__ = ["COLUMNS", "Forecast", "NoForecast", "Point", "beside_targets", "forecast"]

COLUMNS = ("period", "value", "low", "high", "target")
MAX_AHEAD, MAX_BASIS = 400, 3000
BASIS = 365  # periods, by default

_LEAST_AHEAD = 4  # by default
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
    snapshot: Snapshot, query: Query, ahead: int | None = None, method: str | None = None, basis: int | None = None
) -> Forecast:
    """From the `basis` periods up to the query's last ended one with a score; by default a season ahead.

    Raises `NoForecast` if there are too few scores, and `UsageError`.
    """
    if query.by:
        raise UsageError("a forecast is of one score a period; choose an element instead of a breakdown")
    if ahead is not None and not 1 <= ahead <= MAX_AHEAD:
        raise UsageError(f"a forecast covers 1 to {MAX_AHEAD} periods")
    if basis is not None and not LEAST <= basis <= MAX_BASIS:
        raise UsageError(f"a forecast rests on {LEAST} to {MAX_BASIS:,} periods")
    if method and not METHODS[known("method", method, METHODS)].is_installed:
        raise UsageError(f"the method '{method}' needs statsmodels; install scorestream[forecasts]")
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    season = 7 * len(periods.shifts) or _SEASONS.get(periods.frequency, 1)
    stop = min(query.window.stop, periods.holding(snapshot.now))
    history = _history(scores(snapshot, replace(query, window=range(max(0, stop - (basis or BASIS)), stop))))
    values, first = tuple(history[VALUE]), history[PERIOD][-1] + 1
    found = predict(values, season, ahead or max(season, _LEAST_AHEAD), method)
    limits = _limits(snapshot.definitions.indicators[query.indicator], values)
    figures = np.clip([found.values, found.values - found.margins, found.values + found.margins], *limits)
    coming = range(first, len(periods.starts) - 1)
    points = [Point(at, periods.name(at), *three) for at, three in zip(coming, figures.T.tolist(), strict=False)]
    return Forecast(found.method, points, found.errors, range(history[PERIOD][0], first))


def beside_targets(snapshot: Snapshot, query: Query, found: Forecast) -> list[tuple[object, ...]]:
    """Rows of COLUMNS."""
    aims = targets(snapshot, replace(query, window=range(found.basis.stop, found.basis.stop + len(found.points))))
    return [(*point[1:], aims.get(point.period)) for point in found.points]


def _history(answer: pl.DataFrame) -> pl.DataFrame:
    """From the first score that is not zero, since zeros stand for the time before the records too. Holes are
    bridged by a straight line, to keep the season in step.
    """
    value = pl.col(VALUE)
    begun = (value.fill_null(0) != 0).cum_max()
    ended = answer.filter(pl.col(STATUS) != "live").sort(PERIOD).filter(begun)
    check_enough(ended[VALUE].count())
    return ended.select(PERIOD, value.interpolate()).drop_nulls()


def _limits(indicator: Indicator, values: Sequence[float]) -> tuple[float, float]:
    """What has never been negative, or as a percentage never above 100, is not forecast to be."""
    return 0 if min(values) >= 0 else -inf, 100 if indicator.unit == "%" and max(values) <= 100 else inf
