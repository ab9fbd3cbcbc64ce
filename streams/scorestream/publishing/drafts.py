"""Reports as a snapshot's scores give them now."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import polars as pl

from scorestream.analytics.query import REASON, STATUS, Query, TooLarge
from scorestream.analytics.scores import periods_of, scores
from scorestream.analytics.snapshot import Snapshot
from scorestream.engine.periods import Periods
from scorestream.engine.plan import PERIOD
from scorestream.publishing import cells
from scorestream.publishing.scope import read_until
from scorestream.store.reports import WITHDRAWN, Report, Subject

_PERIODS_AT_ONCE = 1_000


def drafts(snapshot: Snapshot, subject: Subject, window: range) -> Iterator[tuple[range, dict[int, Report]]]:
    """Stretches of time that cover the window in order, each with its reports by start. They have no revision yet.

    A breakdown has no report for a period in which none of its cells holds a record.
    """
    periods = periods_of(snapshot.definitions, subject.indicator)
    closed_by, step = read_until(snapshot, subject.indicator), _PERIODS_AT_ONCE
    while portion := window[:step]:
        query = Query(subject.indicator, portion, subject.cut, domain=(subject.domain,) if subject.domain else None)
        try:
            answer = scores(snapshot, query)
        except TooLarge:
            if len(portion) == 1:
                raise
            step = len(portion) // 2
            continue
        scored = answer.filter(pl.col(REASON).is_null()) if answer[REASON].count() else answer
        texts, found = cells.encode(scored, query.cell[1:]), {}
        states = answer.select(PERIOD, STATUS, REASON)[answer[PERIOD].arg_unique()]
        for number, status, reason in states.sort(PERIOD).iter_rows():
            start, end, name = _period(periods, number)
            text, size = texts.get(number, (cells.EMPTY, 0))
            digest = hashlib.sha256(f"{end} {name} {status} {reason} {text}".encode()).hexdigest()[:16]
            closed = end <= closed_by if reason else status != "live"
            final_at, parts = snapshot.now if closed else None, text.count("\n") + 1
            found[start] = Report(*subject, start, end, name, status, reason, digest, size, parts, final_at, 0, text)
        yield range(periods.start(portion.start), periods.start(portion.stop)), found
        window = window[len(portion) :]


def withdrawn(report: Report) -> Report:
    return report._replace(status=WITHDRAWN, reason=None, digest="", size=0, parts=0, cells=cells.EMPTY)


@lru_cache(maxsize=1 << 14)
def _period(periods: Periods, number: int) -> tuple[int, int, str]:
    return periods.start(number), periods.end(number), periods.name(number)
