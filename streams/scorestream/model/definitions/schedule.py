"""Schedules in cron's notation."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from scorestream.clock import to_datetime, to_instant

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_time(cron: str, after: int, zone: str) -> int | None:
    """The schedule's first time after that instant, if it has one."""
    from cronsim import CronSim

    found = next(CronSim(cron, to_datetime(after).astimezone(ZoneInfo(zone))), None)
    return to_instant(found) if found else None


def _cron(text: str) -> str:
    """Six fields pass here, since a store may hold such definitions. `check_schedule` refuses them in a file."""
    from cronsim import CronSim, CronSimError

    fields = _NICKNAMES.get(text.strip().lower(), text)
    try:
        CronSim(fields, datetime(2000, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron schedule such as '0 2 * * *' or '@daily': {error}") from None
    return fields


Cron = Annotated[str, AfterValidator(_cron)]
