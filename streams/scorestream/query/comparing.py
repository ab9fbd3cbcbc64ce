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
    texts = formatted(indicator, value), formatted(indicator, other)
    for places in range((indicator.precision or 0) + 1, _MOST_PLACES + 1):
        if value == other or texts[0] != texts[1]:
            break
        finer = indicator.model_copy(update={"precision": places})
        texts = formatted(finer, value), formatted(finer, other)
    return texts
