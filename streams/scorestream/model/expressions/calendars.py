"""Converts columns of times between UTC and a zone's wall clock, and measures a business calendar's open time.

The columns' datetimes carry no zone.
"""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.clock import DAY, MINUTE

_ONE_DAY = pl.duration(days=1, time_unit="us")
_WEEK = 7 * DAY
Instants = NDArray[np.int64]


def utc_to_local(moment: pl.Expr, zone: str) -> pl.Expr:
    if zone == "UTC":
        return moment
    return moment.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)


def local_to_utc(wall: pl.Expr, zone: str) -> pl.Expr:
    """A skipped time moves forward by the gap, and a repeated one takes its first occurrence."""
    if zone == "UTC":
        return wall

    def place(time: pl.Expr) -> pl.Expr:
        local = time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        return local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)

    return pl.coalesce(place(wall), place(wall - _ONE_DAY) + _ONE_DAY)


def day_start(day: pl.Expr, zone: str, after_midnight: int) -> pl.Expr:
    return local_to_utc(day.cast(pl.Datetime("us")) + pl.duration(microseconds=after_midnight), zone)


def day_of(moment: pl.Expr, zone: str, after_midnight: int) -> pl.Expr:
    """The last day whose `day_start` is at or before the moment."""
    day = (utc_to_local(moment, zone) - pl.duration(microseconds=after_midnight)).dt.date()
    if zone == "UTC" or not after_midnight:
        return day
    # The wall clock misleads when the day's start is itself skipped or repeated.
    early = moment < day_start(day, zone, after_midnight)
    late = moment >= day_start(day + _ONE_DAY, zone, after_midnight)
    return (day.cast(pl.Int32) - early.cast(pl.Int32) + late.cast(pl.Int32)).cast(pl.Date)


@dataclass(frozen=True)
class Calendar:
    """When a desk is open, by the wall clock of `timezone`.

    `days` count from Monday as 0. `hours` are (opens, closes) in minutes after midnight, up to 1440. A range that
    closes at or before its opening runs overnight, and belongs to the day on which it opens, also for `holidays`.
    """

    timezone: str = "UTC"
    days: tuple[int, ...] = (0, 1, 2, 3, 4)
    hours: tuple[tuple[int, int], ...] = ((0, 1440),)
    holidays: tuple[date, ...] = ()


def open_micros(moments: pl.Expr, calendar: Calendar) -> pl.Expr:
    """Open microseconds from a fixed origin to each datetime. It never decreases, so a difference is business time."""
    openings = _openings(calendar)

    def measure(column: pl.Series) -> pl.Series:
        instants = column.to_physical()
        return pl.Series(openings.before(instants.fill_null(0).to_numpy())).set(instants.is_null(), None)

    return moments.map_batches(measure, pl.Int64, is_elementwise=True)


@dataclass(frozen=True)
class _Openings:
    """Every interval of open time over many years, in order and without overlap."""

    starts: Instants
    lengths: Instants
    earlier: Instants

    def before(self, instants: Instants) -> Instants:
        # Beyond the listed years every week is like the nearest listed one.
        first, last = int(self.starts[0]) + _WEEK, int(self.starts[-1]) - _WEEK
        weeks = np.maximum((instants - last) // _WEEK + 1, 0) + np.minimum((instants - first) // _WEEK, 0)
        weekly = np.diff(self._listed(np.array([first, first + _WEEK])))[0]
        total: Instants = self._listed(instants - weeks * _WEEK) + weeks * weekly
        return total

    def _listed(self, instants: Instants) -> Instants:
        index = np.searchsorted(self.starts, instants, side="right") - 1
        total: Instants = self.earlier[index] + np.minimum(instants - self.starts[index], self.lengths[index])
        return total


@lru_cache(maxsize=64)
def _openings(calendar: Calendar) -> _Openings:
    # The list starts and ends in a year without holidays, and in January, when few clocks change.
    years = [1970, 2099, *(min(max(day.year, 2), 9998) for day in calendar.holidays)]
    days = pl.date_range(date(min(years) - 1, 1, 1), date(max(years) + 1, 1, 31), eager=True)
    days = days.filter((days.dt.weekday() - 1).is_in(calendar.days) & ~days.is_in(calendar.holidays))
    midnights = days.cast(pl.Datetime("us")).to_frame("midnight")

    def at(minutes: int) -> pl.Expr:
        wall = pl.col("midnight") + pl.duration(microseconds=minutes * MINUTE)
        return local_to_utc(wall, calendar.timezone).to_physical()

    if midnights.is_empty() or not calendar.hours:
        never = np.zeros(2, np.int64)
        return _Openings(np.array([0, 4 * _WEEK]), never, never)
    ranges = pl.concat(
        midnights.select(start=at(opens), end=at(closes if closes > opens else closes + 24 * 60))
        for opens, closes in calendar.hours
    ).sort("start")
    start = pl.max_horizontal("start", pl.col("end").cum_max().shift())
    starts, lengths = ranges.select(start, length=(pl.col("end") - start).clip(0)).to_numpy().T
    return _Openings(starts, lengths, np.cumsum(lengths) - lengths)
