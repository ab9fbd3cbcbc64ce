"""The materializer: brings the reports up to the scores, redoing only the periods that may have changed."""

import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import cache
from itertools import pairwise

from scorestream.clock import SECOND
from scorestream.engine.deltas import ALWAYS
from scorestream.engine.ranges import merged
from scorestream.errors import ScorestreamError
from scorestream.pipeline.clock_check import check_clock
from scorestream.pipeline.failures import contained
from scorestream.pipeline.materialize import scope
from scorestream.pipeline.materialize.drafts import drafts
from scorestream.pipeline.materialize.due import (
    ALL_TIME,
    FAILED,
    REFRESH,
    basis_of,
    cause_of,
    due_periods,
    final_until,
)
from scorestream.pipeline.materialize.writing import Overtaken, ScoreCounts, Writer
from scorestream.query.elements import catalogue
from scorestream.query.notes import notes
from scorestream.query.scores import periods_of, sources_of
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import builds, generations, publication, reports, shared_cells
from scorestream.storage.builds import Dirty
from scorestream.storage.database import StoreError
from scorestream.storage.reports import WITHDRAWN, Progress, Subject
from scorestream.storage.seen_time import SKEW

log = logging.getLogger(__name__)

QUIET = 10 * SECOND  # without a commit, after which a build is no longer taken to be in a backlog
_NEAR, _MOST_WINDOWS = 31, 4  # a window of its own costs as much as some tens of periods


@dataclass
class Materialized:
    counts: dict[str, ScoreCounts] = field(default_factory=dict)  # for each indicator that was materialized
    closed: dict[str, range] = field(default_factory=dict)  # by indicator, the periods that have just become final
    failed: dict[str, ScorestreamError] = field(default_factory=dict)  # by indicator, why it could not be materialized

    @property
    def total(self) -> ScoreCounts:
        return ScoreCounts(*map(sum, zip(*map(astuple, self.counts.values()), strict=True)))


def materialize(reader: Reader) -> Materialized:
    """Materializes all that is due, backlog or not."""
    return republish(reader, {})


def republish(reader: Reader, windows: Mapping[str, range], without: Collection[str] = ()) -> Materialized:
    """Materializes all that is due and these periods of these indicators, and has those sent again, changed or not.

    Groupings with a breakdown in `without` are not sent again. Periods before the first reported one extend the range.
    If an indicator's scores cannot be had, it materializes the others and then raises.
    """
    with reader.store.read() as connection:
        if not generations.active(connection):
            return Materialized()
    check_clock(reader.store, reader.clock)
    while True:
        with suppress(Overtaken), reader.snapshot() as snapshot:
            outcome = _Materialization(snapshot, builds.dirty_periods(snapshot.connection)).run(windows, without)
            for failure in outcome.failed.values():
                raise failure
            return outcome


def materialize_notes(reader: Reader) -> None:
    """Brings only the notes up to date."""
    while True:
        with suppress(Overtaken), reader.snapshot() as snapshot:
            if noted := _changed_notes(snapshot):
                with Writer(snapshot).turn() as (connection, revision):
                    reports.put_notes(connection, noted, revision)
            return


