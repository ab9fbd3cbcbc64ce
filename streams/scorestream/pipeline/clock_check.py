"""Judges the clock before it is relied on, and takes back what was stored under one that was ahead."""

import logging
from functools import lru_cache

import sqlalchemy as sa

from scorestream.clock import MINUTE, Clock, utc
from scorestream.engine.versions import AT
from scorestream.storage import loads, reports, seen_time, segments, streams
from scorestream.storage.database import Store
from scorestream.storage.seen_time import SKEW

log = logging.getLogger(__name__)

# The columns are named, not imported, because the features' tables belong to a later layer.
# These say that something is complete up to an instant. They go back to the last one that is known to have passed.
_WATERMARKS = {
    "streams": ["read_until", "pulled_until"],
    "pulls": ["until"],
    "cursors": ["read_until"],
    "reported_indicators": ["final_until", "read_until"],
    "claims": ["until"],
}
# These say when something happened or is due, and become the present.
_TIMES = {
    "streams": ["resumed_at"],
    "generations": ["created_at", "served_at"],
    "jobs": ["began_at", "alive_at"],
    "reports": ["final_at"],
    "restatements": ["at"],
    "closings": ["at"],
    "sessions": ["began_at"],
    "actions": ["at"],
    "report_moments": ["at"],
    "dead_letters": ["rejected_at"],
    "entered_scores": ["entered_at"],
    "loads": ["undone_at"],
    "pulls": ["alive_at", "finished_at"],
    "erasures": ["erased_at"],
    "alerts": ["at"],
    "alert_marks": ["until"],
    "mailings": ["due", "sent_at"],
    "cleaner_runs": ["began_at", "alive_at", "leased_until"],
    "cleaner_chunks": ["leased_until"],
    "control_runs": ["at", "finished_at"],
    "control_batches": ["sent_at"],
    "control_results": ["at"],
    "control_evidence": ["at"],
    "control_indicators": ["scheduled_at"],
    "control_issues": ["opened_at", "failed_at", "closed_at"],
    "control_tasks": ["opened_at", "completed_at", "tried_at"],
}
_BEFORE_THOSE = (
    # Periods that became final too early are live again, so that they are rewritten or withdrawn without being audited.
    "UPDATE reports SET final_at = NULL WHERE final_at > :ahead AND period_end > :passed",
    "UPDATE reported_indicators SET collected_at = 0 WHERE collected_at > :ahead",
    "DELETE FROM restatements WHERE at > :ahead AND period_start > :now",
    "DELETE FROM jobs WHERE began_at > :ahead AND kind = 'period'",
    "DELETE FROM alerts WHERE at > :ahead AND start > :now",
    "UPDATE alert_deliveries SET due = :now WHERE due > :ahead AND alert IN (SELECT id FROM alerts WHERE at > :ahead)",
    "UPDATE control_tasks SET due_at = due_at - opened_at + :now WHERE opened_at > :ahead",
    # Each record has kept its last version, which is all that the periods after the newest change need.
    "UPDATE version_floors SET floor = :passed + 1 WHERE floor > :passed + 1",
)


def check_clock(store: Store, clock: Clock) -> None:
    """It writes at most once a minute, while the clock runs as it should."""
    with store.read() as connection:
        seen = seen_time.remembered(connection)
    if not seen.latest or abs(clock() - seen.latest) >= MINUTE:
        with store.write() as connection:
            trusted_time(connection, clock())


def trusted_time(connection: sa.Connection, now: int, *, confirmed: bool = False) -> int:
    """The time by which things may be deleted. It takes a write transaction, and does what `check_clock` does."""
    verdict = seen_time.judge(connection, now, confirmed=confirmed)
    if verdict.was_ahead:
        _take_back(
            connection, now, min(now, max(verdict.seen.before, seen_time.newest_change(connection, thoroughly=True)))
        )
    elif verdict.seen.latest > now + SKEW:
        _warn_once(f"The clock is behind {utc(verdict.seen.latest)}, when this store was last used, so reports wait")
    elif verdict.seen.doubted:
        _warn_once(
            f"The clock is far past {utc(verdict.seen.before)}, when this store was last used, so cleaning waits"
        )
    seen_time.remember(connection, verdict.seen)
    return verdict.trusted


@lru_cache(maxsize=1)
def _warn_once(text: str) -> None:
    log.warning("%s. If the clock is right, say so with 'scorestream clean --trust-clock'", text)


def _take_back(connection: sa.Connection, now: int, passed: int) -> None:
    """`passed` is the latest instant that is known to have come before the wrong clock was used."""
    log.warning(
        "This store was used under a clock that was ahead; what it made final is live until input is read again"
    )
    _redate_loads(connection, now, passed)
    instants = {"now": now, "ahead": now + SKEW, "passed": passed}
    moves = [
        f'UPDATE {table} SET "{column}" = :{target} WHERE "{column}" > :ahead'
        for target, tables in (("passed", _WATERMARKS), ("now", _TIMES))
        for table, columns in tables.items()
        for column in columns
    ]
    for statement in (*_BEFORE_THOSE, *moves):
        values = (sa.bindparam(name, at, sa.BigInteger) for name, at in instants.items() if f":{name}" in statement)
        connection.execute(sa.text(statement).bindparams(*values))
    reports.next_revision(connection, now)  # so that a materializer with an older snapshot starts again


def _redate_loads(connection: sa.Connection, now: int, passed: int) -> None:
    """They keep their order, and go before any load that is beginning. A rebuild then dates their rows anew."""
    every, ahead = loads.every(connection), now + SKEW
    first = 1 + max(passed, now - SKEW, *(load.loaded_at for load in every if load.loaded_at <= ahead))
    wrong = sorted({load.loaded_at for load in every if load.loaded_at > ahead})
    for load in every:
        if load.loaded_at > ahead:
            at = first + wrong.index(load.loaded_at)
            loads.update(
                connection,
                load.id,
                loaded_at=at,
                snapshot_at=at if load.time > ahead and load.snapshot_at else load.snapshot_at,
            )
    for stream in streams.every(connection).values() if wrong else ():
        if any((frame[AT] > ahead).any() for frame in segments.read(connection, stream.id, [AT])):
            streams.mark_stale(connection, stream.table_name)
