"""Continues a series of numbers by the method that best predicted its latest ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scorestream.errors import UsageError
from scorestream.features.targets.forecast_methods import METHODS, Method, Values

LEAST = 8  # values

_TRIALS = 14
_NORMAL_95 = 1.96
_RUNAWAY = 1000  # times the largest value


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
