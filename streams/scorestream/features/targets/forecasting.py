"""Continues a series of numbers by the method that best predicted its latest ones.

Each method takes the values, the length of their season and how many more to give.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from scorestream.errors import UsageError

Values = NDArray[np.float64]

_RECENT = 4  # seasons that the simple methods look at
_LEAST_RECENT = 12  # and periods
_DECOMPOSED = 12  # seasons; STL's smoothers are local, so earlier ones hardly bear on the end

LEAST = 8  # values

_TRIALS = 14
_NORMAL_95 = 1.96
_RUNAWAY = 1000  # times the largest value


@dataclass(frozen=True)
class Method:
    predict: Callable[[Values, int, int], Values]
    seasons: int = 0  # how many it needs; one that needs any does not apply to a series without a season
    least: int = 2  # periods that it needs
    extra: bool = False  # needs statsmodels

    @property
    def is_installed(self) -> bool:
        return not self.extra or find_spec("statsmodels") is not None

    def fits(self, length: int, season: int) -> bool:
        return length >= max(self.least, self.seasons * season) and (season > 1 or not self.seasons)


def _naive(values: Values, season: int, ahead: int) -> Values:
    return np.full(ahead, values[-1])


def _mean(values: Values, season: int, ahead: int) -> Values:
    return np.full(ahead, _recent(values, season).mean())


def _linear(values: Values, season: int, ahead: int) -> Values:
    recent = _recent(values, season)
    slope, level = np.polyfit(np.arange(-len(recent), 0), recent, 1)
    return np.asarray(level + slope * np.arange(ahead))


def _seasonal_naive(values: Values, season: int, ahead: int) -> Values:
    return np.resize(values[-season:], ahead)


def _seasonal(values: Values, season: int, ahead: int) -> Values:
    """The median, so that one holiday or outage is not forecast to return."""
    return np.resize(np.median(_seasons(values, season), axis=0), ahead)


def _seasonal_trend(values: Values, season: int, ahead: int) -> Values:
    table = _seasons(values, season)
    slope = np.polyfit(np.arange(len(table)), table.mean(axis=1), 1)[0] / season
    level = table - slope * np.arange(-table.size, 0).reshape(table.shape)
    return np.asarray(np.resize(level.mean(axis=0), ahead) + slope * np.arange(ahead))


def _smoothing(values: Values, season: int, ahead: int) -> Values:
    from statsmodels.tsa.holtwinters import ExponentialSmoothing  # type: ignore[import-untyped]

    with warnings.catch_warnings(action="ignore"):  # a poor fit shows in its hold-out error
        model = ExponentialSmoothing(values, seasonal="add", seasonal_periods=season, initialization_method="heuristic")
        return np.asarray(model.fit(use_brute=False).forecast(ahead))


def _stl(values: Values, season: int, ahead: int) -> Values:
    from statsmodels.tsa.seasonal import STL  # type: ignore[import-untyped]

    values = values[-_DECOMPOSED * season :]
    pattern = STL(values, period=season, robust=True).fit().seasonal
    return np.asarray((values - pattern)[-season:].mean() + np.resize(pattern[-season:], ahead))


def _autoregressive(values: Values, season: int, ahead: int) -> Values:
    from statsmodels.tsa.ar_model import AutoReg  # type: ignore[import-untyped]

    with warnings.catch_warnings(action="ignore"):
        return np.asarray(AutoReg(values, lags=sorted({1, season, season + 1})).fit().forecast(ahead))


def _recent(values: Values, season: int) -> Values:
    return values[-max(_RECENT * season, _LEAST_RECENT) :]


def _seasons(values: Values, season: int) -> Values:
    """A row for each of the latest whole seasons."""
    return values[-min(_RECENT, len(values) // season) * season :].reshape(-1, season)


METHODS = {  # a tie goes to the earlier one
    "naive": Method(_naive),
    "seasonal_naive": Method(_seasonal_naive, seasons=1),
    "mean": Method(_mean),
    "seasonal": Method(_seasonal, seasons=2),
    "linear": Method(_linear),
    "seasonal_trend": Method(_seasonal_trend, seasons=2),
    "smoothing": Method(_smoothing, seasons=2, least=24, extra=True),
    "stl": Method(_stl, seasons=2, extra=True),
    "autoregressive": Method(_autoregressive, seasons=3, least=12, extra=True),
}


class NoForecast(UsageError):
    """The scores do not allow one."""


@dataclass(frozen=True)
class Prediction:
    method: str
    values: Values
    margins: Values  # half the width of the 95% interval
    errors: Mapping[str, float]  # each method's mean absolute hold-out error, the least first


@lru_cache(maxsize=256)
def predict(history: tuple[float, ...], season: int, ahead: int, method: str | None = None) -> Prediction:
    """Each method predicts from several earlier moments, seeing nothing after them. The errors give the interval."""
    check_enough(len(history))
    scale = max(map(abs, history)) or 1.0  # keeps squares within range
    values = np.array(history) / scale
    origins = _origins(len(values), season, ahead)
    tried = {
        name: trial
        for name, each in METHODS.items()
        if method in (None, name) and each.is_installed and each.fits(origins[0], season)
        if (trial := _try(each, values, origins, season, ahead))
    }
    if not tried:
        raise NoForecast(f"the method '{method}' needs more scores than there are, or periods that have a season")
    # Rounded, so that a tie is not decided by the noise in floats.
    errors = {name: round(float(np.nanmean(np.abs(misses))), 12) for name, (_, misses) in tried.items()}
    ranked = sorted(errors, key=errors.__getitem__)
    predicted, misses = tried[ranked[0]]
    return Prediction(
        ranked[0], predicted * scale, _margins(misses) * scale, {name: errors[name] * scale for name in ranked}
    )


def check_enough(scores: int) -> None:
    if scores < LEAST:
        raise NoForecast(f"a forecast needs {LEAST} ended periods with scores, and there are {scores}")


def _origins(length: int, season: int, ahead: int) -> list[int]:
    """How many values each trial sees: never fewer than half, nor than two seasons if the rest is enough to judge."""
    first = max(length // 2, length - max(4 * season, 2 * ahead, _TRIALS))
    if length - 2 * season >= LEAST // 2:
        first = max(first, 2 * season)
    return sorted({int(origin) for origin in np.linspace(first, length - 1, _TRIALS)})


def _try(method: Method, values: Values, origins: list[int], season: int, ahead: int) -> tuple[Values, Values] | None:
    """Its prediction from all values, and its misses: a row for each trial and a column for each step ahead, with NaN
    where the series has ended. None if it runs away.
    """
    with np.errstate(all="ignore"):
        predicted = np.array([method.predict(values[:at], season, ahead) for at in (*origins, len(values))])
    if not (np.abs(predicted) < _RUNAWAY).all():
        return None
    actual = np.concatenate([values, np.full(ahead, np.nan)])
    return predicted[-1], np.array([actual[at : at + ahead] for at in origins]) - predicted[:-1]


def _margins(misses: Values) -> Values:
    """The squared error is fitted as a line that does not fall with the steps ahead, and so reaches untried steps."""
    steps, tried = np.indices(misses.shape)[1], ~np.isnan(misses)
    x, squares = steps[tried], misses[tried] ** 2
    slope = max(0.0, np.polyfit(x, squares, 1)[0]) if x.max() else 0.0
    variances = np.maximum(squares.mean() + slope * (np.arange(misses.shape[1]) - x.mean()), squares[x == 0].mean())
    trials = len(misses)
    student = _NORMAL_95 + 2.4 / trials + 3 / trials**2  # within 1% of Student's t from four trials up
    return np.asarray(student * np.sqrt(variances))
