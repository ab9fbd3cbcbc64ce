"""What the store remembers of the clock, by which a clock that is far out is told from one that is right.

A long step forward may be a wrong clock or an idle store, and only what follows tells which. So it is *in doubt* for a
day, or until changes arrive that are dated near it. A step back to where the clock was shows that it had been wrong.
"""

from typing import NamedTuple

import polars as pl
import sqlalchemy as sa

from scorestream.clock import DAY, HOUR, SECOND
from scorestream.engine.versions import AT, FLAGS, Flag, flagged
from scorestream.storage import segments
from scorestream.storage.reports import reported_indicators
from scorestream.storage.schema import counters, last_number
from scorestream.storage.statements import put_rows
from scorestream.storage.streams import streams

SKEW = HOUR  # by which clocks may differ and all be taken as right
LONG_STEP = 180 * DAY

_DOUBT = DAY
_NEAR = 31 * DAY  # changes that are this recent bear a clock out
_AHEAD = 2 * DAY  # changes that are dated this far after it prove it to be behind
_LATEST_SEGMENTS = 3


class Seen(NamedTuple):
    """Each is 0 if there is none."""

    latest: int  # the time that was last taken for the present
    before: int  # that before the last step forward
    doubted: int  # the first reading of the time that is in doubt


class Verdict(NamedTuple):
    seen: Seen  # what to remember
    trusted: int  # the time by which things may be deleted; never after the present
    was_ahead: bool = False  # the store holds instants of a clock that was ahead


def remembered(connection: sa.Connection) -> Seen:
    return Seen(*(last_number(connection, f"clock {name}") for name in Seen._fields))


def remember(connection: sa.Connection, seen: Seen) -> None:
    put_rows(connection, counters, [(f"clock {name}", value) for name, value in seen._asdict().items()])


def judge(connection: sa.Connection, now: int, *, confirmed: bool = False) -> Verdict:
    """`confirmed` says that somebody vouches for the clock."""
    latest, before, doubted = remembered(connection)
    # A clock may have jumped since it was last judged, and earlier releases remembered nothing.
    used = (sa.func.max(streams.c.read_until), sa.func.max(reported_indicators.c.collected_at))
    stored = max(connection.scalar(sa.select(one)) or 0 for one in used)
    if now + SKEW < max(latest, stored):
        return _stepped_back(connection, Seen(latest, before, doubted), now, confirmed)
    latest = latest or stored or now
    if doubted and doubted + SKEW < before:  # it was behind, and is right again
        doubted = 0
    if now > latest + SKEW:
        before = before if doubted else latest
        doubted = now if now > latest + LONG_STEP else doubted
    if doubted and (confirmed or now >= doubted + _DOUBT or newest_change(connection) >= now - _NEAR):
        doubted = 0
    trusted = before if doubted else now
    return Verdict(Seen(now, before, doubted), _by_the_server(connection, trusted))


def newest_change(connection: sa.Connection, *, thoroughly: bool = False) -> int:
    """The latest time that the data itself gives to a version; by default only among those that arrived last."""
    newest = 0
    for stream in connection.scalars(sa.select(streams.c.id)).all():
        older = [] if thoroughly else list(segments.sizes(connection, stream))[:-_LATEST_SEGMENTS]
        for frame in segments.read(connection, stream, [AT, FLAGS], after=max(older, default=0)):
            own = frame.filter(~flagged(Flag.LOADED)) if FLAGS in frame else frame
            newest = max(newest, own.select(pl.col(AT).max()).item() or 0)
    return newest


def _stepped_back(connection: sa.Connection, seen: Seen, now: int, confirmed: bool) -> Verdict:
    """Either this clock is behind, or the last one was ahead."""
    waited = seen.doubted + _DOUBT <= now <= seen.doubted + LONG_STEP
    if confirmed or ((seen.before <= now + SKEW or waited) and newest_change(connection) <= now + _AHEAD):
        return Verdict(Seen(now, seen.before if seen.before <= now + SKEW else 0, 0), now, was_ahead=True)
    since = seen.doubted if now - LONG_STEP <= seen.doubted <= now else now
    return Verdict(seen._replace(doubted=since) if seen.before > now + SKEW else seen, now)


def _by_the_server(connection: sa.Connection, trusted: int) -> int:
    """PostgreSQL has a clock of its own, which is often on another host."""
    if connection.dialect.name != "postgresql":
        return trusted
    theirs = int(connection.exec_driver_sql("SELECT extract(epoch FROM now())").scalar_one() * SECOND)
    return theirs if trusted > theirs + LONG_STEP else trusted
