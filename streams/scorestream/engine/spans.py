"""Spans: a version of a record, with the periods from FIRST up to but not including STOP in which it counts."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.numbering import begins
from scorestream.engine.periods import NEVER

FIRST = "::first"
STOP = "::stop"
SIGN = "::sign"  # whether the span is added or taken away
# Spans have these two only where their source can give them a value.
BACKFILL = "::backfill"  # on the span of an undated first version before its time: the period in which it was seen
MAYBE = "::maybe"  # the version is no event, but might be one if its unknown values were known

Splits = tuple[NDArray[np.integer], NDArray[np.integer]]  # rows of spans, each with a period

SLOTS = NEVER + 1  # a row's number times this, plus a period, sorts by both


def within(spans: pl.DataFrame, window: range) -> pl.DataFrame:
    spans = spans.with_columns(pl.col(FIRST).clip(lower_bound=window.start), pl.col(STOP).clip(upper_bound=window.stop))
    return spans.filter(pl.col(FIRST) < pl.col(STOP))


def split(spans: pl.DataFrame, splits: Iterable[Splits]) -> pl.DataFrame:
    """Splits the spans at those of the periods that lie inside them."""
    first, stop = spans[FIRST].to_numpy(), spans[STOP].to_numpy()
    slots = np.arange(len(spans)) * SLOTS
    inside = [(slots[rows] + at)[(first[rows] < at) & (at < stop[rows])] for rows, at in splits]
    if not any(map(len, inside)):
        return spans
    starts = np.sort(np.concatenate([slots + first, *inside]))
    starts = starts[begins(starts)]
    rows: NDArray[np.int64] = starts // SLOTS
    first = starts - rows * SLOTS
    stop = np.where(rows == np.append(rows[1:], -1), np.roll(first, -1), stop[rows])
    return spans[rows].with_columns(pl.Series(FIRST, first, pl.Int32), pl.Series(STOP, stop, pl.Int32))


def period_by_period(spans: pl.DataFrame, most: int = 500_000) -> Iterable[pl.DataFrame]:
    """The spans split into single periods, in frames of about `most` rows."""
    portion = ((pl.col(STOP) - pl.col(FIRST)).cast(pl.Int64).cum_sum() // most).alias("::portion")
    for part in spans.with_columns(portion).partition_by("::portion", include_key=False):
        singles = part.with_columns(pl.int_ranges(FIRST, STOP, dtype=pl.Int32).alias(FIRST)).explode(FIRST)
        yield singles.with_columns((pl.col(FIRST) + 1).alias(STOP))
