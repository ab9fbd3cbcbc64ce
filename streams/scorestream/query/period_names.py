"""Parses the words by which users name periods and times, such as `2026-W10` or `today`."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from scorestream.clock import to_datetime, to_instant
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.model.definitions.model import Definitions

_YEARS = range(1970, 2100)


def named_periods(periods: Periods, words: str, now: int) -> range:
    """The periods that overlap a year, quarter, month, ISO week or day, hold a time, or have that name."""
    words = words.strip()
    if words.lower() == "now":
        return periods.on(to_datetime(now))
    if words.lower() in ("today", "yesterday"):
        days = Periods("daily", periods.zone, periods.shifts[0][0] if periods.shifts else periods.day_starts_at)
        return periods.on(date.fromisoformat(days.name(days.holding(now) - (words.lower() == "yesterday"))))
    with suppress(ValueError, OverflowError):
        day, _, shift = words.partition(" ")
        for start, label in periods.shifts:
            if label == shift:
                return periods.on(datetime.combine(_in_range(date.fromisoformat(day)), start))
        first, last = _ends(words)
        return range(periods.on(_in_range(first))[0], periods.on(last).stop)
    raise UsageError(
        f"cannot read {words[:60]!r} as a period; write one such as 2026-03-05, 2026-03-05T14:00, 2026-W10, 2026-03, "
        "2026-Q1, 2026 or today"
    )


def named_days(d: Definitions, words: str, now: int) -> tuple[date, date]:
    """The first and the last of a day, ISO week, month, quarter or year."""
    if words.strip().lower() == "now" or re.search(r"\d[T ]\d", words):
        raise UsageError(f"give a day, month, quarter or year, not the time {words[:60]!r}")
    days = Periods.from_definitions(d, "daily")
    found = named_periods(days, words, now)
    return date.fromisoformat(days.name(found[0])), date.fromisoformat(days.name(found[-1]))


def named_instant(words: str, zone: str) -> int:
    """An ISO 8601 time, local unless it has an offset. A date stands for its first instant."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(words.strip())
        return to_instant(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone)))
    raise UsageError(f"cannot read {words[:60]!r} as a time; write one such as 2026-03-05T14:00")


def _ends(words: str) -> tuple[date, date]:
    if match := re.fullmatch(r"(\d{4})(?:-(\d\d)|-?Q([1-4]))?", words, re.IGNORECASE):
        year, month, quarter = (int(part) if part else None for part in match.groups())
        start, length = (month, 1) if month is not None else (3 * quarter - 2, 3) if quarter else (1, 12)
        years, months = divmod(start - 1 + length, 12)
        first = date(year or 0, start, 1)
        return first, date(first.year + years, months + 1, 1) - timedelta(1)
    if re.fullmatch(r"\d{4}-?W\d\d", words):
        return date.fromisoformat(words), date.fromisoformat(words) + timedelta(6)
    when = datetime.fromisoformat(words) if re.search(r"\d[T ]\d", words) else date.fromisoformat(words)
    return when, when


def _in_range(when: date) -> date:
    if when.year not in _YEARS:
        raise UsageError(f"periods run from {_YEARS[0]} to {_YEARS[-1]}, so there is none in {when.year}")
    return when
