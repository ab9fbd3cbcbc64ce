"""From entries to scores: running sums over a window of periods."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import lcm

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.balances import Wanted, balances, each_period, edges_of, slots_of, tallied
from scorestream.engine.periods import Periods
from scorestream.engine.places import ranks_at
from scorestream.engine.plan import DOMAIN, PERIOD, Tally
from scorestream.engine.spans import FIRST, STOP

VALUE = "::value"
COUNT = "::count"  # how many values the score rests on

_RECORDS = "::records"
_MOST_ROWS = 4_000_000  # of values by period, held at once


def scores(tally: Tally, entries: pl.DataFrame, by: Sequence[str], periods: Periods, wanted: Wanted) -> pl.DataFrame:
    """PERIOD, `by`, VALUE and COUNT for each cell that holds a record. Other dimensions are totalled away."""
    dimensions, window = [*by, *tally.dimensions], wanted.window
    held = balances(entries.select(*dimensions, PERIOD, *sorted(tally.measures)), dimensions, window)
    held = held.filter(held[tally.matched] != 0)
    if tally.additive:
        held = each_period(held, wanted)
        keys = {name: held[name] for name in (PERIOD, *by)}
        return pl.DataFrame(keys | {VALUE: _additive(tally, held, periods), COUNT: held[tally.valued]})

    held, present = held.rename({tally.matched: _RECORDS}), pl.col(tally.dimensions[0]).is_not_null()
    distinct = tally.aggregate == "count_distinct"
    clocks = [part.column for part in tally.parts if part.clock]
    crossing = any(held[name].drop_nulls().n_unique() > 1 for name in clocks)  # values overtake each other
    count = present.cast(pl.Int64) * (1 if distinct and not clocks else pl.col(_RECORDS))
    held = held.with_columns(count.alias(COUNT))
    cells = tallied(held, by, [_RECORDS, COUNT], wanted)
    if len(held) and (crossing or (distinct and clocks)):
        step = max(1, len(window) * _MOST_ROWS // int((held[STOP] - held[FIRST]).cast(pl.Int64).sum()))
        portions = (Wanted(window[start : start + step], wanted.without) for start in range(0, len(window), step))
        return pl.concat(_ranked(tally, each_period(held, portion), [PERIOD, *by], periods) for portion in portions)
    values = (
        cells[COUNT].cast(pl.Float64) if distinct else _placed(tally, held.filter(present), cells, by, periods, window)
    )
    return cells.select(PERIOD, *by, values.alias(VALUE), COUNT)


def running(entries: pl.DataFrame, by: Sequence[str], measure: str, window: range) -> pl.DataFrame:
    """PERIOD, `by` and the running sum of one measure, where that is not zero."""
    held = balances(entries.select(*by, PERIOD, measure), by, window)
    return each_period(held.filter(pl.col(measure) != 0), Wanted(window))


def elements_held(entries: pl.DataFrame, dimension: str, window: range) -> pl.DataFrame:
    """PERIOD and COUNT: how many elements have a score, Unmatched aside, for the periods in which any has."""
    entries = entries.drop(DOMAIN, strict=False).drop_nulls(dimension)
    held = balances(entries, [dimension], window).filter(pl.any_horizontal(pl.exclude(dimension, FIRST, STOP) != 0))
    return tallied(held.with_columns(pl.lit(1, pl.Int64).alias(COUNT)), [], [COUNT], Wanted(window))


def _additive(tally: Tally, held: pl.DataFrame, periods: Periods) -> pl.Series:
    if tally.aggregate == "count":
        return held[tally.matched].cast(pl.Float64)
    return _value(tally, held, periods, held[tally.valued] if tally.aggregate == "average" else None)


def _placed(
    tally: Tally, spans: pl.DataFrame, cells: pl.DataFrame, by: Sequence[str], periods: Periods, window: range
) -> pl.Series:
    """Each cell's minimum, maximum or percentile, where the spans' values keep their order from period to period."""
    levels = _value(tally, spans.with_columns(pl.lit(window.start).alias(PERIOD)), periods).to_numpy()
    _, examples, ranks = np.unique(levels, return_index=True, return_inverse=True)
    filled = np.flatnonzero(cells[COUNT].to_numpy())
    edges, asked = edges_of(spans, by, [COUNT]), cells[filled]
    # All that a cell gains it loses again by the window's stop, so the cells before it leave nothing behind.
    slots = slots_of(pl.concat(frame.select(*by, PERIOD) for frame in (edges, asked)), by, window)
    order = slots[: len(edges)].argsort()
    changes = np.tile(ranks, 2)[order], edges[COUNT].to_numpy()[order]
    seen = slots[order].searchsorted(slots[len(edges) :], "right")

    def value_at(places: NDArray[np.float64]) -> pl.Series:
        found = spans[examples[ranks_at(*changes, seen, places.astype(np.int64))]]
        return _value(tally, found.with_columns(asked[PERIOD]), periods)

    quantile = float(tally.aggregate == "max") if tally.quantile is None else tally.quantile
    part, place = np.modf((asked[COUNT].to_numpy() - 1) * quantile)
    values = value_at(place)
    if part.any():
        values += (value_at(place + np.ceil(part)) - values) * pl.Series(part)
    return pl.Series(dtype=pl.Float64).clear(len(cells)).scatter(filled, values)


def _ranked(tally: Tally, held: pl.DataFrame, cell: list[str], periods: Periods) -> pl.DataFrame:
    """From a row for each value in each period."""
    value, held = pl.col(VALUE), held.select(*cell, _value(tally, held, periods).alias(VALUE), COUNT)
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
