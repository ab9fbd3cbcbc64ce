"""The audit of closed periods: what changed and why, and the scores as they stood at an earlier time."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from scorestream.errors import UsageError
from scorestream.pipeline.materialize import cells, sharing
from scorestream.pipeline.materialize.cells import Elements
from scorestream.pipeline.materialize.scope import groupings_of
from scorestream.query.automated import empty_value
from scorestream.query.query import Query, answer_schema, check_size
from scorestream.query.scores import periods_of, rests_on
from scorestream.query.selection import covered
from scorestream.query.snapshot import Snapshot
from scorestream.storage import reports, restatements
from scorestream.storage.reports import WITHDRAWN, StoredReport, Subject
from scorestream.storage.restatements import Restatement


class ScoreChange(NamedTuple):
    """A change to one score. A value is None where there was no cell, or a cell without a value."""

    at: int
    cause: str
    fingerprint: str  # of the definitions
    indicator: str
    domain: str | None
    period: str
    breakdowns: tuple[str, ...]
    elements: tuple[str | None, ...]  # None for Unmatched; empty if only the status of the whole report changed
    before: float | None
    after: float | None
    status_before: str
    status: str


def score_changes(
    snapshot: Snapshot,
    indicator: str | None = None,
    *,
    grouping: tuple[str, ...] | None = (),
    domain: str | None = None,
    starts: range | None = None,
    since: int = 0,
    cause: str | None = None,
    limit: int = 100,
) -> Iterator[ScoreChange]:
    """The latest first. `grouping` None stands for every grouping, and `domain` None for the scores of all records."""
    equal = {"indicator": indicator, "cause": cause, "domain": domain or ""}
    if grouping is not None:
        equal |= dict(zip(("breakdown", "second_breakdown"), (*sorted(grouping), "", ""), strict=False))
    wanted = {name: value for name, value in equal.items() if value is not None}
    found = restatements.latest(snapshot.connection, wanted, starts, since, limit)
    return islice((change for restatement in found for change in _score_changes(snapshot, restatement)), limit)


def as_reported(snapshot: Snapshot, query: Query, instant: int) -> pl.DataFrame:
    """An answer of `answer_schema`, as the reports stood at the instant. It has no counts.

    Live scores are not audited, so a period that was not yet reported as closed is `live`, without a value.
    """
    check_size(query.window)
    periods, subject = periods_of(snapshot.definitions, query.indicator), _subject(snapshot, query)
    time = (periods.start(query.window.start), periods.start(query.window.stop))
    heads = reports.between(snapshot.connection, subject, *time, cells=False)
    check_size(query.window, sum(report.size for report in heads.values()))
    then = _stood(snapshot, subject, time, instant)
    totals = reports.between(snapshot.connection, Subject(query.indicator, domain=subject.domain), *time, cells=False)
    chosen = [{one or "" for name, one in query.elements if name == breakdown} for breakdown in subject.grouping]
    columns, nobody = [subject.grouping.index(name) for name in query.by], (None,) * len(query.by)
    empty = _value_of_empty_cell(snapshot, query)
    cutoff = max((snapshot.cutoff(name) or 0 for name in rests_on(snapshot.definitions, query.indicator)), default=0)
    rows: list[tuple[object, ...]] = []
    for period in query.window:
        start = periods.start(period)
        if start in then:
            status, reason, scores = then[start]
        elif (total := totals.get(start)) and _was_closed(total, instant) and subject.grouping:
            status, reason, scores = "final" if total.status == WITHDRAWN else total.status, total.reason, {}
        elif start < cutoff:  # cleaned away
            continue
        else:
            status, reason, scores = "live", None, {}
        found = [
            (*(elements[column] or None for column in columns), value)
            for elements, value in scores.items()
            if all(not wanted or element in wanted for element, wanted in zip(elements, chosen, strict=True))
        ]
        if not found and (status == "withheld" or not query.by):
            found = [(*nobody, None if status in ("withheld", "live") else empty)]
        rows += [(period, *cell, None, status, reason) for cell in found]
    return pl.DataFrame(rows, answer_schema(query.by), orient="row")


def _score_changes(snapshot: Snapshot, restatement: Restatement) -> Iterator[ScoreChange]:
    for elements, before, after in sharing.changes_in(snapshot.connection, restatement) or [((), None, None)]:
        yield ScoreChange(
            *(restatement.at, restatement.cause, restatement.fingerprint, restatement.indicator),
            *(restatement.domain or None, restatement.period, restatement.subject.grouping),
            tuple(element or None for element in elements),
            None if before is False else before,
            None if after is False else after,
            restatement.status_before,
            restatement.status,
        )


def _subject(snapshot: Snapshot, query: Query) -> Subject:
    """The one series of reports that answers the query."""
    d, grouping = snapshot.definitions, tuple(sorted(query.breakdowns))
    summed = [name for name, _ in set(query.elements) if name not in query.by]
    domains = () if covered(d, query.domain) is None else set(query.domain or ("", " "))
    if query.series or query.children or len(summed) > len(set(summed)) or len(domains) > 1:
        raise UsageError("scores as reported cannot be combined: give no series, and one element and domain at most")
    if snapshot.unvaried:
        raise UsageError("scores were reported only by the indicator's own frequency and time zone")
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
    """By start, the status, reason and scores of the closed reports, with the later restatements undone."""
    stored = reports.between(snapshot.connection, subject, *time)
    then = {
        report.period_start: (report.status, report.reason, cells.decode(report.cells))
        for report in sharing.filled(snapshot.connection, stored.values())
        if _was_closed(report, instant)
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


def _was_closed(report: StoredReport, instant: int) -> bool:
    return report.final_at is not None and report.final_at <= instant


def _value_of_empty_cell(snapshot: Snapshot, query: Query) -> float | None:
    indicator = snapshot.definitions.indicators[query.indicator]
    if indicator.value_when_nil is not None:
        return float(indicator.value_when_nil)
    return empty_value(indicator) if indicator.source else None
