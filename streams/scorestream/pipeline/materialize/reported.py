"""The scores as they were reported at an earlier time: the reports, with the later restatements undone."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from scorestream.engine.plan import PERIOD, dimension
from scorestream.engine.totals import COUNT, VALUE
from scorestream.errors import UsageError
from scorestream.pipeline.materialize import cells, sharing
from scorestream.pipeline.materialize.cells import Elements
from scorestream.pipeline.materialize.scope import groupings_of
from scorestream.query.automated import nil_value
from scorestream.query.closed.past import PastSnapshot, ReportedSnapshot
from scorestream.query.period_names import named_instant
from scorestream.query.query import REASON, STATUS, Query, check_size
from scorestream.query.score_frames import ScoreFrame, Status, frame_from, period_rows
from scorestream.query.scores import periods_of, plain_frame, rests_on, with_nil
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot, Variant
from scorestream.storage import reports, restatements
from scorestream.storage.reports import WITHDRAWN, StoredReport, Subject

_Cell = tuple[str | None, ...]  # the elements of the query's `by`
_Scores = dict[_Cell, tuple[float | None, int]]  # with their counts


class _Period(NamedTuple):
    status: Status
    reason: str | None
    scores: _Scores
    empty: float | None = None  # the value of every other cell


def reported_at(snapshot: Snapshot, time: str | int | None) -> Snapshot:
    """The snapshot from which to read as of that time, given in words or as an instant; itself for None."""
    if time is None:
        return snapshot
    if snapshot.unvaried:
        raise UsageError("scores as reported have their own frequency and time zone, and are not the current ones")
    instant = named_instant(time, snapshot.definitions.timezone) if isinstance(time, str) else time
    own = (snapshot.reader, snapshot.connection, snapshot.generation, snapshot.now, Variant(current=True), snapshot)
    return snapshot.once(("reported", instant), lambda: _Reported(*own, instant=instant))


@dataclass(kw_only=True)
class _Reported(ReportedSnapshot):
    def shown(self, query: Query) -> ScoreFrame:
        return _frame(query, _reported(self, query))

    def plain(self, query: Query) -> ScoreFrame:
        """Reports have no counts, do not tell `value_when_nil` from a score, and begin with the first record.

        So a period is computed again as of that time, and that is taken if it gives what was reported.
        """
        indicator, found = self.definitions.indicators[query.indicator], _reported(self, query)
        then, name = self.then(query.indicator)
        plain = shown = {}
        if name:
            frame = plain_frame(then, replace(query, indicator=name))
            plain, shown = _periods(frame), _periods(with_nil(frame, indicator))
        lacks_detail = indicator.aggregate == "average" or indicator.value_when_nil is not None
        for period, reported in found.items():
            again = plain.get(period)
            has_scores = again is not None and again.status <= Status.ESTIMATED
            if reported.status == Status.LIVE:
                unreported = _Period(Status.WITHHELD, "a period had not been reported as final by then", {})
                found[period] = again if again and has_scores and isinstance(then, PastSnapshot) else unreported
            elif again and has_scores and _values(shown[period]) == _values(reported):
                found[period] = again._replace(status=reported.status, reason=reported.reason)
            elif lacks_detail and reported.status <= Status.ESTIMATED:
                reason = "the counts behind the reported scores are no longer known"
                found[period] = reported._replace(status=Status.ESTIMATED, reason=reason)
        return _frame(query, found)


def _reported(snapshot: ReportedSnapshot, query: Query) -> dict[int, _Period]:
    """Live scores are not audited, so a period that had not been reported as final is live, without a value."""
    check_size(query.window)
    d, instant, indicator = snapshot.definitions, snapshot.instant, snapshot.definitions.indicators[query.indicator]
    periods, subject = periods_of(d, query.indicator), _subject(snapshot, query)
    time = (periods.start(query.window.start), periods.start(query.window.stop))
    heads = reports.between(snapshot.connection, subject, *time, cells=False)
    check_size(query.window, sum(report.size for report in heads.values()))
    then = _stood(snapshot, subject, time, instant)
    totals = reports.between(snapshot.connection, Subject(query.indicator, domain=subject.domain), *time, cells=False)
    chosen = [{one or "" for name, one in query.elements if name == breakdown} for breakdown in subject.grouping]
    columns = [subject.grouping.index(name) for name in query.by]
    empty = None if indicator.manual and indicator.value_when_nil is None else nil_value(indicator)
    cutoff = max((snapshot.cutoff(name) or 0 for name in rests_on(d, query.indicator)), default=0)
    found = {}
    for period in query.window:
        start = periods.start(period)
        if start in then:
            status, reason, scores = then[start]
        elif (total := totals.get(start)) and _was_final(total, instant) and subject.grouping:
            status, reason, scores = "final" if total.status == WITHDRAWN else total.status, total.reason, {}
        else:
            found[period] = _Period(Status.ABSENT if start < cutoff else Status.LIVE, None, {})
            continue
        held: _Scores = {
            tuple(elements[column] or None for column in columns): (value, 1)
            for elements, value in scores.items()
            if all(not wanted or element in wanted for element, wanted in zip(elements, chosen, strict=True))
        }
        found[period] = _Period(Status[status.upper()], reason, held if query.by else {(): (empty, 0)} | held, empty)
    return found


def _subject(snapshot: Snapshot, query: Query) -> Subject:
    """The one series of reports that answers the query."""
    d, grouping = snapshot.definitions, tuple(sorted(query.breakdowns))
    summed = [name for name, _ in set(query.elements) if name not in query.by]
    domains = () if covered(d, query.domain) is None else set(query.domain or ("", " "))
    if query.children or len(summed) > len(set(summed)) or len(domains) > 1:
        raise UsageError("scores as reported cannot be combined: give one element and domain at most, without children")
    subject = Subject(query.indicator, *grouping[:2])._replace(domain=next(iter(domains), ""))
    if len(grouping) > 2 or (
        grouping not in groupings_of(d, query.indicator)
        and subject not in reports.subjects(snapshot.connection, query.indicator)
    ):
        by = " and ".join(grouping)
        raise UsageError(f"{query.indicator!r} is not collected by {by}, so that was never reported")
    return subject


def _stood(
    snapshot: Snapshot, subject: Subject, time: tuple[int, int], instant: int
) -> dict[int, tuple[str, str | None, dict[Elements, float | None]]]:
    """By start, the status, reason and scores of the final reports, with the later restatements undone."""
    stored = reports.between(snapshot.connection, subject, *time)
    then = {
        report.period_start: (report.status, report.reason, cells.decode(report.cells))
        for report in sharing.filled(snapshot.connection, stored.values())
        if _was_final(report, instant)
    }
    for later in restatements.after(snapshot.connection, subject, *time, instant):
        if later.period_start in then:
            scores = then[later.period_start][2]
            for elements, before, _ in sharing.changes_in(snapshot.connection, later):
                if before is False:
                    del scores[elements]
                else:
                    scores[elements] = before
            then[later.period_start] = (later.status_before, later.reason_before, scores)
    return {start: state for start, state in then.items() if state[0] != WITHDRAWN}


def _was_final(report: StoredReport, instant: int) -> bool:
    return report.final_at is not None and report.final_at <= instant


def _values(period: _Period) -> dict[_Cell, float | None]:
    return {cell: value for cell, (value, _) in period.scores.items()}


def _periods(frame: ScoreFrame) -> dict[int, _Period]:
    held: dict[int, _Scores] = defaultdict(dict)
    scores = frame.periods if frame.cells is None else frame.cells
    for period, *cell, value, count in scores.select(PERIOD, *frame.dimensions, VALUE, COUNT).iter_rows():
        held[period][tuple(cell)] = (value, count)
    own = frame.periods.select(PERIOD, STATUS, REASON, VALUE).iter_rows()
    return {period: _Period(Status(status), reason, held[period], value) for period, status, reason, value in own}


def _frame(query: Query, found: dict[int, _Period]) -> ScoreFrame:
    own = [(period, one.empty, int(one.status), one.reason) for period, one in found.items()]
    schema = {PERIOD: pl.Int32, VALUE: pl.Float64, STATUS: pl.UInt8, REASON: pl.String}
    periods = period_rows(pl.DataFrame(own, schema, orient="row"), pl.col(VALUE), 0, pl.col(STATUS), pl.col(REASON))
    rows = [(period, *cell, *score) for period, one in found.items() for cell, score in one.scores.items()]
    schema = {
        PERIOD: pl.Int32,
        **dict.fromkeys(map(dimension, query.by), pl.String),
        VALUE: pl.Float64,
        COUNT: pl.Int64,
    }
    return frame_from(periods, pl.DataFrame(rows, schema, orient="row"), query.cell[1:])
