"""Entering scores: any for a manual indicator, and for an automated one those from before its records begin."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from scorestream.engine.plan import LARGEST
from scorestream.errors import ScorestreamError, UsageError
from scorestream.query.automated import recorded_periods
from scorestream.query.closed.stored import closings_of
from scorestream.query.estimates import incomplete_before
from scorestream.query.parsing import named_elements
from scorestream.query.period_names import named_periods
from scorestream.query.scores import periods_of
from scorestream.query.selection import covered, has_domains
from scorestream.query.snapshot import Reader, Snapshot
from scorestream.storage import closings, entered
from scorestream.storage.entered import Entered
from scorestream.suggest import did_you_mean, known

MAX_SCORES = 200_000  # at a time, since other writers wait meanwhile
MAX_BYTES = 64 * 2**20

_COLUMNS = ("period", "value", "domain", "count", "status")


@dataclass(frozen=True)
class WrittenScore:
    """A score in a user's words. An empty value takes the score away."""

    period: str
    value: str
    elements: Mapping[str, str] = field(default_factory=dict)
    domain: str = ""
    count: str = ""
    origin: str = ""  # where it was written, for errors


def enter(reader: Reader, indicator: str, written_scores: Iterable[WrittenScore]) -> list[Entered]:
    """Stores all of the scores, or raises `UsageError` for the first that is wrong and stores none."""
    with reader.snapshot() as snapshot:
        d, closed_by = snapshot.definitions, snapshot.closings_revision
        if d.indicators[known("indicator", indicator, d.indicators)].formula is not None:
            raise UsageError(f"{indicator!r} is a formula; enter the scores of its components")
        scores: dict[object, Entered] = {}
        for written in written_scores:
            try:
                score = _parsed(snapshot, indicator, written)
                cell = (score.period, score.domain, *sorted(score.elements.items()))
                if scores.setdefault(cell, score) is not score:
                    raise UsageError("an earlier row is for the same period and elements")
            except UsageError as error:
                raise UsageError(f"{written.origin}{error}") from None
    with reader.store.write() as connection:
        if closings.revision(connection) != closed_by:
            raise ScorestreamError("periods were closed or reopened meanwhile, so nothing was entered; try again")
        entered.save(connection, indicator, periods_of(d, indicator).frequency, list(scores.values()), snapshot.now)
    return list(scores.values())


def csv_scores(data: bytes, name: str) -> Iterator[WrittenScore]:
    """From the columns `period` and `value`, perhaps `domain` and `count`, and breakdowns. `status` is passed over."""
    if len(data) > MAX_BYTES:
        raise UsageError(f"{name} is larger than {MAX_BYTES >> 20} MB; enter it in parts")
    try:
        frame = pl.read_csv(data, infer_schema=False, n_rows=MAX_SCORES + 1).fill_null("")
    except pl.exceptions.PolarsError as error:
        raise ScorestreamError(f"{name} is not CSV in UTF-8: {str(error).splitlines()[0]}") from None
    if len(frame) > MAX_SCORES:
        raise UsageError(f"{name} has more than {MAX_SCORES:,} scores; enter it in parts")
    if not {"period", "value"} <= {*frame.columns}:
        raise UsageError(f"{name} needs the columns 'period' and 'value', with commas between them")
    breakdowns = [column for column in frame.columns if column not in _COLUMNS]
    for number, row in enumerate(frame.iter_rows(named=True), 2):
        if any(row.values()):
            elements, more = {b: row[b] for b in breakdowns}, (row.get("domain", ""), row.get("count", ""))
            yield WrittenScore(row["period"], row["value"], elements, *more, origin=f"{name}, row {number}: ")


def _parsed(snapshot: Snapshot, indicator: str, written: WrittenScore) -> Entered:
    d, value = snapshot.definitions, _number(written.value)
    elements, listed = {}, d.indicators[indicator].breakdowns
    for breakdown, word in written.elements.items():
        if breakdown not in listed:
            raise UsageError(f"{indicator!r} has no breakdown {breakdown!r}{did_you_mean(breakdown, listed)}")
        elements[breakdown], *others = named_elements(snapshot, breakdown, word)
        if others:
            raise UsageError(f"several elements of {breakdown!r} are called {word!r}; give its value instead")
    domain = written.domain if covered(d, [written.domain]) else ""
    if domain and not has_domains(d, indicator):
        raise UsageError(f"{indicator!r} has no domains: its table names no 'domain' field")
    if not re.fullmatch(r"|[1-9][0-9]{0,11}", written.count):
        raise UsageError(f"a count is a whole number above 0, not {written.count!r}")
    words = (indicator, written.period, value is None)
    period = snapshot.once(("entered period", *words), lambda: _period(snapshot, *words))
    return Entered(period, domain, elements, value, int(written.count or 1))


def _period(snapshot: Snapshot, indicator: str, words: str, removing: bool) -> str:
    periods, source = periods_of(snapshot.definitions, indicator), snapshot.definitions.indicators[indicator].source
    period, *others = named_periods(periods, words, snapshot.now)
    if others:
        raise UsageError(f"{words!r} is more than one period: {indicator!r} is {periods.frequency}")
    if any(periods.start(period) < closed.until for closed in closings_of(snapshot, indicator)):
        raise UsageError(f"{periods.name(period)} of {indicator!r} is closed; 'scorestream reopen' reopens it")
    if not removing and periods.start(period) < (snapshot.cutoff(indicator) or 0):
        raise UsageError(f"the table cleaner has removed {periods.name(period)} of {indicator!r}, so it takes no score")
    if (
        source
        and not removing
        and period >= (begins := snapshot.once(("begins", source), lambda: _begins(snapshot, source)))
    ):
        raise UsageError(
            f"{indicator!r} is scored from its records from {periods.name(begins)} on, and takes only earlier scores; "
            "if its first records are incomplete, set its table's 'complete_from'"
        )
    return periods.name(period)


def _begins(snapshot: Snapshot, source: str) -> int:
    plan, recorded = snapshot.generation.plan(source), recorded_periods(snapshot, source)
    current = plan.periods.holding(snapshot.now)
    whole = (first for first, _ in incomplete_before(snapshot, plan))
    return min(current, max(recorded.start if recorded else current, 0, *whole))


def _number(text: str) -> float | None:
    if not text.strip():
        return None
    with suppress(ValueError):
        if abs(float(text)) < LARGEST:
            return float(text)
    raise UsageError(f"a score is a number such as 1234.5, below {LARGEST:.0e}, not {text[:60]!r}")
