"""Finds the scores that pass a threshold or show a pattern on a control chart. A position is an index into them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from scorestream.model.definitions.alerts import Pattern, Signal, Threshold

LEAST_FOR_ALL_TIME = 5  # earlier scores; with fewer, most would be a record

_LENGTHS: dict[Pattern, int] = {"outlier": 1, "short_run": 4, "long_run": 7}
_QUIET_BASELINES = 2
_RANGE_PER_SIGMA = 1.128  # the mean distance between two normal values
_NOISE = 1e-9  # of floats, as a share of the scores


class Hit(NamedTuple):
    position: int
    kind: str
    limit: float  # the threshold, the record until then, or the chart's line that was passed
    since: int | None = None  # for what fires once however long it lasts: the position at which it began


def threshold_hits(rule: Threshold, values: Sequence[float], position: int) -> Iterator[Hit]:
    def passing(kind: str, limit: float, side: int, lasting: bool) -> Iterator[Hit]:
        def beyond(at: int) -> bool:
            return side * values[at] > side * limit

        if beyond(position):
            yield Hit(position, kind, limit, _run_start(position, beyond) if lasting else None)

    if rule.above is not None:
        yield from passing("above", rule.above, 1, not rule.repeat)
    if rule.below is not None:
        yield from passing("below", rule.below, -1, not rule.repeat)
    if rule.all_time and position >= LEAST_FOR_ALL_TIME:
        record, side = (max, 1) if rule.all_time == "high" else (min, -1)
        yield from passing(f"all_time_{rule.all_time}", record(values[:position]), side, False)


class Chart:
    """An individuals chart, with sigma from the moving range. With the rule's `start`, the baseline is the first of
    the values. Otherwise it is those just before the pattern, so that a pattern never shifts its own limits.
    """

    def __init__(self, rule: Signal, values: Sequence[float]) -> None:
        self._rule, self._values = rule, np.array(values)
        self._first = rule.baseline  # the first position that can be judged
        self._fit = cache(self._fitted)

    def hits(self, position: int) -> Iterator[Hit]:
        for pattern in self._rule.patterns:
            if hit := self._quiet(position) if pattern == "quiet" else self._pattern(pattern, position):
                yield hit

    def _pattern(self, pattern: Pattern, position: int) -> Hit | None:
        if (first := position + 1 - _LENGTHS[pattern]) < self._first:
            return None
        centre, sigma, noise = self._fit(self._baseline_before(first))
        side = 1 if self._values[position] > centre(position) else -1

        def beyond(at: int, sigmas: int = 0) -> bool:
            return bool(side * (self._values[at] - centre(at)) > sigmas * sigma + noise)

        positions = range(first, position + 1)
        sigmas, needed = {"outlier": (3, 1), "short_run": (2, 3), "long_run": (0, 7)}[pattern]
        if not all(map(beyond, positions)) or sum(beyond(at, sigmas) for at in positions) < needed:
            return None
        since = None if pattern == "outlier" else _run_start(position, beyond)
        return Hit(position, pattern, float(centre(position) + side * sigmas * sigma), since)

    def _quiet(self, position: int) -> Hit | None:
        def calm(at: int) -> bool:
            return at >= self._first and not any(self._pattern(pattern, at) for pattern in _LENGTHS)

        if (
            not calm(position)
            or position + 1 - (since := _run_start(position, calm)) < _QUIET_BASELINES * self._rule.baseline
        ):
            return None
        return Hit(position, "quiet", float(self._fit(self._baseline_before(position))[0](position)), since)

    def _baseline_before(self, position: int) -> range:
        stop = self._first if self._rule.start else position
        return range(stop - self._rule.baseline, stop)

    def _fitted(self, positions: range) -> tuple[np.poly1d, float, float]:
        """The centre line, sigma, and the distance that counts as none."""
        values = self._values[positions.start : positions.stop]
        centre = np.poly1d(np.polyfit(positions, values, self._rule.centre == "trend"))
        sigma = np.abs(np.diff(values - centre(positions))).mean() / _RANGE_PER_SIGMA
        return centre, float(sigma), _NOISE * float(np.abs(values).max())


def _run_start(position: int, holds: Callable[[int], bool]) -> int:
    while position and holds(position - 1):
        position -= 1
    return position
