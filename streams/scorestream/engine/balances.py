"""Running sums of entries for each cell, as spans of periods. Sorting one integer a row does all the grouping."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.plan import PERIOD
from scorestream.engine.spans import FIRST, STOP

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Wanted:
    """The periods of an answer. `admit` hears how many rows it will have before they are made, and may raise."""

    window: range
    without: Collection[int] = ()
    admit: Callable[[int], None] = lambda rows: None


def balances(entries: pl.DataFrame, by: Sequence[str], window: range) -> pl.DataFrame:
    """The running sums of the measures for each cell, as spans from FIRST to STOP that lie within the window."""
    entries = entries.filter(entries[PERIOD] < window.stop) if window else entries.clear()
    slots = slots_of(entries, by, window)
    order = slots.argsort()
    slots = slots[order]
    last = np.flatnonzero(np.diff(slots, append=-1))  # of the entries that share a cell and a period
    cells, first = np.divmod(slots[last], len(window) + 1)
    stop = np.where(np.diff(cells, append=-1), len(window), np.roll(first, -1))
    # One sum runs through all cells, so each takes away what it had reached before that cell.
    begins = np.maximum.accumulate(np.where(np.diff(cells, prepend=-1), np.append(0, last + 1)[:-1], 0))
    sorting, ends, starts = (pl.Series(rows.astype(np.uint32)) for rows in (order, last, begins))
    sums = []
    for name in entries.columns:
        if name not in (*by, PERIOD):
            measure = entries[name][sorting]
            summed = measure.cum_sum()
            sums.append(summed[ends] - (summed - measure)[starts])
    edges = (pl.Series(name, (edge + window.start).astype(np.int32)) for name, edge in ((FIRST, first), (STOP, stop)))
    return pl.DataFrame([*(entries[name][sorting[ends]] for name in by), *edges, *sums])


def slots_of(cells: pl.DataFrame, by: Sequence[str], window: range) -> Numbers:
    """For rows with a PERIOD up to the window's stop, numbers that sort by cell and then by period.

    A period before the window is taken as its first.
    """
    numbers, size = np.zeros(len(cells), np.int64), 1
    for column in map(cells.get_column, by):
        if size * (len(cells) + 1) * (len(window) + 1) >= 2**63:
            numbers, size = np.unique(numbers, return_inverse=True)[1], len(cells)
        codes = _numbered(column).fill_null(0).to_numpy()
        width = int(codes.max(initial=0)) + 1
        numbers, size = numbers * width + codes, size * width
    return np.asarray(numbers * (len(window) + 1) + np.maximum(cells[PERIOD].to_numpy() - window.start, 0))


def _numbered(values: pl.Series) -> pl.Series:
    """A small number from 1 for each distinct value. Texts are hashed, which is faster than sorting them."""
    if values.dtype == pl.String:
        return values.cast(pl.Categorical(pl.Categories.random())).to_physical() + 1
    return values.rank("dense")


def each_period(spans: pl.DataFrame, wanted: Wanted) -> pl.DataFrame:
    """A row, with PERIOD, for each wanted period of each span."""
    window = wanted.window
    shown = np.ones(len(window), bool)
    shown[[period - window.start for period in wanted.without if period in window]] = False
    before = np.append(0, shown.cumsum())
    first, stop = (before[(spans[edge].to_numpy() - window.start).clip(0, len(window))] for edge in (FIRST, STOP))
    lengths = stop - first
    wanted.admit(int(lengths.sum()))
    rows = pl.Series(np.arange(len(spans), dtype=np.uint32).repeat(lengths))
    places = np.arange(len(rows)) + (stop - lengths.cumsum()).repeat(lengths)
    periods = pl.Series(PERIOD, (np.flatnonzero(shown) + window.start).astype(np.int32)[places])
    return pl.DataFrame([*(column[rows] for column in spans if column.name not in (FIRST, STOP)), periods])


def tallied(spans: pl.DataFrame, by: Sequence[str], measures: list[str], wanted: Wanted) -> pl.DataFrame:
    """Sums the measures of the spans that cover each period. The first measure says whether there are any."""
    held = balances(edges_of(spans, by, measures), by, wanted.window)
    return each_period(held.filter(pl.col(measures[0]) != 0), wanted)


def edges_of(spans: pl.DataFrame, by: Sequence[str], measures: list[str]) -> pl.DataFrame:
    """Entries: those that add each span's measures, and then those that take them away."""
    return pl.concat(
        spans.select(*by, pl.col(edge).alias(PERIOD), pl.col(measures) * sign)
        for edge, sign in ((FIRST, 1), (STOP, -1))
    )
