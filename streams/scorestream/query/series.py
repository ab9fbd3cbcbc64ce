"""Computes series, in which each score is the sum or average of a run of an indicator's own scores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.periods import Periods
from scorestream.engine.plan import PERIOD
from scorestream.engine.totals import COUNT, VALUE
from scorestream.model.expressions.kernels import finite
from scorestream.model.expressions.series import Series
from scorestream.query.query import REASON, STATUS, check_size, every_period
from scorestream.query.score_frames import ScoreFrame, Status, absent, period_rows

_Numbers = NDArray[np.int64]
_COLUMN = "::column"


def periods_after(series: Series, periods: Periods) -> Periods:
    """Those of the series, over scores that have `periods`."""
    frequency = series.frequency_over(periods.frequency)
    return periods if frequency == periods.frequency else _spans(series, periods)


def covered_periods(series: Series, periods: Periods, window: range) -> list[range]:
    """For each period of the series in the window, those of `periods` that it is made of."""
    return list(map(range, *_runs(series, periods, window)))


def series_frame(
    series: Series, periods: Periods, window: range, read: Callable[[range], ScoreFrame], now: int, weighted: bool
) -> ScoreFrame:
    """`read` gives the scores that it is made of, which have `periods`. `weighted` ones are averages themselves."""
    first, stop = _runs(series, periods, window)
    unended = np.zeros(len(window), bool)
    if series.kind == "by":
        current = periods.holding(now)
        unended, stop = stop > current, np.minimum(stop, current + 1)
    shown = (first < stop) & (series.partial | ~unended)
    if not shown.any():
        return absent(window)
    start, end = int(first[shown].min()), int(stop[shown].max())
    frame = read(range(start, end))
    runs = np.column_stack([np.where(shown, edge - start, 0) for edge in (first, stop)]).ravel()

    def reduced(how: np.ufunc, table: NDArray[np.generic]) -> NDArray[np.float64]:
        """Each run is summed afresh, since a sliding sum leaves a residue."""
        return how.reduceat(np.concatenate([table, table[:1]]), runs)[::2].astype(np.float64)

    elements, values, counts, held = _tables(frame, range(start, end))
    weights = ~np.isnan(values) * (counts if weighted and series.aggregate == "average" else 1.0)
    with np.errstate(all="ignore"):
        total, weight = reduced(np.add, np.nan_to_num(values) * weights), reduced(np.add, weights)
        results = total / weight if series.aggregate == "average" else np.where(weight > 0, total, np.nan)
    records, value = reduced(np.add, counts).astype(np.int64), _tidied(series)

    statuses = frame.periods[STATUS].to_numpy()
    status = np.where(shown, np.maximum(reduced(np.maximum, statuses), unended * Status.LIVE), Status.ABSENT)
    reasons = _reasons(frame, status, runs)
    own = every_period(window).with_columns(
        pl.Series(VALUE, results[:, 0]), pl.Series(COUNT, records[:, 0]), pl.Series(STATUS, status), reasons
    )
    own = period_rows(own, value, pl.col(COUNT), pl.col(STATUS), pl.col(REASON))
    if elements is None:
        return ScoreFrame(own)
    rows, columns = np.nonzero(reduced(np.maximum, held))
    cells = elements[columns - 1].with_columns(
        pl.Series(PERIOD, rows + window.start, pl.Int32),
        pl.Series(VALUE, results[rows, columns]),
        pl.Series(COUNT, records[rows, columns]),
    )
    return ScoreFrame(own, cells.select(PERIOD, *elements.columns, value, COUNT))


def _reasons(frame: ScoreFrame, status: NDArray[np.float64], runs: _Numbers) -> pl.Series:
    """For each run, the reason of its first withheld period, or else its first reason of any kind."""
    reasons, first, stop = frame.periods[REASON], runs[::2], runs[1::2]
    withheld, explained = (
        np.append(np.flatnonzero(which.to_numpy()), len(reasons))
        for which in (frame.periods[STATUS] == Status.WITHHELD, reasons.is_not_null())
    )
    at = np.where(
        status == Status.WITHHELD, *(positions[positions.searchsorted(first)] for positions in (withheld, explained))
    )
    return reasons.extend_constant(None, 1).gather(np.where(at < stop, at, len(reasons)))


def _spans(series: Series, periods: Periods) -> Periods:
    return replace(periods, frequency=series.span, shifts=())


def _runs(series: Series, periods: Periods, window: range) -> tuple[_Numbers, _Numbers]:
    """For each period of the window, the first that it covers and the one after the last.

    A period belongs to the span in which it starts.
    """
    own = np.arange(window.start, window.stop)
    if series.kind == "running":
        return own + 1 - series.length, own + 1
    starts, spans = periods.starts.to_numpy(), _spans(series, periods).starts.to_numpy()
    if series.kind == "by":
        return starts.searchsorted(spans[own]), starts.searchsorted(spans[own + 1])
    return starts.searchsorted(spans[np.maximum(spans.searchsorted(starts[own], "right") - 1, 0)]), own + 1


def _tables(
    frame: ScoreFrame, window: range
) -> tuple[pl.DataFrame | None, NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
    """The elements, then tables of their values, their counts and whether the score frame lists them.

    A table has a row for each period, a first column for what the frame does not list, and one for each element.
    """
    elements = None if frame.cells is None else frame.cells.select(frame.dimensions).unique()
    width = 1 if elements is None else 1 + len(elements)
    check_size(window, len(window) * (width - 1))
    values, counts = (
        np.repeat(frame.periods[name].cast(pl.Float64).to_numpy()[:, None], width, axis=1) for name in (VALUE, COUNT)
    )
    held = np.zeros(values.shape, bool)
    if frame.cells is not None and elements is not None:
        cells = frame.cells.join(elements.with_row_index(_COLUMN, 1), on=elements.columns, nulls_equal=True)
        positions = cells[PERIOD].to_numpy() - window.start, cells[_COLUMN].to_numpy()
        values[positions], counts[positions], held[positions] = cells[VALUE].to_numpy(), cells[COUNT].to_numpy(), True
    return elements, values, counts, held


def _tidied(series: Series) -> pl.Expr:
    """No value for NaN. A sum loses its last binary digits, so that 0.1 and 0.2 make 0.3."""
    value = pl.col(VALUE)
    if series.aggregate == "sum":
        value = pl.when(value.abs().is_between(1e-7, 1e14)).then(value.round_sig_figs(15)).otherwise(value)
    return finite(value)
