"""From entries to scores: running sums over a window of periods."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import lcm

import numpy as np
import polars as pl

from scorestream.engine.entries import net
from scorestream.engine.periods import Periods
from scorestream.engine.plan import DOMAIN, PERIOD, Tally
from scorestream.engine.spans import FIRST, STOP, within

VALUE = "::value"
COUNT = "::count"  # how many values the score rests on

_MOST_ROWS = 4_000_000  # of values by period, held at once


def scores(tally: Tally, entries: pl.DataFrame, by: Sequence[str], periods: Periods, window: range) -> pl.DataFrame:
    """PERIOD, `by`, VALUE and COUNT for each cell that holds a record. Other dimensions are totalled away."""
    entries = entries.select(*by, *tally.dimensions, PERIOD, *sorted(tally.measures))
    cell = [PERIOD, *by]
    if tally.additive:
        held = _each_period(balances(entries, by, window).filter(pl.col(tally.matched) != 0))
        return held.select(*cell, _additive(tally, held, periods).alias(VALUE), pl.col(tally.valued).alias(COUNT))

    held = balances(entries, [*by, *tally.dimensions], window).filter(pl.col(tally.matched) != 0)
    held = held.rename({tally.matched: COUNT})
    if tally.aggregate == "count_distinct" and not any(part.clock for part in tally.parts):
        return _distinct(tally, held, by, window)
    step = max(1, len(window) * _MOST_ROWS // max(1, int((held[STOP] - held[FIRST]).cast(pl.Int64).sum())))
    portions = (within(held, window[start : start + step]) for start in range(0, max(1, len(window)), step))
    return pl.concat(_ranked(tally, _each_period(portion), cell, periods) for portion in portions)


def balances(entries: pl.DataFrame, by: Sequence[str], window: range) -> pl.DataFrame:
    """The running sums of the measures for each cell, as spans from FIRST to STOP that lie within the window."""
    early = entries.filter(pl.col(PERIOD) < window.stop).with_columns(pl.col(PERIOD).clip(lower_bound=window.start))
    steps = net([early], by).sort(PERIOD)
    running = [pl.exclude(*by, PERIOD).cum_sum(), pl.col(PERIOD).shift(-1, fill_value=window.stop).alias(STOP)]
    return steps.with_columns(column.over(by) if by else column for column in running).rename({PERIOD: FIRST})


def running(entries: pl.DataFrame, by: Sequence[str], measure: str, window: range) -> pl.DataFrame:
    """PERIOD, `by` and the running sum of one measure, where that is not zero."""
    return _each_period(balances(entries.select(*by, PERIOD, measure), by, window).filter(pl.col(measure) != 0))


def elements_held(entries: pl.DataFrame, dimension: str, window: range) -> pl.DataFrame:
    """PERIOD and COUNT: how many elements have a score, Unmatched aside, for the periods in which any has."""
    entries = entries.drop(DOMAIN, strict=False).drop_nulls(dimension)
    held = balances(entries, [dimension], window).filter(pl.any_horizontal(pl.exclude(dimension, FIRST, STOP) != 0))
    return _tallied(held.with_columns(pl.lit(1, pl.Int64).alias(COUNT)), [], [COUNT], window)


def _tallied(spans: pl.DataFrame, by: Sequence[str], measures: list[str], window: range) -> pl.DataFrame:
    """Sums the measures of the spans that cover each period. The first measure says whether there are any."""
    edges = [
        spans.select(*by, pl.col(edge).alias(PERIOD), pl.col(measures) * sign)
        for edge, sign in ((FIRST, 1), (STOP, -1))
    ]
    return _each_period(balances(pl.concat(edges), by, window).filter(pl.col(measures[0]) != 0))


def _each_period(spans: pl.DataFrame) -> pl.DataFrame:
    periods = pl.int_ranges(FIRST, STOP, dtype=pl.Int32).alias(PERIOD)
    return spans.with_columns(periods).drop(FIRST, STOP).explode(PERIOD)


def _additive(tally: Tally, held: pl.DataFrame, periods: Periods) -> pl.Series:
    if tally.aggregate == "count":
        return held[tally.matched].cast(pl.Float64)
    return _value(tally, held, periods, held[tally.valued] if tally.aggregate == "average" else None)


def _distinct(tally: Tally, held: pl.DataFrame, by: Sequence[str], window: range) -> pl.DataFrame:
    present = pl.col(tally.dimensions[0]).is_not_null().cast(pl.Int64)
    counts = held.with_columns(pl.col(COUNT).alias("::records"), present.alias(COUNT))
    counts = _tallied(counts, by, ["::records", COUNT], window)
    return counts.select(PERIOD, *by, pl.col(COUNT).cast(pl.Float64).alias(VALUE), COUNT)


def _ranked(tally: Tally, held: pl.DataFrame, cell: list[str], periods: Periods) -> pl.DataFrame:
    value = pl.col(VALUE)
    count = pl.col(COUNT) * value.is_not_null()
    held = held.select(*cell, _value(tally, held, periods).alias(VALUE), COUNT).with_columns(count)
    if tally.quantile is None:
        simple = {"min": value.min(), "max": value.max(), "count_distinct": value.drop_nulls().n_unique()}
        return held.group_by(cell).agg(simple[tally.aggregate].cast(pl.Float64), pl.col(COUNT).sum())

    rank = (pl.col(COUNT).sum() - 1) * tally.quantile
    below, above = (value.filter(pl.col(COUNT).cum_sum() > place).first() for place in (rank.floor(), rank.ceil()))
    interpolated = below + (above - below) * (rank - rank.floor())
    return held.sort(VALUE, nulls_last=True).group_by(cell).agg(interpolated.alias(VALUE), pl.col(COUNT).sum())


def _value(tally: Tally, held: pl.DataFrame, periods: Periods, count: pl.Series | None = None) -> pl.Series:
    """The sum of the parts, over `count` if given. It is rounded once, so that 0.1 and 0.2 sum to 0.3."""
    # Parts with one factor are summed as integers first, since an age is a small difference of large numbers.
    sums: dict[Fraction, pl.Expr] = defaultdict(lambda: pl.lit(0, pl.Int128))
    for part in tally.parts:
        whole = pl.col(part.column)
        if part.clock is not None:
            whole *= periods.values(part.clock).to_physical().gather(held[PERIOD])
        sums[abs(part.factor)] += whole * (1 if part.factor > 0 else -1)
    denominator = lcm(*(factor.denominator for factor in sums))
    weights = [int(factor * denominator) for factor in sums]
    wholes = held.select(whole.alias(str(number)) for number, whole in enumerate(sums.values()))
    counts = np.ones(len(held), np.int64) if count is None else count.to_numpy()

    floats = wholes.cast(pl.Float64).to_numpy() * np.array(weights, float)
    divisors = np.where(counts == 0, np.nan, counts * float(denominator))
    values = floats.sum(axis=1) / divisors
    # Past 53 bits a float no longer holds every integer, so those rows take Python's.
    wide = np.flatnonzero((np.maximum(np.abs(floats).sum(axis=1), divisors) >= 2**53) & ~np.isnan(values))
    values[wide] = [
        sum(map(int.__mul__, row, weights)) / (divisor * denominator)
        for row, divisor in zip(wholes[wide].iter_rows(), counts[wide].tolist(), strict=True)
    ]
    return pl.Series(values, nan_to_null=True)
