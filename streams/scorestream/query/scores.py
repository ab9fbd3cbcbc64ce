"""Computes the scores of any indicator. Commands, pages and the materializer all read scores through here."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime
from functools import partial, reduce

import polars as pl

from scorestream.engine.periods import Periods
from scorestream.engine.totals import COUNT, VALUE
from scorestream.engine.versions import SEPARATOR
from scorestream.errors import UsageError
from scorestream.model.definitions.indicator import Indicator
from scorestream.model.definitions.model import Definitions, memoized
from scorestream.model.definitions.resolve import components_of
from scorestream.model.expressions.formula import Component, parse_formula
from scorestream.model.expressions.series import Series
from scorestream.query.automated import automated_frame, recorded_periods
from scorestream.query.closed.past import PastSnapshot, ReportedSnapshot
from scorestream.query.closed.recomputed import with_doubts, withheld_unless_readable
from scorestream.query.closed.stored import by_closing, stored_frames
from scorestream.query.elements import catalogue
from scorestream.query.entered import entered_frame, entered_scores
from scorestream.query.formulas import formula_frame, is_ratio
from scorestream.query.query import Query, check_size
from scorestream.query.score_frames import ScoreFrame, absent, joined, withheld
from scorestream.query.selection import chosen, covered, has_domains
from scorestream.query.series import periods_after, series_frame
from scorestream.query.snapshot import Snapshot
from scorestream.suggest import known

RECENT = 14  # periods, where no range is given

_Steps = tuple[Series | int, ...]  # applied in order to an indicator's scores; a number looks that far back
_NO_ELEMENT = SEPARATOR  # no record has it


def scores(snapshot: Snapshot, query: Query) -> pl.DataFrame:
    """A frame of `answer_schema`, in no particular order. Raises `UsageError`."""
    answer = score_frame(snapshot, query).answer(query.by)
    check_size(query.window, len(answer))
    return answer


def score_frame(snapshot: Snapshot, query: Query) -> ScoreFrame:
    """The same scores, for those who go on working in columns."""
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    if not query.window:
        _check_choices(snapshot.definitions, query)
        return absent(query.window)
    check_size(query.window)
    if isinstance(snapshot, ReportedSnapshot) and not query.series:
        return snapshot.shown(query)
    # A series over closed periods keeps the formula and the settings that it had at the closing.
    return joined([_shown(*part) for part in by_closing(snapshot, query, periods)])


def plain_frame(snapshot: Snapshot, query: Query) -> ScoreFrame:
    """The scores as formulas and series take them: without the query's series, and without `value_when_nil`."""
    return _frame(snapshot, replace(query, series=None), ())


@memoized
def periods_of(d: Definitions, indicator: str, series: Series | None = None) -> Periods:
    known("indicator", indicator, d.indicators)
    own = Periods.of_indicator(d, indicator)
    return periods_after(series, own) if series else own


@memoized
def rests_on(d: Definitions, indicator: str) -> frozenset[str]:
    """The automated and manual indicators that it is made of, or itself if it is one."""
    parts = components_of(d, indicator)
    return frozenset().union(*(rests_on(d, part.indicator) for part in parts)) if parts else frozenset([indicator])


def sources_of(d: Definitions, indicator: str) -> set[str]:
    return {source for name in rests_on(d, indicator) if (source := d.indicators[name].source)}


def component_query(snapshot: Snapshot, query: Query, part: Component) -> Query:
    """What a formula's query, without a series of its own, asks of one of its components."""
    window = range(query.window.start - part.periods_back, query.window.stop - part.periods_back)
    return replace(_asked_of(snapshot, part, query), window=window, series=part.series)


