"""Judging the rules on the scores of final periods, and storing what fires."""

import logging
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from scorestream.clock import SECOND
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import VALUE
from scorestream.errors import ScorestreamError
from scorestream.features.alerts import tables
from scorestream.features.alerts.rules import Chart, Hit, threshold_hits
from scorestream.features.alerts.tables import StoredAlert, Way
from scorestream.features.alerts.wording import ESTIMATE, finding
from scorestream.features.targets.subjects import query_of
from scorestream.model.definitions.alerts import Signal
from scorestream.pipeline.materialize.due import final_until
from scorestream.pipeline.materialize.scope import first_period, without_gaps
from scorestream.query.estimates import ONLY_UNKNOWN_VALUES
from scorestream.query.query import MAX_PERIODS, REASON, STATUS
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import generations, reports
from scorestream.storage.database import StoreAway

log = logging.getLogger(__name__)

STILL = 10 * SECOND  # for which ended periods must not change before an alert rests on them
LONGEST_WAIT = 600 * SECOND  # for that

# One bad cell must not silence an alert. Other estimates are of time that the data does not cover.
_JUDGED = (pl.col(STATUS) == "final") | ((pl.col(STATUS) == "estimated") & ONLY_UNKNOWN_VALUES)


class Candidate(NamedTuple):
    alert: StoredAlert
    since: int | None  # the instant from which an earlier alert of its kind stands for it


@dataclass(frozen=True)
class Evaluation:
    candidates: list[Candidate]  # that have not fired yet
    until: int  # the instant before which the rule has then been judged
    history: int  # a hash of all the scores behind it


class _Wait(NamedTuple):
    began: int
    history: int
    still_since: int


class Judge:
    """Any number may run at once: the store decides whether an alert is new.

    When old changes are sent to a running worker, periods that are final already fill up bit by bit. So with `debounce`
    an alert is held back while the scores of ended periods keep changing.
    """

    def __init__(self, reader: Reader, ways: tuple[Way, ...] = tables.WAYS) -> None:
        self._reader, self._ways = reader, ways
        self._judged: dict[str, Hashable] = {}  # by rule, how far its indicator was materialized at the time
        self._waits: dict[str, _Wait] = {}
        self._generation: int | None = None
        self.problems: dict[str, str] = {}  # by rule, why it cannot be judged

    def step(self, *, debounce: bool = True) -> list[StoredAlert]:
        """Those that fired just now."""
        with self._reader.snapshot() as snapshot:
            rules, generation = snapshot.definitions.alerts.rules, snapshot.generation.id
            if not rules and generation == self._generation:
                return []
            judged_until, progress = tables.judged_until(snapshot.connection), reports.progress(snapshot.connection)
            results, judged = {}, {}
            for name, rule in rules.items():
                reported = progress.get(rule.indicator)
                if debounce and self._judged.get(name) == (generation, reported):
                    continue
                result = self._try(snapshot, name, judged_until.get(name), reported.first if reported else None)
                if result and result.candidates and debounce and self._must_wait(name, result, snapshot.now):
                    self._judged.pop(name, None)
                    continue
                self._waits.pop(name, None)
                judged[name] = (generation, reported)
                if result and (result.candidates or result.until != judged_until.get(name)):
                    results[name] = result
        dropped = judged_until.keys() - rules.keys()
        fired = self._record(generation, results, dropped) if results or dropped else []
        self._judged, self._generation = self._judged | judged, generation
        return fired

    def _try(self, snapshot: Snapshot, name: str, until: int | None, reported_from: int | None) -> Evaluation | None:
        try:
            result = judge(snapshot, name, until, reported_from)
        except StoreAway:
            raise
        except ScorestreamError as error:
            if self.problems.get(name) != str(error):
                log.warning("The alert rule '%s' cannot be judged: %s", name, error)
            self.problems[name] = str(error)
            return None
        self.problems.pop(name, None)
        return result

    def _must_wait(self, name: str, result: Evaluation, now: int) -> bool:
        wait = self._waits.setdefault(name, _Wait(now, result.history, now))
        if wait.history != result.history:
            wait = self._waits[name] = _Wait(wait.began, result.history, now)
        return now < min(wait.still_since + STILL, wait.began + LONGEST_WAIT)

    def _record(self, generation: int, results: dict[str, Evaluation], dropped: set[str]) -> list[StoredAlert]:
        fired = []
        with self._reader.store.write() as connection:
            if generations.served(connection).id != generation:
                return []
            tables.forget_rules(connection, dropped)
            for name, result in results.items():
                tables.set_judged_until(connection, name, result.until)
                for alert, since in result.candidates:
                    if not tables.has_fired(connection, alert, since):
                        ways = [way for way in self._ways if way == "topic" or alert.channel]
                        fired.append(tables.add(connection, alert, ways))
        for alert in fired:
            log.info("Alert '%s': %s", alert.rule, alert.text)
        return fired


