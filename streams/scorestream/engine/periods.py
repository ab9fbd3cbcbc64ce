"""The periods of one frequency, numbered from 1969 (hours from 1970) to 2099. The engine works on those numbers."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from scorestream.clock import HOUR, SECOND, to_datetime, to_instant
from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import frequency_of, shifts_of, zone_of
from scorestream.model.definitions.values import WEEKDAYS
from scorestream.model.expressions.calendars import local_to_utc
from scorestream.model.expressions.evaluate import to_polars
from scorestream.model.expressions.tree import Bound, Node, bounds

NEVER = 2**21 - 1  # past every period: where a span that does not end stops

_FOREVER = 2**63 - 1
_FIRST_DAY, _LAST_DAY = date(1969, 1, 1), date(2100, 1, 1)
_WEEKS_COUNTED_FROM = date(2024, 1, 1)  # a Monday
_WEEKS = {"weekly": 1, "biweekly": 2, "four_weekly": 4}
_MONTHS = {"monthly": 1, "bimonthly": 2, "quarterly": 3, "half_yearly": 6, "yearly": 12}


@dataclass(frozen=True)
class Periods:
    frequency: str = "daily"
    zone: str = "UTC"
    day_starts_at: time = time(0)
    first_weekday: int = 0
    first_fiscal_month: int = 1
    shifts: tuple[tuple[time, str], ...] = ()
    now: int | None = None  # caps `as_of`; without it, every period is taken as ended

    @classmethod
    def from_definitions(
        cls, d: Definitions, frequency: str, shifts: str | None = None, zone: str | None = None
    ) -> "Periods":
        starts = sorted((start, label) for label, start in d.shifts[shifts].items()) if shifts else []
        weekday = WEEKDAYS.index(d.week_starts_on)
        return cls(frequency, zone or d.timezone, d.day_starts_at, weekday, d.fiscal_year_starts_in, tuple(starts))

    @classmethod
    def of_indicator(cls, d: Definitions, indicator: str) -> "Periods":
        return cls.from_definitions(d, frequency_of(d, indicator), shifts_of(d, indicator), zone_of(d, indicator))

    @cached_property
    def starts(self) -> pl.Series:
        """Each period's first instant, and after them the last period's end."""
        return _starts(replace(self, now=None))

    def coincide_with(self, other: "Periods") -> bool:
        return self == other or self.starts.equals(other.starts)

    def of(self, instants: pl.Series) -> pl.Series:
        """The period that holds each instant: the first for an earlier one, NEVER for a later one or null."""
        ends, given = self.starts.to_numpy()[1:], instants.fill_null(_FOREVER) if instants.has_nulls() else instants
        # A batch mostly spans a few periods out of 130 years, and searching only those is several times as quick.
        least, most = (self.holding(cast(int, bound) or 0) for bound in (instants.min(), instants.max()))
        times = given.to_numpy()
        found = ends[least:most].searchsorted(times, "right").astype(np.int32) + least
        found[times >= ends[-1]] = NEVER
        return pl.Series(instants.name, found)

    def holding(self, instant: int) -> int:
        """The period that holds the instant, or else the nearest one."""
        return bisect_right(self._instants, instant, 1, len(self._instants) - 1) - 1

    def on(self, when: date | datetime) -> range:
        """The periods that overlap a day, or the one that holds a moment. A moment without a zone is local."""
        if isinstance(when, datetime):
            first = last = self.holding(self._instant(when))
        else:
            day = max(_FIRST_DAY, min(when, _LAST_DAY))
            first, last = self.holding(self._dawn(day)), self.holding(self._dawn(day + timedelta(1)) - 1)
        return range(first, last + 1)

    def first_from(self, day: date) -> int:
        """The first period that starts on or after that day."""
        return bisect_left(self._instants, self._dawn(day))

    def start(self, period: int) -> int:
        return self._instants[period]

    def end(self, period: int) -> int:
        return self.start(period + 1)

    def name(self, period: int) -> str:
        """The local date on which it starts; with the time and offset for an hour, with the label for a shift."""
        start = to_datetime(self.start(period)).astimezone(ZoneInfo(self.zone))
        if self.frequency == "hourly":
            return start.isoformat(timespec="minutes")
        if self.shifts:
            return self._shift_name(period, start.date())
        return start.date().isoformat()

    def bound(self, bound: Bound, periods: pl.Series) -> pl.Series:
        """The bound's value for each of the periods."""
        instants = self.starts.slice(bound.name != "period_start")[periods]
        if bound.name == "as_of" and self.now is not None:
            instants = instants.clip(upper_bound=self.now)
        return instants.cast(pl.Datetime("us")).alias(bound.column)

    def values(self, node: Node) -> pl.Series:
        """For every period, the value of an expression that reads no field."""
        if self.now is not None and Bound("as_of") in bounds(node):
            return _passing_values(self, node)
        return _lasting_values(replace(self, now=None), node)

    def dawns(self, days: pl.Expr) -> pl.Expr:
        """The first instant of the daily period that each date names."""
        return local_to_utc(days.dt.combine(self.day_starts_at, "us"), self.zone).to_physical()

    @cached_property
    def _instants(self) -> memoryview:
        """`starts`, for single look-ups, which are slow in Polars."""
        return self.starts.to_numpy().data

    def _shift_name(self, period: int, day: date) -> str:
        """By instant, since a skipped start may move past the next shift's, or past midnight."""
        shifts = [(datetime.combine(on, at), label) for on in (day, day - timedelta(1)) for at, label in self.shifts]
        local, label = max(shift for shift in shifts if self._instant(shift[0]) == self.start(period))
        return f"{local.date()} {label}"

    def _dawn(self, day: date) -> int:
        return self._instant(datetime.combine(day, self.shifts[0][0] if self.shifts else self.day_starts_at))

    def _instant(self, moment: datetime) -> int:
        return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.zone)))


