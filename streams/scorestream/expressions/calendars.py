"""Business calendars, and how much open time lies before an instant."""

from dataclasses import dataclass
from datetime import date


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