def judge(snapshot: Snapshot, name: str, until: int | None, reported_from: int | None) -> Evaluation:
    """Of the last `look_back` ended periods, and of all that have ended since the rule was last judged."""
    d = snapshot.definitions
    rule = d.alerts.rules[name]
    periods = periods_of(d, rule.indicator, rule.over_time)
    recent = max(0, periods.holding(snapshot.now) - d.alerts.look_back)
    due = recent if until is None else min(recent, periods.holding(until))
    stop = periods.holding(final_until(snapshot, rule.indicator))

    # Before its first record an indicator's scores are zero, which is neither low nor a baseline. Nor is a long gap.
    own = periods_of(d, rule.indicator)
    whole = range(first_period(snapshot, rule.indicator, reported_from), own.holding(snapshot.now) + 1)
    begins = own.start(without_gaps(snapshot, rule.indicator, whole)[-1].start)
    first = max(periods.holding(begins), stop - MAX_PERIODS // 2)
    if isinstance(rule, Signal) and rule.start:
        first = max(first, periods.on(rule.start).start)
    answer = scores(snapshot, query_of(snapshot, rule, range(first, stop))).drop_nulls(VALUE).sort(PERIOD)
    # An imported score is an estimate, but a record must beat it too.
    answer = answer.filter(_JUDGED if isinstance(rule, Signal) else pl.col(STATUS).is_in(["final", "estimated"]))
    columns = answer.select(PERIOD, VALUE, REASON, _JUDGED)
    numbers, values, reasons, judged = (column.to_list() for column in columns)
    positions = [position for position, period in enumerate(numbers) if period >= due and judged[position]]

    hits = Chart(rule, values).hits if isinstance(rule, Signal) else partial(threshold_hits, rule, values)
    candidates = [
        Candidate(
            _alert(snapshot, name, hit, numbers[hit.position], values[hit.position], reasons[hit.position]),
            None if hit.since is None else periods.start(numbers[hit.since]),
        )
        for position in positions
        for hit in hits(position)
    ]
    new = [candidate for candidate in candidates if not tables.has_fired(snapshot.connection, *candidate)]
    return Evaluation(new, max(until or 0, periods.start(max(due, stop))), hash((*numbers, *values)))


def _alert(snapshot: Snapshot, name: str, hit: Hit, period: int, value: float, reason: str | None) -> StoredAlert:
    d = snapshot.definitions
    rule = d.alerts.rules[name]
    indicator, periods = d.indicators[rule.indicator], periods_of(d, rule.indicator, rule.over_time)
    score, phrase = finding(indicator, hit.kind, value, hit.limit)
    note = f" {ESTIMATE}{reason}." if reason else ""
    return StoredAlert(
        id=0,
        at=snapshot.now,
        rule=name,
        kind=hit.kind,
        indicator=rule.indicator,
        elements=rule.elements,
        series=str(rule.over_time) if rule.series else None,
        domain=rule.domain,
        period=periods.name(period),
        start=periods.start(period),
        value=value,
        limit=hit.limit,
        title=rule.title or name,
        text=f"{rule.caption} was {score} for {periods.name(period)}, {phrase}.{note}",
        channel=rule.channel or d.alerts.channel,
    )
