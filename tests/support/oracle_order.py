"""The order of a record's changes, and the time at which each takes effect."""

from dataclasses import dataclass, replace
from itertools import combinations, groupby, pairwise, takewhile
from math import inf

from tests.support.oracle_model import Change, Rule
from tests.support.oracle_time import MINUTE


@dataclass(frozen=True)
class Timed:
    at: int
    change: Change
    place: tuple | None = None  # among the changes of its instant, if a database's log gives it one


def changes_of(table, key):
    """Those that bear on one record, as they were sent. An update that changes the key is a deletion and a creation."""
    own = []
    for change in sorted((c for c in table.changes if key in (c.key, c.old_key) or c.kind == "t"), key=_as_sent):
        if change.kind == "u" and change.old_key == key:
            own.append(replace(change, kind="d", key=key, row={}, sequence=None, old_key=None, new_key=change.key))
        elif change.key in (key, None) and (change.is_version or change.new_key or table.deletes):
            own.append(change)
    return own


def in_order(table, changes):
    """The versions, deletions and truncates among one record's changes."""
    timed = [Timed(_time(table, change, changes), change) for change in changes if change.kind != "tombstone"]
    logs = {change.log for change in changes if change.kind != "t"}
    events = [one for one in timed if one.change.form == "event" and one.change.log in logs]
    if any(one.change.position is not None or one.change.kind == "r" for one in events):
        table.note(Rule.SNAPSHOT_KEEPS_ITS_TIME, any(_may_be_stale(table, one.change) for one in events))
        timed = [one for one in timed if _may_be_stale(table, one.change) or not any(one is e for e in events)]
        for log in logs:
            timed += _along_the_log(table, [one for one in events if one.change.log == log])
    timed.sort(key=lambda one: (one.at, *_as_sent(one.change)))
    return [one for _, tied in groupby(timed, key=lambda one: one.at) for one in _within_an_instant(table, list(tied))]


def _as_sent(change):
    return change.log, change.offset


def _may_be_stale(table, change):
    return change.kind == "r" and table.updated_at is not None


def _are_copies(one, other):
    if one.position is None:
        return one.log == other.log and one == other
    return len({(c.log, c.position, c.at, c.kind == "r") for c in (one, other)}) == 1


def _time(table, change, changes):
    """Its own, unless it or a copy is dated more than five minutes after its message."""
    sent = {c.sent for c in changes if _are_copies(change, c) and c.sent is not None and c.at > c.sent + 5 * MINUTE}
    table.note(Rule.DATED_AHEAD, sent)
    table.note(Rule.COPY_DATED_AHEAD, sent and change.sent != min(sent))
    return min(sent, default=change.at)


def _along_the_log(table, events):
    """One log's events with mended times, each with its place."""
    has_snapshot = any(one.change.kind == "r" for one in events)
    events = [one for one in events if not _may_be_stale(table, one.change)]
    steps = _steps(events)
    table.note(Rule.REDELIVERY, any(_are_copies(a.change, b.change) for a, b in combinations(events, 2)))
    if not has_snapshot and all(one.change.position is not None for one in events):
        by_position = sorted(steps, key=lambda same: (same[0].change.position, same[0].at))
        if _never_falls([same[0].at for same in by_position]):
            table.note(Rule.BY_POSITION, by_position != steps)
            steps = by_position
        else:
            table.note(Rule.LOG_STARTS_OVER, _never_falls([same[0].at for same in steps]))
    placed = []
    for same, at in zip(steps, _mended(table, [same[0] for same in steps]), strict=True):
        for one in _tied(table, same):
            sequence, offset = _sequence(table, one.change), same[0].change.offset
            if placed and placed[-1].at == at:
                sequence, offset = max(sequence, placed[-1].place[0]), max(offset, placed[-1].place[2])
            placed.append(Timed(at, one.change, (sequence, one.change.log, offset, len(placed))))
    return placed


def _steps(events):
    """As first sent, in groups that stay tied: a position's changes, or neighbours of one time that have none."""
    steps = []
    for (position, *_), run in groupby(
        events, lambda one: (one.change.position, one.change.at, one.change.kind == "r")
    ):
        run = list(run)
        if position is None:
            earlier = [one.change for step in steps for one in step]
            steps += filter(None, [[one for one in run if one.change not in earlier]])
        elif step := next((step for step in steps if _are_copies(step[0].change, run[0].change)), None):
            step += run
        else:
            steps.append(run)
    return steps


def _never_falls(times):
    return all(a <= b for a, b in pairwise(times))


def _mended(table, events):
    times = []
    for number, one in enumerate(events):
        at = one.at
        if one.change.kind == "r":
            run = list(takewhile(lambda later: later.change.kind == "r", events[number:]))
            at = min(later.at for later in events[number : number + len(run) + 1])
        table.note(Rule.SNAPSHOT_MOVED, at < one.at)
        table.note(Rule.TIME_RUNS_BACKWARDS, times and at < times[-1])
        times.append(max([at, *times]))
    return times


def _sequence(table, change):
    """The declared one, in which a deletion comes last; else the log position."""
    if table.sequence:
        return change.sequence or 0 if change.is_version else inf
    return change.position or 0


def _within_an_instant(table, tied):
    if not any(one.place for one in tied):
        return _tied(table, tied)
    table.note(Rule.TIE_ACROSS_LOGS, len({one.change.log for one in tied if one.place}) > 1)
    return sorted(tied, key=lambda one: one.place or (_sequence(table, one.change), *_as_sent(one.change)))


def _tied(table, tied):
    """Changes of one time, given as sent. A deletion follows the updates, but not a creation that came later."""
    groups = [tied]
    if not table.sequence:
        positions = sorted({_sequence(table, one.change) for one in tied})
        groups = [[one for one in tied if _sequence(table, one.change) == position] for position in positions]
    ordered = []
    for group in groups:
        lives = [[]]
        for one in group:
            creates = one.change.kind == "c" or one.change.old_key
            if creates and not all(earlier.change.is_version for earlier in lives[-1]):
                lives.append([])
            lives[-1].append(one)
        for life in lives:
            ordered += sorted(life, key=lambda one: (not one.change.is_version, _sequence(table, one.change)))
    return ordered
