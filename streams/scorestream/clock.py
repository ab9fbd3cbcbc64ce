"""Time, as whole microseconds since 1970-01-01 UTC. Whatever needs the present is handed a `Clock`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], int]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def system_clock() -> int:
    return time.time_ns() // 1000


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def to_instant(moment: datetime) -> int:
    """`moment` must carry a zone."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def utc(instant: int | None) -> str | None:
    """As results and messages spell it: ISO 8601, to the second."""
    return None if instant is None else f"{to_datetime(instant):%Y-%m-%dT%H:%M:%SZ}"
