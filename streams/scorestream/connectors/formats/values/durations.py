"""Text to durations. What cannot be read is null."""

from functools import cache

import polars as pl

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.connectors.formats.values import numbers
from scorestream.connectors.formats.values.spelling import Spelling

_DURATION = pl.Duration("us")
_SIZES = {"weeks": 7 * DAY, "days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": SECOND, "millis": 1000}
_WORDS = {
    "weeks": "w|weeks?",
    "days": "d|days?",
    "hours": "h|hrs?|hours?",
    "minutes": "m|mins?|minutes?",
    "seconds": "s|secs?|seconds?",
    "millis": "ms",
}


def _amount(part: str, word: str) -> str:
    return rf"(?:(?P<{part}>[0-9]{{1,12}}(?:\.[0-9]+)?)\s*(?:{word}),?\s*)?"


_FORMS = (
    # 2 Hours 5 Minutes, 1h30m
    "".join(_amount(part, word) for part, word in _WORDS.items()),
    # ISO 8601, with the empty years and months that Debezium adds
    f"p(?:0y)?(?:0m)?{_amount('weeks', 'w')}{_amount('days', 'd')}"
    f"(?:t{_amount('hours', 'h')}{_amount('minutes', 'm')}{_amount('seconds', 's')})?",
    # 36:05, 2 03:04:05, 2 days, 3:04:05
    r"(?:(?P<days>[0-9]{1,6})\s*(?:d|days?)?,?\s)?"
    r"(?P<hours>[0-9]{1,9}):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?",
)


def durations(cells: pl.Series) -> pl.Series:
    """ServiceNow's form: a time counted from 1970, in which no zone plays a part."""
    times = cells.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False)
    return times.set(~times.dt.year().is_between(1969, 1999), None).to_physical().cast(_DURATION)


def spelled_durations(cells: pl.Series, spelling: Spelling) -> pl.Series:
    text = cells.str.strip_chars()
    values = text.str.to_lowercase().to_frame().select(_spelled(spelling.hours_a_day, spelling.days_a_week)).to_series()
    values = values.fill_null(durations(text.str.replace("T", " ").str.replace(r"(\.0+)?Z?$", "")))
    if spelling.unit is None:
        return values
    counted = numbers.microseconds(numbers.spelled_decimals(text, spelling.decimal_mark), spelling.unit)
    return values.fill_null(counted.cast(_DURATION))


@cache
def _spelled(hours_a_day: float, days_a_week: float) -> pl.Expr:
    """Only the first form counts in working days. The others are written by programs that know of none."""
    text, day = pl.first(), hours_a_day * HOUR
    readings = []
    for form in _FORMS:
        parts = text.str.extract_groups(f"^-?(?:{form})$")
        sizes = {**_SIZES, "days": day, "weeks": days_a_week * day} if form is _FORMS[0] else _SIZES
        amounts = [parts.struct[part].cast(pl.Float64) * size for part, size in sizes.items() if f"<{part}>" in form]
        readings.append(pl.when(pl.coalesce(amounts).is_not_null()).then(pl.sum_horizontal(amounts)))
    size = pl.coalesce(readings).round().cast(pl.Int64, strict=False)
    # "-1 day, 23:00:00" is minus one hour to Python and minus 47 to others.
    signed = pl.when(~text.str.starts_with("-")).then(size).when(~text.str.contains(r"\s[0-9]+:")).then(-size)
    return signed.cast(_DURATION)
