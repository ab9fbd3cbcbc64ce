"""Ways to continue a series. Each takes its values, the length of its season and how many more to give."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_RECENT = 4  # seasons that the simple methods look at
_LEAST_RECENT = 12  # and periods
_DECOMPOSED = 12  # seasons; STL's smoothers are local, so earlier ones hardly bear on the end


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