def window_of(
    snapshot: Snapshot,
    indicator: str,
    first: date | datetime | None,
    last: date | datetime | None,
    series: Series | None = None,
    domain: Collection[str] | None = None,
) -> range:
    """The periods from `first` to `last`, both included. By default they end now, or with the data if that is old."""
    periods = periods_of(snapshot.definitions, indicator, series)
    start = periods.on(first).start if first else None
    stop = periods.on(last).stop if last else periods.holding(snapshot.now) + 1
    if not last and (instants := list(_last_changes(snapshot.unvaried or snapshot, indicator, domain))):
        newest = periods.holding(max(instants))
        if (start or 0) <= newest < stop - RECENT:
            stop = newest + 1
    if start is not None and start >= stop:
        raise UsageError("the range ends before it starts" if last else "the range starts in the future; give its end")
    return range(max(0, stop - RECENT) if start is None else start, stop)


def _last_changes(snapshot: Snapshot, indicator: str, domain: Collection[str] | None) -> Iterator[int]:
    d = snapshot.definitions
    for name in rests_on(d, indicator):
        periods, source = periods_of(d, name), d.indicators[name].source
        recorded = recorded_periods(snapshot, source, covered(d, domain)) if source else None
        if span := recorded or entered_scores(snapshot, name, periods).span:
            yield periods.start(span[-1])


def _check_choices(d: Definitions, query: Query) -> None:
    for breakdown in query.breakdowns:
        known("breakdown", breakdown, d.breakdowns)
    if covered(d, query.domain) is not None and not has_domains(d, query.indicator):
        raise UsageError(f"{query.indicator!r} cannot be read by domain: its table names no 'domain' field")


def _shown(snapshot: Snapshot, query: Query) -> ScoreFrame:
    def read(query: Query) -> ScoreFrame:
        return _frame(snapshot, replace(query, series=None), (query.series,) if query.series else ())

    if not isinstance(snapshot, PastSnapshot):
        _check_choices(snapshot.definitions, query)
        frame = read(query)
    else:  # the definitions of that time may not allow a variant
        frame = withheld_unless_readable(snapshot, query, read) if snapshot.unvaried else read(query)
    return with_nil(frame, snapshot.definitions.indicators[query.indicator])


def _frame(snapshot: Snapshot, query: Query, steps: _Steps) -> ScoreFrame:
    """The query's window is in the periods that the steps lead to."""
    check_size(query.window)
    return snapshot.cache.recall((query, steps), None, partial(_worked_out, snapshot, query, steps))


def _worked_out(snapshot: Snapshot, query: Query, steps: _Steps) -> ScoreFrame:
    """From what was stored for closed or reported periods, and otherwise computed."""
    window = query.window
    if window.start < 0:  # it looks back past the first period there is
        early, rest = range(window.start, min(0, window.stop)), range(window.stop)
        return joined([absent(early), *([_frame(snapshot, replace(query, window=rest), steps)] if rest else [])])
    if steps:
        return _attempted(snapshot, query, steps)
    if isinstance(snapshot, ReportedSnapshot):
        return snapshot.plain(query)
    frames = []
    for then, part in by_closing(snapshot, query, periods_of(snapshot.definitions, query.indicator)):
        for found in stored_frames(then, part) if isinstance(then, PastSnapshot) else [part.window]:
            frames.append(_attempted(then, replace(part, window=found), ()) if isinstance(found, range) else found)
    return joined(frames)


def _attempted(snapshot: Snapshot, query: Query, steps: _Steps) -> ScoreFrame:
    read = partial(_computed, snapshot, steps)
    if not isinstance(snapshot, PastSnapshot):
        return read(query)
    is_own = not steps and snapshot.definitions.indicators[query.indicator].formula is None
    return withheld_unless_readable(snapshot, query, partial(with_doubts, snapshot, read) if is_own else read)


def _computed(snapshot: Snapshot, steps: _Steps, query: Query) -> ScoreFrame:
    d = snapshot.definitions
    indicator, periods = d.indicators[query.indicator], periods_of(d, query.indicator)
    formula, cutoff = indicator.formula, snapshot.cutoff(query.indicator)
    if not steps:
        frame = _formula(snapshot, formula, query, ()) if formula else _own_frame(snapshot, query, indicator, periods)
        return frame if cutoff is None else frame.absent_before(periods.starts.search_sorted(cutoff))
    if not formula or not is_ratio(d, query.indicator):
        return _stepped(snapshot, query, steps)
    frame = _formula(snapshot, formula, query, steps)
    # The components know nothing of the formula's own cutoff.
    return frame if cutoff is None else frame.with_statuses_of(_stepped(snapshot, query, steps))


