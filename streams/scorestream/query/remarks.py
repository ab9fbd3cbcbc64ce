"""Says what a reader may mistake an answer for. Unlike a note, a remark belongs to the question, not to the data."""

from collections.abc import Iterator
from dataclasses import replace

from scorestream.model.definitions.model import Definitions
from scorestream.model.definitions.resolve import components_of, frequency_of
from scorestream.model.expressions.series import Series
from scorestream.query.closed.adjustments import closed_window
from scorestream.query.closed.past import ReportedSnapshot, present_of
from scorestream.query.closed.stored import closings_of
from scorestream.query.query import Query
from scorestream.query.scores import periods_of, rests_on
from scorestream.query.snapshot import Snapshot


def series_remarks(d: Definitions, query: Query, parameter: str = "--frequency {}") -> list[str]:
    """For each `By` series over distinct counts or percentiles. `parameter` spells a frequency for the reader."""
    found = list(_combined(d, query.indicator, query.series)) if query.series else []
    asked = [f"{said}; {parameter.format(series.span)} gives that" for series, said in found]
    return list(dict.fromkeys([*asked, *_in_formula(d, query.indicator)]))


def future_remarks(snapshot: Snapshot, query: Query) -> list[str]:
    """A period that has not begun is `live` too, and its score is only what the records so far imply."""
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    present = periods.holding(snapshot.now)
    return [f"the periods after {periods.name(present)} have not begun"] * (query.window.stop > present + 1)


def closed_through(snapshot: Snapshot, query: Query) -> str | None:
    """The indicator's last closed day, if any of the query's periods is closed."""
    if not closed_window(snapshot, query):
        return None
    days = replace(periods_of(present_of(snapshot).definitions, query.indicator), frequency="daily", shifts=())
    return days.name(days.holding(closings_of(snapshot, query.indicator)[-1].until) - 1)


def closing_remarks(snapshot: Snapshot, query: Query) -> list[str]:
    """For commands."""
    if isinstance(snapshot, ReportedSnapshot) or not (last := closed_through(snapshot, query)):
        return []
    if snapshot.variant.current:
        return [f"Periods through {last} are closed, but are shown here with all later changes."]
    return [f"Periods through {last} are closed; --current shows them with later changes."]


def _in_formula(d: Definitions, indicator: str) -> Iterator[str]:
    for part in components_of(d, indicator):
        for series, said in _combined(d, part.indicator, part.series) if part.series else ():
            yield f"in the formula of {indicator!r}, {said}; a source with 'frequency: {series.span}' gives that"
        yield from _in_formula(d, part.indicator)


def _combined(d: Definitions, indicator: str, series: Series) -> Iterator[tuple[Series, str]]:
    for name in sorted(rests_on(d, indicator)) if series.kind == "by" else ():
        one = d.indicators[name]
        if one.source and (one.aggregate == "count_distinct" or one.quantile is not None):
            what = "distinct count" if one.quantile is None else one.aggregate
            span = series.span_word
            scores = f"the {frequency_of(d, name)} scores of {name!r}"
            yield series, f"'{series}' is the {series.aggregate} of {scores}, not the {span}'s {what}"
