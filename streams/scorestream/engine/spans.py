"""Spans: a version of a record, with the periods from FIRST up to but not including STOP in which it counts."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.columns import gathered, replaced
from scorestream.engine.history import with_names
from scorestream.engine.numbering import begins, rows_at
from scorestream.engine.periods import NEVER
from scorestream.engine.ranges import numbers_between
from scorestream.engine.versions import RECORD, UNKEPT, UNKNOWN, same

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
    stop = np.where(rows == np.append(rows[1:], -1), np.append(first[1:], 0), stop[rows])
    edges = pl.Series(FIRST, first.astype(np.int32)), pl.Series(STOP, stop.astype(np.int32))
    return replaced(gathered(spans, rows_at(rows)), *edges)


def with_steps(spans: pl.DataFrame, steps: pl.DataFrame, zeros: Iterable[str]) -> pl.DataFrame:
    """Splits the spans where their records take a step, and gives each part the columns of the last step so far.

    Steps have RECORD and FIRST, and are in order of those. Their UNKNOWN and UNKEPT are added to the spans' own.
    Before a record's first step, the columns in `zeros` are zero or false, and the others are empty.
    """
    slots = steps[RECORD].to_numpy().astype(np.int64) * SLOTS + steps[FIRST].to_numpy()
    last = np.roll(begins(slots), -1)
    steps, slots = steps.filter(last), slots[last]
    news = steps.select(~same(*steps.drop(FIRST).columns) | (pl.int_range(pl.len()) == 0)).to_series().to_numpy()
    steps, slots = steps.filter(news).drop(RECORD, FIRST), slots[news]

    records = spans[RECORD].to_numpy().astype(np.int64) * SLOTS
    first, stop = records + spans[FIRST].to_numpy(), records + spans[STOP].to_numpy()
    low, high = slots.searchsorted(first, "right"), slots.searchsorted(stop)
    rows, taken = np.repeat(np.arange(len(low)), high - low + 1), numbers_between(low - 1, high)
    edges = np.concatenate([[-1], slots, [2**62]])
    began, ends, records = edges[taken + 1], edges[taken + 2], records[rows]
    before = steps.clear(1).with_columns(pl.lit(0).cast(steps.schema[name]).alias(name) for name in zeros)
    theirs = pl.concat([before, steps], rechunk=True)[rows_at(np.where(began < records, 0, taken + 1))]
    spans = spans if len(rows) == len(spans) else spans[rows_at(rows)]
    spans = replaced(
        spans,
        pl.Series(FIRST, np.maximum(first[rows], began) - records, pl.Int32),
        pl.Series(STOP, np.minimum(stop[rows], ends) - records, pl.Int32),
        *theirs.drop(UNKNOWN, UNKEPT),
    )
    doubts = [with_names(name, pl.lit(theirs[name])) for name in (UNKNOWN, UNKEPT) if theirs[name].count()]
    return spans.with_columns(doubts) if doubts else spans


def period_by_period(spans: pl.DataFrame, most: int = 500_000) -> Iterable[pl.DataFrame]:
    """The spans split into single periods, in frames of about `most` rows."""
    portion = ((pl.col(STOP) - pl.col(FIRST)).cast(pl.Int64).cum_sum() // most).alias("::portion")
    for part in spans.with_columns(portion).partition_by("::portion", include_key=False):
        singles = part.with_columns(pl.int_ranges(FIRST, STOP, dtype=pl.Int32).alias(FIRST)).explode(FIRST)
        yield singles.with_columns((pl.col(FIRST) + 1).alias(STOP))