def _formula(snapshot: Snapshot, formula: str, query: Query, steps: _Steps) -> ScoreFrame:
    """With the steps applied to each component."""
    parts = {
        part: _frame(snapshot, _asked_of(snapshot, part, query), (*_steps_of(part), *steps))
        for part in components_of(snapshot.definitions, query.indicator)
    }
    return formula_frame(parse_formula(formula), parts)


def _stepped(snapshot: Snapshot, query: Query, steps: _Steps) -> ScoreFrame:
    """With the last step applied to the indicator's scores."""
    d, window, step = snapshot.definitions, query.window, steps[-1]

    def read(window: range) -> ScoreFrame:
        return _frame(snapshot, replace(query, window=window), steps[:-1])

    if isinstance(step, int):
        return read(range(window.start - step, window.stop - step)).later(step)
    earlier = (series for series in steps[:-1] if isinstance(series, Series))
    periods = reduce(lambda periods, series: periods_after(series, periods), earlier, periods_of(d, query.indicator))
    return series_frame(step, periods, window, read, snapshot.now, d.indicators[query.indicator].aggregate == "average")


def _own_frame(snapshot: Snapshot, query: Query, indicator: Indicator, periods: Periods) -> ScoreFrame:
    if indicator.source is None:
        if others := [name for name in query.breakdowns if name not in indicator.breakdowns]:
            raise UsageError(f"the manual indicator {query.indicator!r} has no breakdown {others[0]!r}")
        return entered_frame(snapshot, query, periods)
    unvaried, window = snapshot.unvaried or snapshot, query.window
    own = periods_of(unvaried.definitions, query.indicator)
    imported = entered_scores(unvaried, query.indicator, own).span
    if imported and own != periods:
        imported = range(periods.holding(own.start(imported.start)), periods.holding(own.start(imported.stop) - 1) + 1)
    start, stop = (min(max(edge, window.start), window.stop) for edge in (imported.start, imported.stop))

    def scored(part: Query) -> ScoreFrame:
        return automated_frame(snapshot, indicator.source or "", part)

    def old(part: Query) -> ScoreFrame:
        if own == periods:
            return entered_frame(snapshot, part, periods)
        return withheld(part.window, f"the scores of that time were imported, as {own.frequency} ones in {own.zone}")

    parts = ((scored, range(window.start, start)), (old, range(start, stop)), (scored, range(stop, window.stop)))
    return joined([read(replace(query, window=part)) for read, part in parts if part])


def _steps_of(part: Component) -> _Steps:
    return tuple(step for step in (part.series, part.periods_back) if step)


def _asked_of(snapshot: Snapshot, part: Component, query: Query) -> Query:
    """A pinned element narrows the reader's choice. `{{ }}` sets that choice aside, but never the domain."""
    query = replace(query, indicator=part.indicator)
    if not part.follows_breakdown:
        query = replace(query, by=(), elements=())
    for breakdown, word in part.pinned:
        elements = catalogue(snapshot, breakdown)
        pinned = elements.named(word)
        if theirs := chosen(query, breakdown, elements):
            pinned = list(theirs.intersection(elements.with_children(pinned) if query.children else pinned))
        others = (pair for pair in query.elements if pair[0] != breakdown)
        query = replace(query, elements=(*others, *((breakdown, element) for element in pinned or [_NO_ELEMENT])))
    return query


def with_nil(frame: ScoreFrame, indicator: Indicator) -> ScoreFrame:
    """`value_when_nil` is for show: formulas and series have worked without it."""
    if indicator.value_when_nil is None:
        return frame
    nothing = pl.col(VALUE).is_null() if indicator.formula is not None else pl.col(COUNT) == 0
    nil = pl.when(nothing).then(float(indicator.value_when_nil)).otherwise(VALUE).alias(VALUE)
    return ScoreFrame(frame.periods.with_columns(nil), None if frame.cells is None else frame.cells.with_columns(nil))
