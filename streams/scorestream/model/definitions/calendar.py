"""Models the `calendars` and `shifts` sections."""

from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from scorestream.model.definitions.values import WEEKDAYS, Model, TimeOfDay, Weekday, Zone, listed, minute_of_day
from scorestream.model.expressions import calendars

_DAY = 24 * 60


def _minutes(hours: str) -> tuple[int, int]:
    """Minutes since the midnight before the opening, so a range that runs overnight ends after 1440."""
    opens, dash, closes = hours.replace("\N{EN DASH}", "-").partition("-")
    if not dash:
        raise ValueError(f"{hours!r} is not a range such as 08:00-17:00")
    start, end = minute_of_day(opens), minute_of_day(closes)
    if start in (end, _DAY):
        raise ValueError(f"{hours!r} is empty; a whole day is 00:00-24:00")
    return start, end if start < end else end + _DAY


def _apart(hours: tuple[str, ...]) -> tuple[str, ...]:
    ranges = sorted(map(_minutes, hours))
    next_starts = [start for start, _ in ranges[1:]] + [ranges[0][0] + _DAY]
    if any(end > next_start for (_, end), next_start in zip(ranges, next_starts, strict=True)):
        raise ValueError("the ranges overlap")
    return hours


class CalendarDefinition(Model):
    timezone: Zone | None = None  # default: that of the definitions
    days: Annotated[tuple[Weekday, ...], Field(min_length=1), BeforeValidator(listed)] = (
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
    )
    hours: Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(listed), AfterValidator(_apart)] = (
        "00:00-24:00",
    )
    holidays: Annotated[tuple[date, ...], BeforeValidator(listed)] = ()

    def resolved(self, default_zone: str) -> calendars.Calendar:
        return calendars.Calendar(
            timezone=self.timezone or default_zone,
            days=tuple(sorted({WEEKDAYS.index(day) for day in self.days})),
            hours=tuple((start, end - _DAY if end > _DAY else end) for start, end in sorted(map(_minutes, self.hours))),
            holidays=tuple(sorted(set(self.holidays))),
        )


def _distinct_starts(shifts: dict[str, TimeOfDay]) -> dict[str, TimeOfDay]:
    if len(set(shifts.values())) < len(shifts):
        raise ValueError("two shifts start at the same time")
    return shifts


Shifts = Annotated[dict[str, TimeOfDay], Field(min_length=1), AfterValidator(_distinct_starts)]