def _values(periods: Periods, node: Node) -> pl.Series:
    every = pl.int_range(len(periods.starts) - 1, dtype=pl.Int32, eager=True)
    frame = pl.DataFrame([periods.bound(Bound(name), every) for name in ("period_start", "period_end", "as_of")])
    return frame.select(to_polars(node)).to_series()


# Each reading has another `now`, and its values would soon crowd out the others.
_lasting_values, _passing_values = lru_cache(maxsize=64)(_values), lru_cache(maxsize=4)(_values)


@lru_cache(maxsize=64)
def _starts(periods: Periods) -> pl.Series:
    if periods.frequency == "hourly":
        # Hours are elapsed time, so that a day with a clock change has 23 or 25 of them.
        offset = datetime(2024, 1, 1, tzinfo=ZoneInfo(periods.zone)).utcoffset() or timedelta()
        first = -(offset.seconds * SECOND % HOUR)
        return pl.int_range(first, (_LAST_DAY - date(1970, 1, 1)).days * 24 * HOUR, HOUR, eager=True)
    days = pl.date_range(_FIRST_DAY, _LAST_DAY, eager=True).to_frame("day").filter(_starts_a_period(periods))
    times = [start for start, _ in periods.shifts] or [periods.day_starts_at]
    local = pl.concat(days.select(pl.col("day").dt.combine(start, "us")) for start in times)
    return local.select(local_to_utc(pl.col("day"), periods.zone).to_physical()).to_series().unique().sort()


def _starts_a_period(periods: Periods) -> pl.Expr:
    day = pl.col("day")
    if weeks := _WEEKS.get(periods.frequency):
        return (day - _WEEKS_COUNTED_FROM).dt.total_days() % (7 * weeks) == periods.first_weekday
    if months := _MONTHS.get(periods.frequency.removeprefix("fiscal_")):
        first_month = periods.first_fiscal_month if periods.frequency.startswith("fiscal_") else 1
        return (day.dt.day() == 1) & ((day.dt.month() - first_month) % months == 0)
    return pl.lit(True)
