"""Scores of any indicator: the one way in for commands, pages and the publisher."""

from collections.abc import Collection
from datetime import date, datetime
from functools import partial

import polars as pl

from scorestream.analytics.automated import automated_scores
from scorestream.analytics.formulas import formula_scores
from scorestream.analytics.query import Query
from scorestream.analytics.snapshot import Snapshot
from scorestream.definitions.formula import parse_formula
from scorestream.definitions.model import Definitions
from scorestream.definitions.resolve import frequency_of, shifts_of
from scorestream.definitions.series import Series
from scorestream.engine.periods import Periods
from scorestream.errors import UsageError
from scorestream.suggest import did_you_mean

RECENT = 14  # periods, where no range is given


def scores(snapshot: Snapshot, query: Query) -> pl.DataFrame:
    """A frame of `answer_schema`, in no particular order."""
    d = snapshot.definitions
    indicator = d.indicators[known("indicator", query.indicator, d.indicators)]
    for breakdown in query.breakdowns:
        known("breakdown", breakdown, d.breakdowns)
    if indicator.formula is not None:
        return formula_scores(parse_formula(indicator.formula), query, partial(scores, snapshot))
    if indicator.source is None:
        raise UsageError("manual indicators are not supported yet")
    return automated_scores(snapshot, indicator.source, query)


def periods_of(d: Definitions, indicator: str, series: Series | None = None) -> Periods:
    frequency = frequency_of(d, known("indicator", indicator, d.indicators))
    if series:
        frequency = series.frequency_over(frequency)
    return Periods.from_definitions(d, frequency, shifts_of(d, indicator) if frequency == "shift" else None)


def window_of(
    snapshot: Snapshot,
    indicator: str,
    first: date | datetime | None,
    last: date | datetime | None,
    series: Series | None = None,
) -> range:
    """The periods from `first` to `last`, both included."""
    periods = periods_of(snapshot.definitions, indicator, series)
    stop = periods.on(last).stop if last else periods.holding(snapshot.now) + 1
    start = periods.on(first).start if first else max(0, stop - RECENT)
    if start >= stop:
        raise UsageError("the range ends before it starts")
    return range(start, stop)


def known(kind: str, name: str, names: Collection[str]) -> str:
    if name not in names:
        raise UsageError(f"there is no {kind} {name!r}{did_you_mean(name, names)}")
    return name
