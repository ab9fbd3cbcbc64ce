"""Running sums of deltas for each cell, as spans of periods. Sorting one integer a row does all the grouping."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from scorestream.engine.numbering import Numbers, begins, codes_of, rows_at, sorting
from scorestream.engine.plan import PERIOD
from scorestream.engine.spans import FIRST, STOP


@dataclass(frozen=True)
class AnswerPeriods:
    """The periods of an answer. `admit` hears how many rows it will have before they are made, and may raise."""

    window: range
    without: Collection[int] = ()
    admit: Callable[[int], None] = lambda rows: None


class RunningSums:
    """The running sums of deltas for each cell. The measures share one sort, and each is summed when it is needed."""

    def __init__(self, deltas: pl.DataFrame, by: Sequence[str], window: range) -> None:
        self._deltas, self._sums = deltas, dict[str, pl.Series]()
        order, slots = sorting(slots_of(deltas, by, window))
        last = np.flatnonzero(np.roll(begins(slots), -1))  # of the deltas that share a cell and a period
        slots = slots[last]
        cells = slots // (len(window) + 1)
        first, opens = (slots - cells * (len(window) + 1)).astype(np.int32), begins(cells)
        stop = np.roll(np.where(opens, len(window), first), -1)
        # One sum runs through all cells, so each takes away what it had reached before that cell.
        starts = np.maximum.accumulate(np.append(0, last + 1)[:-1] * opens)
        shown = first < len(window)
        self._order, self._ends, self._starts = map(rows_at, (order, last[shown], starts[shown]))
        edges = (pl.Series(name, edge[shown] + window.start) for name, edge in ((FIRST, first), (STOP, stop)))
        named = self._order[self._ends]
        self._spans = [*(deltas[name][named] for name in by), *edges]

    def spans(self, measures: Iterable[str]) -> pl.DataFrame:
        """The cells and their sums, as spans from FIRST to STOP that lie within the window."""
        return pl.DataFrame([*self._spans, *map(self._summed, measures)])

    def held(self, measures: Sequence[str]) -> pl.DataFrame:
        """The spans in which the first of the measures is not zero."""
        kept = self._summed(measures[0]) != 0
        return pl.DataFrame([column.filter(kept) for column in self.spans(dict.fromkeys(measures))])

    def estimated_size(self) -> float:
        return 2 * self._deltas.estimated_size()

    def _summed(self, name: str) -> pl.Series:
        if name not in self._sums:
            measure = self._deltas[name][self._order]
            summed = measure.cum_sum()
            self._sums[name] = summed[self._ends] - (summed - measure)[self._starts]
        return self._sums[name]


def slots_of(cells: pl.DataFrame, by: Sequence[str], window: range) -> Numbers:
    """For rows with a PERIOD, numbers that sort by cell and then by period.

    A period before the window is taken as its first, and one after it as its stop.
    """
    numbers, size = np.zeros(len(cells), np.int64), 1
    for codes in (codes_of(cells[name]) for name in by):
        width = int(codes.max(initial=0)) + 1
        if size * width * (len(window) + 1) >= 2**63:
            numbers, size = np.unique(numbers, return_inverse=True)[1], len(cells)
        numbers *= width
        numbers += codes
        size *= width
    numbers *= len(window) + 1
    numbers += (cells[PERIOD].to_numpy() - window.start).clip(0, len(window))
    return numbers


def each_period(spans: pl.DataFrame, wanted: AnswerPeriods) -> pl.DataFrame:
    """A row, with PERIOD, for each wanted period of each span."""
    window = wanted.window
    shown = np.ones(len(window), bool)
    shown[[period - window.start for period in wanted.without if period in window]] = False
    before = np.append(0, shown.cumsum())
    first, stop = (before[(spans[edge].to_numpy() - window.start).clip(0, len(window))] for edge in (FIRST, STOP))
    lengths = stop - first
    wanted.admit(int(lengths.sum()))
    rows = pl.Series(np.arange(len(spans), dtype=np.uint32).repeat(lengths))
    indexes = np.arange(len(rows)) + (stop - lengths.cumsum()).repeat(lengths)
    periods = pl.Series(PERIOD, (np.flatnonzero(shown) + window.start).astype(np.int32)[indexes])
    return pl.DataFrame([*(column[rows] for column in spans if column.name not in (FIRST, STOP)), periods])


def tallied(spans: pl.DataFrame, by: Sequence[str], measures: list[str], wanted: AnswerPeriods) -> pl.DataFrame:
    """Sums the measures of the spans that cover each period. The first measure says whether there are any."""
    return each_period(RunningSums(_edges_of(spans, by, measures), by, wanted.window).held(measures), wanted)


def _edges_of(spans: pl.DataFrame, by: Sequence[str], measures: list[str]) -> pl.DataFrame:
    """Deltas: those that add each span's measures, and then those that take them away."""
    return pl.concat(
        spans.select(*by, pl.col(edge).alias(PERIOD), pl.col(measures) * sign)
        for edge, sign in ((FIRST, 1), (STOP, -1))
    )
