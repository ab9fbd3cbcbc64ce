"""Closes periods, which stores their scores as they are, and reopens them."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial

import sqlalchemy as sa

from scorestream.clock import utc
from scorestream.engine.periods import Periods
from scorestream.errors import ScorestreamError, UsageError
from scorestream.logs import printable
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of
from scorestream.pipeline.clock_check import check_clock
from scorestream.pipeline.materialize import scope
from scorestream.pipeline.materialize.drafts import in_portions
from scorestream.pipeline.materialize.materializer import materialize
from scorestream.query.closed.past import moment_of
from scorestream.query.closed.stored import packed
from scorestream.query.period_names import named_days
from scorestream.query.query import STATUS, Query
from scorestream.query.score_frames import ScoreFrame, Status
from scorestream.query.scores import periods_of, plain_frame
from scorestream.query.selection import has_domains
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import closings, entered, erasures, generations
from scorestream.storage.closings import ANY_OTHER_DOMAIN, Block, Frames
from scorestream.storage.database import StoreError

log = logging.getLogger(__name__)

_EMPTY_PERIODS = 25_000  # stored before an indicator's first record: all days since 1969, or three years of hours
_LONGEST_REASON = 1_000


@dataclass
class Outcome:
    day: date
    indicators: list[str] = field(default_factory=list)
    doubtful: Counter[tuple[str, str]] = field(default_factory=Counter)  # periods, by indicator and status

    def lines(self, done: str) -> list[str]:
        count = len(self.indicators)
        return [
            f"{done} {self.day} for {count:,} indicator{'s' * (count != 1)}.",
            *(
                f"'{name}' is closed with {periods:,} period{'s' * (periods != 1)} {status}."
                for (name, status), periods in sorted(self.doubtful.items())
            ),
        ]


def close(reader: Reader, through: str, actor: str | None, reason: str | None = None) -> list[str]:
    """Closes every indicator's periods that end by the end of that day, or none. It gives the lines to show."""
    check_clock(reader.store, reader.clock)
    with reader.snapshot() as snapshot:
        outcome = Outcome(named_days(snapshot.definitions, through, snapshot.now)[1])
        _check_settled(snapshot, snapshot.connection)
        windows = _windows(snapshot, outcome.day)
        blocks = {name: list(_blocks(snapshot, name, window, outcome)) for name, window in windows.items()}
        moment = moment_of(snapshot)
        with reader.store.write() as connection:
            _check_settled(snapshot, connection)
            day = str(outcome.day)
            closing = closings.enter(connection, snapshot.now, "closing", day, actor, _tidied(reason), moment)
            for name, window in windows.items():
                periods = periods_of(snapshot.definitions, name)
                closings.close(connection, closing, name, periods.start(window.start), periods.start(window.stop))
                closings.add_blocks(connection, closing, name, blocks[name])
    outcome.indicators += windows
    _report(reader)
    return outcome.lines("Closed through")


def reopen(reader: Reader, first: str, actor: str | None, reason: str) -> list[str]:
    """Reopens every indicator's periods from those that hold that day on. It gives the lines to show."""
    if not _tidied(reason):
        raise UsageError("reopening needs a reason, which is kept in the log of closings")
    now = reader.clock()
    with reader.store.write() as connection:
        d = generations.served(connection).definitions
        outcome = Outcome(named_days(d, first, now)[0])
        for name, until in closings.closed_until(connection).items():
            periods = periods_of(d, name)
            if (start := periods.start(period := periods.on(outcome.day).start)) < until:
                closings.reopen(connection, name, period, start)
                outcome.indicators.append(name)
        if not outcome.indicators:
            raise UsageError(f"no period is closed from {outcome.day} on")
        closings.enter(connection, now, "reopening", str(outcome.day), actor, _tidied(reason))
    _report(reader)
    return outcome.lines("Reopened from")


def _check_settled(snapshot: Snapshot, connection: sa.Connection) -> None:
    """Raises if the scores are about to change, or have changed otherwise than by late changes since the snapshot."""
    active = [one.id for one in generations.active(connection) if not one.held]
    if (
        len(active) > 1
        or erasures.wanted(connection)
        or any(stream.stale for stream in snapshot.streams.values())
        or not generations.can_be_scored(connection, snapshot.generation)
    ):
        raise ScorestreamError("the store is being rebuilt or cleaned; close once that has finished")
    seen = (snapshot.generation.id, snapshot.closings_revision, snapshot.entered_revision)
    if (active[0], closings.revision(connection), entered.revision(connection)) != seen or (
        erasures.counts(connection) != erasures.counts(snapshot.connection)
    ):
        raise ScorestreamError("the store changed meanwhile, so nothing was closed; try again")


