"""The scheduled run. Its claim commits with it, so that among any workers and kills it begins exactly once."""

from zoneinfo import ZoneInfo

import sqlalchemy as sa
from cronsim import CronSim

from scorestream.clock import MINUTE, to_datetime, to_instant
from scorestream.errors import UsageError
from scorestream.features.controls.context import Context
from scorestream.features.controls.planning import begin_run
from scorestream.query.snapshot import Reader
from scorestream.storage import claims

_CLAIM = "controls"
LONGEST_WAIT = 30 * MINUTE  # for the topics to be read


class _Taken(Exception):
    pass


class Schedule:
    """It counts from when it is first asked. Times missed while no worker ran make one run."""

    def __init__(self, reader: Reader, started: int | None = None) -> None:
        self._reader, self._started = reader, started or reader.clock()

    def begin_if_due(self) -> Context | None:
        with self._reader.snapshot() as snapshot:
            d, now = snapshot.definitions, snapshot.now
            if not (d.controls.items and d.controls.schedule):
                return None
            if (seen := claims.claimed_until(snapshot.connection, _CLAIM)) is not None:
                coming = next(CronSim(d.controls.schedule, to_datetime(seen).astimezone(ZoneInfo(d.timezone))), None)
                if coming is None or (due := to_instant(coming)) > now:
                    return None
                # After an outage, a run at once would judge stale records.
                due = max(due, self._started)
                read = (stream for table, stream in snapshot.streams.items() if d.tables[table].topics)
                if now < due + LONGEST_WAIT and any(not one.stopped and one.read_until < due for one in read):
                    return None
        if seen is None:
            with self._reader.store.write() as connection:
                claims.claim(connection, _CLAIM, None, now)
            return None

        def claim(connection: sa.Connection) -> None:
            if not claims.claim(connection, _CLAIM, seen, now):
                raise _Taken

        try:
            return begin_run(self._reader, "schedule", claim=claim)
        except (_Taken, UsageError):  # another worker was first, or the controls have just been taken out
            return None
