"""The lives of generated incidents, as numbers: when each one changes, and to what."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.clock import DAY, HOUR, SECOND
from scorestream.local.demo import names

_HOURS = 365 * 24
_BY_HOUR = np.array([1, 1, 1, 1, 1, 2, 4, 9, 17, 22, 22, 19, 14, 17, 18, 16, 12, 7, 4, 3, 2, 2, 1, 1])
_BY_WEEKDAY = np.array([1.25, 1.1, 1.0, 1.0, 0.85, 0.2, 0.15])
_PRIORITY_SHARES = [0.02, 0.08, 0.7, 0.2]
_TYPICAL_HOURS = np.array([4, 12, 40, 70])
_SLA_HOURS = np.array([12, 40, 150, 300])
_CLOSES_AFTER_HOURS = 5 * 24

NEW, IN_PROGRESS, ON_HOLD, RESOLVED, CLOSED, CANCELED = range(6)

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


class Year:
    """The desk's clock, which runs fast in office hours and slowly at night. It shows 0 to 1 over the year."""

    def __init__(self, until: int) -> None:
        edges = until - HOUR * np.arange(_HOURS, -1, -1)
        activity = _BY_HOUR[edges[:-1] // HOUR % 24] * _BY_WEEKDAY[(edges[:-1] // DAY + 3) % 7]
        self._seconds = edges // SECOND
        self._shown = np.concatenate([[0], np.cumsum(activity) / activity.sum()])

    def instants(self, shown: Floats) -> Integers:
        """In whole seconds, as ServiceNow stores them."""
        return np.interp(shown, self._shown, self._seconds).astype(np.int64) * SECOND


def lives(rng: np.random.Generator, year: Year, opened: tuple[float, float], changes: int) -> pl.DataFrame:
    """Exactly `changes` versions, all within the year, of incidents opened between two readings of its clock."""
    incidents = changes // 5 + 1
    while (versions := _lives(rng, year, opened, incidents)).height < changes:
        incidents *= 2
    return versions.head(changes)


def sys_ids(rng: np.random.Generator, count: int) -> pl.Series:
    return pl.Series(np.frombuffer(rng.bytes(16 * count).hex().encode(), "S32")).cast(pl.String)


def skewed(rng: np.random.Generator, elements: int, count: int) -> Integers:
    """Zipf's law: the second element is drawn about half as often as the first, and so on."""
    shares = 1 / np.arange(1, elements + 1)
    return rng.choice(elements, count, p=shares / shares.sum())


def _lives(rng: np.random.Generator, year: Year, between: tuple[float, float], count: int) -> pl.DataFrame:
    opened = rng.uniform(*between, count)
    priority = rng.choice(len(_PRIORITY_SHARES), count, p=_PRIORITY_SHARES)
    forgotten = rng.random(count) < 0.02
    hours = _TYPICAL_HOURS[priority] * rng.lognormal(0, 1.1, count) * np.where(forgotten, 40, 1)
    # Opened, worked on at least once, resolved, closed.
    steps = 3 + rng.geometric(0.4, count)

    incident = np.repeat(np.arange(count), steps)
    rows = len(incident)
    first = np.repeat(np.cumsum(steps) - steps, steps)
    step = np.arange(rows) - first
    left = steps[incident] - 1 - step

    def so_far(values: NDArray[np.generic]) -> Floats:
        total = np.cumsum(values, dtype=np.float64)
        return total - total[first]

    effort = so_far(rng.exponential(size=rows) * (left > 0))
    age = hours[incident] * effort / effort[first + step + left]
    shown = opened[incident] + (age + (left == 0) * _CLOSES_AFTER_HOURS) / _HOURS
    updated_at = year.instants(shown)

    working = (step > 0) & (left > 1)
    too_soon = working & (left == 3) & (rng.random(rows) < 0.08)
    ending = np.where(rng.random(count) < 0.03, CANCELED, CLOSED)[incident]
    state = np.select(
        [step == 0, left == 0, (left == 1) | too_soon, rng.random(rows) < 0.25],
        [NEW, ending, RESOLVED, ON_HOLD],
        IN_PROGRESS,
    )
    reassigned = working & (rng.random(rows) < 0.3)
    assigned_in = np.maximum.accumulate(np.where(reassigned | (step == 0), np.arange(rows), 0))
    escalated = (so_far(working & (rng.random(rows) < 0.02)) > 0) & (priority[incident] > 0)

    versions = {
        "sys_id": sys_ids(rng, count).gather(incident),
        "serial": incident,
        "step": step,
        "updated_at": updated_at,
        "opened_at": updated_at[first],
        "resolved_at": updated_at[np.arange(rows) - (left == 0)],
        "state": state,
        "priority": priority[incident] - escalated,
        "category": skewed(rng, len(names.CATEGORIES), count)[incident],
        "group": skewed(rng, len(names.GROUPS), rows)[assigned_in],
        "location": skewed(rng, len(names.LOCATIONS), count)[incident],
        "caller": rng.integers(names.USERS, size=count)[incident],
        "reassignments": so_far(reassigned).astype(np.int64),
        "reopenings": (so_far(too_soon) - too_soon).astype(np.int64),
        "made_sla": age <= _SLA_HOURS[priority][incident],
    }
    return pl.DataFrame(versions).filter(shown < 1)