class Materializer:
    """For a worker, which materializes again and again. During a backlog it does only the live period, and seldom.

    A build is in a backlog while commits keep coming and its input is read no further than at the last step.
    An indicator whose scores cannot be had keeps its reports as they are, and is tried again now and then.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader, self._materialized_at = reader, reader.clock()
        self._watermarks: dict[int, int] = {}  # by build, its watermark at the last step
        self._marks: dict[int, tuple[int, int]] = {}  # by build, its dirty mark and when that was first seen
        self._failures: dict[str, tuple[int, str]] = {}  # by indicator, when it last failed and why

    def step(self) -> Materialized:
        with suppress(Overtaken), self._reader.snapshot() as snapshot:
            dirty = builds.dirty_periods(snapshot.connection)
            read = {build.id: build.scored.watermark for build in snapshot.builds.values()}
            self._marks = {
                build: seen if (seen := self._marks.get(build)) and seen[0] == mark else (mark, snapshot.now)
                for build, (_, mark) in dirty.items()
            }
            busy = {
                build
                for build in dirty.keys() & read.keys()
                if read[build] <= self._watermarks.get(build, 0) and snapshot.now < self._marks[build][1] + QUIET
            }
            if busy and snapshot.now < self._materialized_at + QUIET and busy == dirty.keys() & read.keys():
                return Materialized()
            resting = [name for name, (at, _) in self._failures.items() if snapshot.now < at + REFRESH]
            outcome = _Materialization(snapshot, dirty, busy, resting).run({}, ())
            self._watermarks, self._materialized_at = read, snapshot.now
            self._note_failures(outcome)
            return outcome
        return Materialized()

    def _note_failures(self, outcome: Materialized) -> None:
        for name in outcome.counts.keys() - outcome.failed.keys():
            self._failures.pop(name, None)
        for name, failure in outcome.failed.items():
            if name not in self._failures or self._failures[name][1] != str(failure):
                log.error("Indicator '%s' is not being reported: %s", name, failure)
            self._failures[name] = (self._reader.clock(), str(failure))


class _Materialization:
    """Of one snapshot. The builds in `busy` stay dirty, and the indicators in `resting` are passed over."""

    def __init__(
        self, snapshot: Snapshot, dirty: Mapping[int, Dirty], busy: Collection[int] = (), resting: Collection[str] = ()
    ) -> None:
        self._snapshot, self._dirty, self._busy, self._resting = snapshot, dirty, busy, resting
        self._before = reports.progress(snapshot.connection)
        self._outcome = Materialized()

    def run(self, again: Mapping[str, range], without: Collection[str]) -> Materialized:
        snapshot, before, d = self._snapshot, self._before, self._snapshot.definitions
        # Another release's deltas cannot be read, so its reports stand until the rebuild is swapped in.
        if not snapshot.generation.fits(snapshot.builds):
            if again:
                raise ScorestreamError("the store awaits its rebuild; 'scorestream run' or 'recollect' does that")
            return self._outcome
        if any(old.materialized_at > snapshot.now + SKEW for old in before.values()):  # this clock is behind
            return self._outcome
        due = {name: due_periods(snapshot, name, before.get(name), self._dirty, self._busy) for name in d.indicators}
        wanted = [name for name, periods in due.items() if periods or name in again]
        wanted = [name for name in wanted if name not in self._resting]
        noted = _changed_notes(snapshot)
        if not wanted and not noted and not before.keys() - due.keys():
            return self._outcome
        writer = Writer(snapshot)
        reached = []
        for name in wanted:
            try:
                with contained(Overtaken):
                    reached.append(self._materialize(writer, name, due[name], again.get(name, range(0))))
            except StoreError:
                raise
            except ScorestreamError as failure:  # such as a user's script, or an answer past its size limit
                self._outcome.failed[name] = failure
        # The dirty marks are cleared for the others, so these are due for all time.
        left_out = {*self._outcome.failed, *self._resting} & before.keys()
        reached += [before[name]._replace(basis=str(FAILED)) for name in left_out]
        if not before or any(old.generation != snapshot.generation.id for old in before.values()):
            for subject in reports.subjects(snapshot.connection):
                if subject.indicator not in d.indicators:
                    writer.replace(subject, ALL_TIME, {}, snapshot.generation.cause, range(0))
        labels = _changed_labels(snapshot)
        resent = [
            (subject, periods_of(d, name).start(window.start), periods_of(d, name).start(window.stop))
            for name, window in again.items()
            if name in d.indicators
            for subject in scope.subjects_of(snapshot, name)
            if not {*subject.grouping} & {*without}
        ]
        # A new cutoff makes all periods due.
        cutoffs = {name: at for name in wanted if ALWAYS in due[name] and (at := scope.kept_from(snapshot, name))}
        with writer.turn() as (connection, revision):
            reports.set_progress(connection, reached, list(d.indicators))
            reports.set_labels(connection, labels)
            reports.put_notes(connection, noted, revision)
            for name, cutoff in cutoffs.items():
                publication.drop_reports(connection, name, cutoff, revision)
                shared_cells.drop_before(connection, name, cutoff)
            for subject, start, stop in resent:
                reports.revise(connection, subject, start, stop, revision)
            for build in {*snapshot.generation.builds.values()} & self._dirty.keys() - {*self._busy}:
                builds.clear_dirty(connection, build, self._dirty[build].mark)
        self._outcome.counts = dict(writer.counts)
        return self._outcome

    def _materialize(self, writer: Writer, name: str, due: list[range], again: range) -> Progress:
        snapshot, old = self._snapshot, self._before.get(name)
        periods, cause = periods_of(snapshot.definitions, name), cause_of(snapshot, name, old)
        same = old is not None and old.generation == snapshot.generation.id
        whole, windows = self._ranges(name, due, again)
        wanted, stored = scope.subjects_of(snapshot, name), reports.subjects(snapshot.connection, name)
        closed = range(old.first, old.final_until) if old else range(0)
        # A new domain, and what new definitions add, is reported for the first time rather than restated.
        known = {one for one in wanted if one in stored or (same and Subject(name, domain=one.domain) in stored)}
        # Without a time of the last materialization, it was made under a wrong clock and may reach past the present.
        follows_on = same and old and old.materialized_at
        withdrawn = self._withdrawn_domains(name, stored) if follows_on and ALWAYS not in due else set()
        parts = cache(lambda in_full: self._parts(name, whole, [whole] if in_full else windows, again))
        asked = [(one, part) for one in wanted for part in parts(one not in known or one.domain in withdrawn)]
        # A breakdown or domain that is gone keeps its closed periods.
        held = {one: parts for one, parts in scope.closed_windows(snapshot, name).items() if one not in wanted}
        asked += [(one, part) for one in held if ALWAYS in due for part in held[one]]
        for subject, time, found in drafts(snapshot, asked):
            writer.replace(subject, time, found, cause, closed if subject in known else range(0))
        kept = range(scope.kept_from(snapshot, name) or ALL_TIME.start, ALL_TIME.stop)
        outside = [range(kept.start, periods.start(whole.start)), range(periods.start(whole.stop), kept.stop)]
        for subject in sorted(stored, reverse=True):  # the totals last, since they tell that a domain is withdrawn
            if subject in wanted:
                for time in () if follows_on else outside:
                    writer.replace(subject, time, {}, cause, range(0))
            elif not follows_on or ALWAYS in due or (subject.domain and subject.domain not in withdrawn):
                spared = (periods.start(edge) for part in held.get(subject, ()) for edge in (part.start, part.stop))
                edges = [kept.start, *spared, kept.stop]
                for time in map(range, edges[::2], edges[1::2]):
                    writer.replace(subject, time, {}, cause, range(0))

        until = final_until(snapshot, name)
        if closing := range(max(whole.start, periods.holding(old.final_until) if old else 0), periods.holding(until)):
            self._outcome.closed[name] = closing
        model = snapshot.definitions.indicators[name]
        totals = (count + (getattr(old, kind) if old else 0) for kind, count in vars(writer.counts[name]).items())
        bounds = (periods.start(whole.start), until, scope.watermark(snapshot, name), snapshot.now)
        about = (model.title or name, model.unit, periods.frequency)
        return Progress._make((name, snapshot.generation.id, str(basis_of(snapshot, name)), *bounds, *totals, *about))

    def _withdrawn_domains(self, name: str, stored: Collection[Subject]) -> set[str]:
        """Those that had reports once, but none at the last materialization."""
        if not (domains := {subject.domain for subject in stored} - {""}):
            return set()
        periods = periods_of(self._snapshot.definitions, name)
        last = periods.start(periods.holding(self._before[name].materialized_at))
        totals = reports.starting_at(self._snapshot.connection, {last: [name]}, [""], domains, cells=False)
        return domains - {total.domain for total in totals}

    def _ranges(self, name: str, due: list[range], again: range) -> tuple[range, list[range]]:
        """All periods that the indicator is to have reports for, and those of them to materialize now."""
        snapshot, old = self._snapshot, self._before.get(name)
        periods = periods_of(snapshot.definitions, name)
        stop = periods.holding(max(snapshot.now, old.materialized_at if old else 0)) + 1
        if old is None or old.generation != snapshot.generation.id:
            first = reported = scope.first_period(snapshot, name, old.first if old else None)
            # In a new store's backlog the builds stay dirty from their start, so the past follows once that is over.
            own = {snapshot.builds[source].id for source in sources_of(snapshot.definitions, name)}
            if not self._before and own & {*self._busy}:
                first = stop - 1
        else:
            first = reported = periods.holding(old.first)
            if any(part.start < reported for part in due):
                first = min(first, scope.first_period(snapshot, name))
        first = min(stop, max(min(first, again.start) if again else first, scope.first_kept(snapshot, name)))
        windows = (range(max(one.start, first), min(one.stop, stop)) for one in (*due, again, range(first, reported)))
        return range(first, stop), merged(windows, gap=_NEAR, most=_MOST_WINDOWS)

    def _parts(self, name: str, whole: range, windows: list[range], again: range) -> list[range]:
        """The windows without the long gaps, but for the periods in them that a job asks for or that have a report."""
        snapshot, periods = self._snapshot, periods_of(self._snapshot.definitions, name)
        if not windows or not scope.may_have_gaps(periods, whole) or windows[0].start >= whole.stop - 2:
            return windows
        # One window, from the first change to the live period, since a change may also shorten the gap after it.
        parts, window = scope.without_gaps(snapshot, name, whole), range(windows[0].start, windows[-1].stop)

        def reported(start: int, stop: int) -> list[range]:
            time = (periods.start(start), periods.start(max(start, stop)))
            heads = reports.between(snapshot.connection, Subject(name), *time, cells=False)
            return [
                range(at := periods.holding(one), at + 1) for one, head in heads.items() if head.status != WITHDRAWN
            ]

        # A late change may have shortened the gap before it, so that all of that is to be reported now.
        if any(window.start - 1 in part for part in parts) and not reported(window.start - 1, window.start):
            window = range(whole.start, window.stop)
        for before, after in list(pairwise(parts)):
            parts += reported(max(before.stop, window.start), min(after.start, window.stop))
        return merged(range(max(one.start, window.start), min(one.stop, window.stop)) for one in (*parts, again))


def _changed_notes(snapshot: Snapshot) -> dict[str, list[str]]:
    """By indicator. They quote no record, since readers of any domain get them."""
    stored = reports.notes(snapshot.connection)
    found = {name: list(map(_one_line, notes(snapshot, name))) for name in snapshot.definitions.indicators}
    return {name: now for name in stored | found if (now := found.get(name, [])) != stored.get(name, [])}


def _one_line(note: str) -> str:
    return note.replace("\n", " ").replace("\0", "\ufffd")


def _changed_labels(snapshot: Snapshot) -> dict[tuple[str, str], str | None]:
    """By breakdown and element; None for one that has a label no longer."""
    stored = reports.labels(snapshot.connection)
    labels: dict[tuple[str, str], str] = {}
    for name in snapshot.definitions.breakdowns:
        found = catalogue(snapshot, name)
        labels |= {(name, element): label for element, label in {**found.labels, "": found.unmatched}.items()}
    labels = {key: label.replace("\0", "\ufffd") for key, label in labels.items() if "\0" not in key[1]}
    return {key: labels.get(key) for key in stored.keys() | labels.keys() if stored.get(key) != labels.get(key)}
