"""Why a score moved between two periods: the elements that contribute most, and the records that came and went."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from scorestream.engine.plan import dimension
from scorestream.engine.totals import COUNT, VALUE
from scorestream.model.definitions.resolve import breakdowns_of
from scorestream.query.comparing import COMPARISONS, compared_period
from scorestream.query.elements import catalogue
from scorestream.query.parsing import one_period
from scorestream.query.query import Query
from scorestream.query.records.lists import Comparison, Movement, RecordPage, comparisons, in_order, score_of
from scorestream.query.rows import Element, Row, why_withheld
from scorestream.query.scores import periods_of, scores
from scorestream.query.snapshot import Snapshot

_ELEMENT, _EFFECT = "::element", "::effect"
_MOST_TRIED = 10  # elements of each breakdown, where each costs two more scores


_FIRST_TEN = RecordPage(limit=10)


class Contribution(NamedTuple):
    breakdown: str
    element: Element
    before: float | None  # the element's own scores
    after: float | None
    contribution: float  # to the whole change, in the indicator's unit


@dataclass(frozen=True)
class Explanation:
    before: Row
    after: Row
    change: float | None  # None if either period has no value
    contributions: list[Contribution]  # the largest first, whichever their sign
    additive: bool  # all contributions of one breakdown sum to the change, unless a record has several elements
    skipped: dict[str, str]  # the breakdowns that are withheld, with the reason
    records: list[Comparison]  # those that moved in and out


def other_period(snapshot: Snapshot, query: Query, compare: str | None) -> int:
    """For the query's one period. `compare` names a period or is one of COMPARISONS, by default `previous`."""
    if compare and compare not in COMPARISONS:
        return one_period(snapshot, query.indicator, compare, query.series)
    periods = periods_of(snapshot.definitions, query.indicator, query.series)
    return compared_period(periods, query.window.start, compare or "previous") or 0


def why(
    snapshot: Snapshot,
    query: Query,
    other: int,
    *,
    top: int = 10,
    page: RecordPage = _FIRST_TEN,
    movements: Collection[Movement] = ("moved_in", "moved_out"),
) -> Explanation:
    """Between the query's one period and `other`. It looks at each breakdown in `by`, or else at all that are free.

    For a count, a sum or an average, the change is divided among the elements. For anything else, an element's
    contribution is how much smaller the change would be without it.
    """
    d, (earlier, later) = snapshot.definitions, in_order(replace(query, by=()), other)
    moved = comparisons(snapshot, query, other, page, movements)
    before, after = score_of(snapshot, earlier), score_of(snapshot, later)
    indicator = d.indicators[query.indicator]
    additive = indicator.source is not None and indicator.aggregate in ("count", "sum", "average")
    if before.value is None or after.value is None:
        return Explanation(before, after, None, [], additive, {}, moved)

    change, found, skipped = after.value - before.value, [], {}
    for breakdown in query.by or [name for name in breakdowns_of(d, query.indicator) if name not in query.breakdowns]:
        old, new = (scores(snapshot, replace(one, by=(breakdown,))) for one in (earlier, later))
        if reason := why_withheld(old) or why_withheld(new):
            skipped[breakdown] = reason
            continue
        cells = _side_by_side(breakdown, old, new)
        if not additive:
            cells = _left_out(snapshot, earlier, later, breakdown, cells, change)
        elif indicator.aggregate == "average":
            cells = cells.with_columns(_pull("after", before.value) - _pull("before", before.value))
        else:
            cells = cells.with_columns(pl.col("before", "after").fill_null(0))
            cells = cells.with_columns((pl.col("after") - pl.col("before")).alias(_EFFECT))
        label = catalogue(snapshot, breakdown).label
        largest = _largest(cells.filter(pl.col(_EFFECT) != 0), pl.col(_EFFECT), top)
        found += [
            Contribution(breakdown, Element(element, label(element)), *values)
            for element, *values in largest.select(_ELEMENT, "before", "after", _EFFECT).iter_rows()
        ]
    found.sort(key=lambda one: -abs(one.contribution))
    return Explanation(before, after, change, found[:top], additive, skipped, moved)


def _side_by_side(breakdown: str, old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """For each element, its score and its share of the records, before and after."""
    share = (pl.col(COUNT) / pl.col(COUNT).sum()).fill_nan(None)
    old, new = (
        side.select(
            pl.col(dimension(breakdown)).alias(_ELEMENT), pl.col(VALUE).alias(name), share.alias(f"{name} share")
        )
        for side, name in ((old, "before"), (new, "after"))
    )
    return old.join(new, on=_ELEMENT, how="full", coalesce=True, nulls_equal=True)


def _pull(side: str, average: float) -> pl.Expr:
    """How far an element draws the whole away from the earlier average, by its level and by its weight."""
    return ((pl.col(side) - average) * pl.col(f"{side} share")).fill_null(0).alias(_EFFECT)


def _left_out(
    snapshot: Snapshot, earlier: Query, later: Query, breakdown: str, cells: pl.DataFrame, change: float
) -> pl.DataFrame:
    """Tries those elements whose own scores changed most."""

    def effect(element: str | None) -> float | None:
        if not (others := [(breakdown, other) for other in cells[_ELEMENT] if other != element]):
            return change
        rest = (*(pair for pair in later.elements if pair[0] != breakdown), *others)
        old, new = (score_of(snapshot, replace(one, elements=rest)).value for one in (earlier, later))
        return change if old is None or new is None else change - (new - old)

    tried = _largest(cells, pl.col("after").fill_null(0) - pl.col("before").fill_null(0), _MOST_TRIED)
    return tried.with_columns(pl.Series(_EFFECT, list(map(effect, tried[_ELEMENT])), pl.Float64))


def _largest(cells: pl.DataFrame, size: pl.Expr, most: int) -> pl.DataFrame:
    return cells.sort(-size.abs(), _ELEMENT, nulls_last=True).head(most)
