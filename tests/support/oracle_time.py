"""Periods and business hours in plain Python, sharing nothing with the product. Instants are microseconds."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

WEEKS = {"weekly": 1, "biweekly": 2, "four_weekly": 4}
MONTHS = {"monthly": 1, "bimonthly": 2, "quarterly": 3, "half_yearly": 6, "yearly": 12}
FISCAL_MONTHS = {"fiscal_quarterly": 3, "fiscal_yearly": 12}
SHIFTS = {"night": time(2, 30), "day": time(9), "late": time(18, 15)}


def wall(instant, zone="UTC"):
    return (EPOCH + timedelta(microseconds=instant)).astimezone(ZoneInfo(zone)).replace(tzinfo=None, fold=0)


def instant_of(moment, zone="UTC"):
    """With fold 0, zoneinfo moves a skipped time forward by the gap and takes a repeated one's first occurrence."""
    return (moment.replace(tzinfo=ZoneInfo(zone)) - EPOCH) // timedelta(microseconds=1)


def days(first, last):
    return [first + timedelta(n) for n in range((last - first).days + 1)]


@dataclass(frozen=True)
class Almanac:
    zone: str = "UTC"
    day_start: time = time(0)
    week_start: int = 0  # Monday
    fiscal_start: int = 1

    def dawn(self, day):
        return instant_of(datetime.combine(day, self.day_start), self.zone)

    def day_of(self, instant):
        near = wall(instant, self.zone).date()
        return max(day for day in days(near - timedelta(2), near + timedelta(1)) if self.dawn(day) <= instant)

    def shifted(self, instant, days=0, months=0):
        """The same wall-clock time on another day."""
        moment = wall(instant, self.zone) + timedelta(days)
        year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
        day = min(moment.day, monthrange(year, month + 1)[1])
        return instant_of(moment.replace(year, month + 1, day), self.zone)

    def opens(self, frequency, day):
        """Whether a period of a day or more starts on that day."""
        if frequency in WEEKS:
            return day.weekday() == self.week_start and (day - date(2024, 1, 1)).days // 7 % WEEKS[frequency] == 0
        if frequency in MONTHS:
            return day.day == 1 and (day.month - 1) % MONTHS[frequency] == 0
        if frequency in FISCAL_MONTHS:
            return day.day == 1 and (day.month - self.fiscal_start) % FISCAL_MONTHS[frequency] == 0
        return True

    def start_of(self, frequency, instant):
        day = self.day_of(instant)
        while not self.opens(frequency, day):
            day -= timedelta(1)
        return self.dawn(day)

    def periods(self, frequency, first, last):
        """The start and end of each, from the one that holds `first` to the one that holds `last`."""
        margin = timedelta(2 if frequency in ("hourly", "shift", "daily") else 370)
        around = days(wall(first).date() - margin, wall(last).date() + margin)
        if frequency == "hourly":
            quarters = range(self.dawn(around[0]), self.dawn(around[-1]), 15 * MINUTE)
            starts = [at for at in quarters if (at - instant_of(datetime(2024, 1, 1), self.zone)) % HOUR == 0]
        elif frequency == "shift":
            starts = [instant_of(datetime.combine(day, at), self.zone) for day in around for at in SHIFTS.values()]
        else:
            starts = [self.dawn(day) for day in around if self.opens(frequency, day)]
        return [(start, end) for start, end in pairwise(sorted(set(starts))) if end > first and start <= last]


@dataclass(frozen=True)
class Office:
    zone: str
    weekdays: tuple[int, ...]
    opens: time
    closes: time
    holidays: tuple[date, ...]

    def hours_between(self, start, end):
        if end < start:
            return -self.hours_between(end, start)
        spells = (_spell(self, day) for day in range(start // DAY - 2, end // DAY + 2))
        return Fraction(sum(max(0, min(end, closes) - max(start, opens)) for opens, closes in spells), HOUR)


@cache
def _spell(office, number):
    day = EPOCH.date() + timedelta(number)
    if day.weekday() not in office.weekdays or day in office.holidays:
        return 0, 0
    closing_day = day + timedelta(office.closes < office.opens)
    opens, closes = datetime.combine(day, office.opens), datetime.combine(closing_day, office.closes)
    return instant_of(opens, office.zone), instant_of(closes, office.zone)
