"""Defines the kinds of value that the sections share, each read from text as people write it."""

import re
from collections.abc import Mapping
from datetime import time
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from scorestream.clock import DAY, HOUR, MINUTE, SECOND
from scorestream.model.expressions.series import FREQUENCIES, FrequencyName
from scorestream.suggest import did_you_mean

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[str, ...] = get_args(_Weekday)
_UNITS = {"second": SECOND, "minute": MINUTE, "hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 366 * DAY}


class Model(BaseModel):
    """The base of each part of the definitions: frozen, and without unknown keys."""

    # Most parts are only ever validated within the whole, so they need no validator of their own.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def spelled(names: tuple[str, ...], synonyms: Mapping[str, object]) -> BeforeValidator:
    """Reads a name or a synonym in any case, with or without hyphens, spaces and underscores."""

    def squeezed(text: str) -> str:
        return re.sub(r"[-_ ]", "", text.lower())

    known = {squeezed(name): meaning for name, meaning in ({name: name for name in names} | dict(synonyms)).items()}
    return BeforeValidator(lambda value: known.get(squeezed(value), value) if isinstance(value, str) else value)


def listed(value: object) -> object:
    """One name stands for a list of one."""
    return [value] if isinstance(value, str) else value


def minute_of_day(text: str) -> int:
    """From 0 for 00:00 to 1440 for 24:00."""
    match = re.fullmatch(r"(\d\d?):([0-5]\d)(?::00)?", text.strip())
    if not match or (minute := int(match[1]) * 60 + int(match[2])) > 24 * 60:
        raise ValueError(f"{text!r} is not a time of day such as 07:00")
    return minute


def _time_of_day(value: object) -> object:
    if not isinstance(value, str):
        return value
    hour, minute = divmod(minute_of_day(value), 60)
    if hour == 24:
        raise ValueError("write midnight as 00:00")
    return time(hour, minute)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones()) or "; write one such as Europe/Berlin"
        raise ValueError(f"unknown time zone {name!r}{hint}") from None
    return name


def _seconds(value: object) -> object:
    if not isinstance(value, str) or value.isdecimal():
        return value
    if not (match := re.fullmatch(rf"(\d{{1,12}}) ?({'|'.join(_UNITS)})s?", value.strip().lower())):
        raise ValueError(f"{value!r} is not a length of time; write one such as '30 days'")
    return int(match[1]) * _UNITS[match[2]] // SECOND


def _age(value: object, info: ValidationInfo) -> object:
    """A bare number is refused, since 90 seconds in place of 90 days would delete nearly all. The store has seconds."""
    if info.mode != "json" and not (isinstance(value, str) and re.search("[a-z]", value, re.IGNORECASE)):
        raise ValueError(f"{value} needs a unit; write '{value} days' or '{value} seconds', for example")
    return _seconds(value)


_LENGTH = Field(ge=1, le=200 * 366 * 86_400)
Seconds = Annotated[int, BeforeValidator(_seconds), _LENGTH]
Age = Annotated[int, BeforeValidator(_age), _LENGTH]
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Zone = Annotated[str, AfterValidator(_zone)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
Weekday = Annotated[_Weekday, spelled(WEEKDAYS, {day[:3]: day for day in WEEKDAYS})]
Month = Annotated[
    int,
    Field(ge=1, le=12),
    spelled((), {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])}),
]
Frequency = Annotated[
    FrequencyName,
    spelled(
        FREQUENCIES,
        {
            "four weeks": "four_weekly",
            "4 weeks": "four_weekly",
            "4 weekly": "four_weekly",
            "fiscal quarter": "fiscal_quarterly",
            "fiscal year": "fiscal_yearly",
            "shifts": "shift",
        },
    ),
]


AGGREGATES = ("count", "sum", "average", "min", "max", "count_distinct", "median")

PERCENTILE = re.compile(r"p(100|\d\d?(?:\.\d+)?)")


def _aggregate(name: str) -> str:
    if name not in AGGREGATES and not PERCENTILE.fullmatch(name):
        hint = did_you_mean(name, AGGREGATES) or f"; use {', '.join(AGGREGATES)} or a percentile such as p90"
        raise ValueError(f"unknown aggregate {name!r}{hint}")
    return name


Aggregate = Annotated[
    str,
    spelled(AGGREGATES, {"avg": "average", "mean": "average", "minimum": "min", "maximum": "max"}),
    AfterValidator(_aggregate),
]
