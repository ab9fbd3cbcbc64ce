"""Cron schedules that fire once among any number of workers."""

from zoneinfo import ZoneInfo

from cronsim import CronSim

from scorestream.clock import to_datetime, to_instant
from scorestream.storage import claims
from scorestream.storage.database import Store


def fires(store: Store, name: str, cron: str, zone: str, now: int) -> bool:
    """True for one caller once a time in the schedule has passed. Times missed while nobody asked fire as one.

    A schedule counts from when it is first asked about. `name` is unique among all schedules, as in "job daily".
    """
    with store.read() as connection:
        seen = claims.claimed_until(connection, name)
    if seen is not None:
        due = next(CronSim(cron, to_datetime(seen).astimezone(ZoneInfo(zone))), None)
        if due is None or to_instant(due) > now:
            return False
    with store.write() as connection:
        return claims.claim(connection, name, seen, now) and seen is not None
