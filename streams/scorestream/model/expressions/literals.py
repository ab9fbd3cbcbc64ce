"""Reads the numbers, times and intervals that are written in an expression.

A datetime or duration constant holds integer microseconds, a date a `date`, a decimal a `Decimal`, and NULL `None`.
"""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

from scorestream.clock import DAY, HOUR, MINUTE, SECOND, to_instant
from scorestream.model.expressions.scope import ExpressionError, Scope
from scorestream.model.expressions.tree import DECIMAL_PLACES, Constant, Type
from scorestream.suggest import did_you_mean

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0", "wahr", "ja", "vrai", "oui"), True)
TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "falsch", "nein", "faux", "non"), False)

ELAPSED = {"microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": MINUTE, "hour": HOUR}
DAYS = {"day": 1, "week": 7}
MONTHS = {"month": 1, "quarter": 3, "year": 12}
_SHORT = {"us": "microsecond", "ms": "millisecond", "s": "second", "sec": "second", "m": "minute", "min": "minute"}
_SHORT |= {"h": "hour", "hr": "hour", "d": "day", "w": "week", "mon": "month", "y": "year", "yr": "year"}
_INTERVAL_PART = re.compile(r"\s*([-+]?)(?:(\d+):(\d\d?)(?::(\d\d?(?:\.\d+)?))?|(\d+(?:\.\d+)?)\s*([a-zA-Z]+))\s*,?")
_LONGEST = 10_000 * 366 * DAY


@dataclass(frozen=True)
class Interval:
    """Months and days follow the calendar; `micros` is elapsed time."""

    months: int = 0
    days: int = 0
    micros: int = 0

    def __post_init__(self) -> None:
        if (abs(self.months) * 30 + abs(self.days)) * DAY + abs(self.micros) > _LONGEST:
            raise ExpressionError("an interval can be 10,000 years at most")

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.months + other.months, self.days + other.days, self.micros + other.micros)

    def __mul__(self, times: int) -> "Interval":
        return Interval(self.months * times, self.days * times, self.micros * times)

    def elapsed(self) -> Constant:
        if self.months:
            raise ExpressionError("months and years have no fixed length: add them to a time, or write days")
        return Constant(self.days * DAY + self.micros, "duration")


def unit_named(word: str) -> str:
    """The singular, full name of a unit of time."""
    known = [*ELAPSED, *DAYS, *MONTHS]
    for name in (word.lower(), word.lower().removesuffix("s")):
        if name in known or name in _SHORT:
            return _SHORT.get(name, name)
    raise ExpressionError(f"'{word}' is not a unit of time{did_you_mean(word, known)}")


def interval_of(amount: Decimal | int, unit: str) -> Interval:
    if unit in ELAPSED:
        return Interval(micros=round(amount * ELAPSED[unit]))
    if unit in DAYS:
        days = amount * DAYS[unit]
        return Interval(days=int(days), micros=round((days - int(days)) * DAY))
    months = amount * MONTHS[unit]
    if months != int(months):
        raise ExpressionError(f"{amount} {unit}s is not a whole number of months")
    return Interval(months=int(months))


def read_interval(text: str) -> Interval:
    """Such as `5 days`, `1 day 2 hours`, `90m` or `01:30:00`."""
    total, position = Interval(), 0
    while part := _INTERVAL_PART.match(text, position):
        sign, hours, minutes, seconds, amount, unit = part.groups()
        amounts = {unit_named(unit): amount} if unit else {"hour": hours, "minute": minutes, "second": seconds or 0}
        for name, size in amounts.items():
            total += interval_of(Decimal(f"{sign}{size}"), name)
        position = part.end()
    if not text or position < len(text):
        raise ExpressionError(f"'{text}' is not an interval such as '5 days' or '1 hour 30 minutes'")
    return total


def read_number(text: str) -> Constant:
    """In the narrowest type that holds it."""
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise ExpressionError(f"'{text}' is not a number")
    value = Decimal(text)
    if text.lstrip("+-").isdigit() and -(2**63) <= value < 2**63:
        return Constant(int(value), "integer")
    if value.adjusted() < 27 and 10**DECIMAL_PLACES % value.as_integer_ratio()[1] == 0:
        return Constant(value, "decimal")
    return Constant(float(text), "float")


def read_moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise ExpressionError(f"'{text}' is not a date or time such as 2026-03-01 or 2026-03-01 14:30:00") from None


def instant(moment: datetime, timezone: str) -> Constant:
    """`timezone` applies if the moment carries none."""
    return Constant(to_instant(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))), "datetime")


def first_instant(day: date, scope: Scope) -> Constant:
    return instant(datetime.combine(day, scope.day_starts_at), scope.timezone)


def read_as(text: str, wanted: Type, scope: Scope) -> Constant:
    """A constant that can be set beside a value of the wanted type: any number for a number, any time for a time."""
    if wanted in ("integer", "decimal", "float"):
        return read_number(text.strip())
    if wanted == "boolean":
        if text.lower() not in TRUTHS:
            raise ExpressionError(f"'{text}' is neither true nor false")
        return Constant(TRUTHS[text.lower()], "boolean")
    if wanted == "duration":
        return read_interval(text).elapsed()
    if wanted in ("date", "datetime"):
        moment = read_moment(text)
        if wanted == "date" and moment.time() == time():
            return Constant(moment.date(), "date")
        return first_instant(moment.date(), scope) if DATE.fullmatch(text) else instant(moment, scope.timezone)
    return Constant(text, "text")