def _windows(snapshot: Snapshot, day: date) -> dict[str, range]:
    """By indicator, the periods to close."""
    d, closed, found = snapshot.definitions, closings.closed_until(snapshot.connection), {}
    days = Periods.from_definitions(d, "daily")
    if days.holding(snapshot.now) <= days.on(day).start:
        raise UsageError(f"{day} has not ended, so it cannot be closed")
    for name in d.indicators:
        periods = periods_of(d, name)
        start = periods.holding(closed[name]) if name in closed else 0
        if window := range(start, periods.on(day + timedelta(1)).start):
            if (read := min(snapshot.now, scope.watermark(snapshot, name))) < periods.start(window.stop):
                until = f"has been read only up to {utc(read)}" if read else "has not been read yet"
                raise ScorestreamError(
                    f"{periods.name(window[-1])} of '{name}' is still live, since its input {until}; "
                    "'scorestream run' or 'collect' reads on"
                )
            found[name] = window
    if not found:
        raise UsageError(f"every period through {day} is closed already")
    return found


def _blocks(snapshot: Snapshot, name: str, window: range, outcome: Outcome) -> Iterator[tuple[Block, Frames]]:
    """All that is reported, and what else must not wait for a pass over the versions."""
    d, first = snapshot.definitions, min(window.stop, max(window.start, scope.first_period(snapshot, name)))
    parts = [(part, True) for part in scope.without_gaps(snapshot, name, range(first, window.stop))]
    if scope.is_empty_before(snapshot, name, first):
        parts.append((range(max(window.start, first - _EMPTY_PERIODS), first), False))
    reported = {(tuple(sorted(one.grouping)), one.domain) for one in scope.subjects_of(snapshot, name)}
    domains = {domain for _, domain in reported} | ({ANY_OTHER_DOMAIN} if has_domains(d, name) else set())
    groupings = _groupings(d)[name]

    def read(breakdowns: tuple[str, ...], domain: str, portion: range) -> ScoreFrame:
        return plain_frame(snapshot, Query(name, portion, breakdowns, domain=(domain,) if domain else None))

    for breakdowns, domain in sorted((breakdowns, domain) for breakdowns in groupings for domain in domains):
        for part, has_records in parts:
            step = {} if has_records else {"step": _EMPTY_PERIODS}
            for portion, frame in in_portions(part, partial(read, breakdowns, domain), **step):
                statuses = frame.periods[STATUS]
                if (statuses == Status.LIVE).any():
                    raise ScorestreamError(f"'{name}' rests on a period that is still live; close an earlier day")
                for status in (Status.ESTIMATED, Status.WITHHELD) if has_records and not (breakdowns or domain) else ():
                    outcome.doubtful += Counter({(name, status.name.lower()): int((statuses == status).sum())})
                is_reported = has_records and (breakdowns, domain) in reported
                yield Block(0, breakdowns, domain, portion, is_reported), packed(frame)


@memoized
def _groupings(d: Definitions) -> dict[str, set[tuple[str, ...]]]:
    """By indicator, its own and those that formulas ask of it. A series over a ratio is made from the latter."""
    found: dict[str, set[tuple[str, ...]]] = {name: set() for name in d.indicators}
    waiting = [(name, tuple(sorted(grouping))) for name in d.indicators for grouping in scope.groupings_of(d, name)]
    for name, grouping in waiting:  # it grows meanwhile
        if grouping not in found[name]:
            found[name].add(grouping)
            for part in components_of(d, name):
                asked = {*(grouping if part.follows_breakdown else ()), *(pinned for pinned, _ in part.pinned)}
                waiting.append((part.indicator, tuple(sorted(asked))))
    return found


def _report(reader: Reader) -> None:
    """An indicator that cannot be materialized does not undo what is done. Its failure is shown wherever it is read."""
    try:
        materialize(reader)
    except StoreError:
        raise
    except ScorestreamError as failure:
        log.warning("Not all reports are up to date: %s", failure)


def _tidied(reason: str | None) -> str | None:
    if reason and len(reason) > _LONGEST_REASON:
        raise UsageError(f"a reason has at most {_LONGEST_REASON:,} characters")
    return printable(" ".join((reason or "").split())) or None
