"""Chooses the period that a score is fairly compared with, and the digits that show how two values differ."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from scorestream.clock import to_datetime
from scorestream.engine.periods import Periods
from scorestream.model.definitions.indicator import Indicator
from scorestream.query.rows import formatted

COMPARISONS = ("usual", "previous", "year")
WITHIN_A_WEEK = ("hourly", "shift", "daily")

_IN_WEEKS = (*WITHIN_A_WEEK, "weekly", "biweekly", "four_weekly")
_MOST_PLACES = 20


def compared_period(periods: Periods, at: int, compare: str) -> int | None:
    """For one of COMPARISONS, or `none`. A day, shift or hour is usually set against that of the week before."""
    start = to_datetime(periods.start(at)).astimezone(ZoneInfo(periods.zone)).replace(tzinfo=None)
    if compare == "year":
        earlier = start - timedelta(weeks=52) if periods.frequency in _IN_WEEKS else start.replace(year=start.year - 1)
        other = periods.on(earlier).start
    elif compare == "usual" and periods.frequency in WITHIN_A_WEEK:
        other = periods.on(start - timedelta(weeks=1)).start
    else:
        other = at - 1
    return other if compare != "none" and 0 <= other < at else None


def formatted_apart(indicator: Indicator, value: float | None, other: float | None) -> tuple[str, str]:
    """Both as `formatted` gives them, but with more digits if they differ and would look the same."""
    finer = precise_enough(indicator, value, other)
    return formatted(finer, value), formatted(finer, other)


def precise_enough(indicator: Indicator, value: float | None, other: float | None) -> Indicator:
    """With a higher `precision` if the two differ and would look the same."""
    for places in range((indicator.precision or 0) + 1, _MOST_PLACES + 1):
        if value == other or formatted(indicator, value) != formatted(indicator, other):
            break
        indicator = indicator.model_copy(update={"precision": places})
    return indicator
