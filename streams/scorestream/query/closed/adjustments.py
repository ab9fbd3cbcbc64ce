"""Adjustments: the closed scores that would be different if their periods were open."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from scorestream.query.automated import nil_value, recorded_periods
from scorestream.query.closed.past import present_of
from scorestream.query.closed.stored import closings_of
from scorestream.query.query import Query
from scorestream.query.rows import Element, Row, rows
from scorestream.query.scores import periods_of, sources_of
from scorestream.query.snapshot import Snapshot
from scorestream.query.variants import with_variant


class Adjustment(NamedTuple):
    indicator: str
    period: str
    elements: tuple[Element, ...]  # one for each of the query's `by`
    closed: float | None
    current: float | None
    difference: float | None  # None unless both have a value
    closed_status: str
    current_status: str


def closed_window(snapshot: Snapshot, query: Query) -> range:
    """The closed periods among the query's."""
    if not (closed := closings_of(snapshot, query.indicator)):
        return range(0)
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    return range(query.window.start, min(query.window.stop, periods.holding(closed[-1].until)))


def adjustments(snapshot: Snapshot, query: Query, *, from_first: bool = False) -> list[Adjustment]:
    """For the closed periods in the query's window, or `from_first` in all up to its end that have had a record.

    A period whose current scores the cleaner has removed has none.
    """
    snapshot = with_variant(snapshot.unvaried or snapshot, snapshot.variant._replace(current=False))
    if from_first:
        periods = periods_of(snapshot.definitions, query.indicator, query.series)
        query = replace(
            query, window=range(periods.holding(_first_instant(snapshot, query.indicator)), query.window.stop)
        )
    if not (query := replace(query, window=closed_window(snapshot, query))).window:
        return []
    current = with_variant(snapshot.unvaried or snapshot, snapshot.variant._replace(current=True))
    nothing = nil_value(snapshot.definitions.indicators[query.indicator])
    # A period's own row gives its status, also where a side has no cell.
    totals = [{row.period: row for row in rows(side, replace(query, by=()))} for side in (snapshot, current)]
    cells = [{(row.period, row.elements): row for row in rows(side, query)} for side in (snapshot, current)]
    withheld = [{row.period: row for row in side.values() if row.is_withheld} for side in cells]

    def sides(period: int, elements: tuple[Element, ...]) -> Iterator[Row]:
        for total, held, refused in zip(totals, cells, withheld, strict=True):
            yield refused.get(period) or held.get((period, elements)) or total[period]._replace(value=nothing)

    found = []
    for period, elements in sorted(cells[0] | cells[1], key=lambda cell: cell[0]):
        if all(period in side for side in totals):
            then, now = sides(period, elements)
            if (then.value, then.status) != (now.value, now.status):
                values = (then.value, now.value, _difference(then.value, now.value))
                found.append(Adjustment(query.indicator, then.name, elements, *values, then.status, now.status))
    return found


def table_of(
    by: tuple[str, ...], found: list[Adjustment], labelled: bool = False
) -> tuple[list[str], list[tuple[object, ...]]]:
    """With `labelled`, elements are given as people read them, Unmatched included."""
    own = Adjustment._fields
    return [*own[:2], *(f"by_{name}" if name in own else name for name in by), *own[3:]], [
        (*one[:2], *(element.label if labelled else element.cell for element in one.elements), *one[3:])
        for one in found
    ]


def _first_instant(snapshot: Snapshot, indicator: str) -> int:
    present = present_of(snapshot)
    d, periods = present.definitions, periods_of(present.definitions, indicator)
    closed = closings_of(snapshot, indicator)
    starts = [periods.start(block.window.start) for one in closed for block in one.blocks if block.reported]
    for source in sources_of(d, indicator):
        if recorded := recorded_periods(present, source):
            starts.append(present.generation.plan(source).periods.start(recorded.start))
    return min(starts, default=snapshot.now)


def _difference(then: float | None, now: float | None) -> float | None:
    """By their decimal digits, so that 0.3 less 0.1 is 0.2."""
    return None if then is None or now is None else float(Decimal(repr(now)) - Decimal(repr(then)))
