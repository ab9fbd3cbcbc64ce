"""From deltas to scores: running sums over a window of periods."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from math import lcm

import numpy as np
import polars as pl

from scorestream.engine.columns import gathered, selected
from scorestream.engine.numbering import rows_at, sorting
from scorestream.engine.periods import Periods
from scorestream.engine.plan import DOMAIN, PERIOD, Tally
from scorestream.engine.quantiles import ranks_at
from scorestream.engine.running_sums import AnswerPeriods, RunningSums, each_period, slots_of, tallied
from scorestream.engine.spans import BACKFILL, FIRST, STOP, within

VALUE = "::value"
COUNT = "::count"  # how many values the score rests on

_LENGTH = "::length"
_MOST_ROWS = 1_000_000  # of values by period, held at once


def scores(tally: Tally, sums: RunningSums, by: Sequence[str], periods: Periods, wanted: AnswerPeriods) -> pl.DataFrame:
    """PERIOD, `by`, VALUE and COUNT for each cell that holds a record. `sums` are also by the tally's dimensions."""
    held = sums.held([tally.matched, *sorted(tally.measures)])
    if tally.additive:
        held = each_period(held, wanted)
        keys = {name: held[name] for name in (PERIOD, *by)}
        return pl.DataFrame(keys | {VALUE: _additive(tally, held, periods), COUNT: held[tally.valued]})
    return _by_value(tally, held, by, periods, wanted)


def _by_value(
    tally: Tally, held: pl.DataFrame, by: Sequence[str], periods: Periods, wanted: AnswerPeriods
) -> pl.DataFrame:
    """Scores from spans that count the records with each value."""
    window, present = wanted.window, pl.col(tally.dimensions[0]).is_not_null()
    distinct, clocks = tally.aggregate == "count_distinct", [part.column for part in tally.parts if part.clock]
    count = present.cast(pl.Int64) * (1 if distinct and not clocks else pl.col(tally.matched))
    held = held.with_columns(count.alias(COUNT))
    cells, held = tallied(held, by, [tally.matched, COUNT], wanted), held.filter(present)
    # Values that move alike keep their order. The others, and moving ones to be told apart, are listed by period.
    lengths = held.select(*clocks, (pl.col(STOP) - pl.col(FIRST)).cast(pl.Int64).alias(_LENGTH))
    slopes = lengths.group_by(clocks).sum().sort(_LENGTH) if clocks else lengths.clear()
    if len(slopes) < (1 if distinct else 2):
        values = (
            cells[COUNT].cast(pl.Float64) if distinct else _quantiles(tally, held, None, cells, by, periods, window)
        )
        return cells.select(PERIOD, *by, values.alias(VALUE), COUNT)

    alike = pl.all_horizontal(pl.col(name) == slopes[name][-1:] for name in clocks)
    step = max(1, len(window) * _MOST_ROWS // int(slopes[_LENGTH][: None if distinct else -1].sum()))
    answers = []
    for portion in (window[start : start + step] for start in range(0, len(window), step)):
        asked = cells.filter(pl.col(PERIOD).is_between(portion.start, portion.stop, "left"))
        listed = each_period(held if distinct else held.filter(~alike), AnswerPeriods(portion, wanted.without))
        if distinct:
            counts = listed.with_columns(_value(tally, listed, periods).alias(VALUE)).group_by(PERIOD, *by)
            asked = asked.join(counts.agg(pl.col(VALUE).n_unique()), on=[PERIOD, *by], how="left", nulls_equal=True)
            values = asked[VALUE].fill_null(0).cast(pl.Float64)
        else:
            values = _quantiles(tally, within(held.filter(alike), portion), listed, asked, by, periods, portion)
        answers.append(asked.select(PERIOD, *by, values.alias(VALUE), COUNT))
    return pl.concat(answers)


def running(deltas: pl.DataFrame, by: Sequence[str], measure: str, window: range) -> pl.DataFrame:
    """PERIOD, `by` and the running sum of one measure, where that is not zero."""
    return each_period(RunningSums(deltas, by, window).held([measure]), AnswerPeriods(window))


def elements_held(deltas: pl.DataFrame, dimension: str, window: range) -> pl.DataFrame:
    """PERIOD and COUNT: how many elements have a score, Unmatched aside, for the periods in which any has."""
    measures = [name for name in deltas.columns if name not in (DOMAIN, BACKFILL, dimension, PERIOD)]
    held = RunningSums(deltas.drop_nulls(dimension), [dimension], window).spans(measures)
    held = held.filter(pl.any_horizontal(pl.col(measures) != 0))
    return tallied(held.with_columns(pl.lit(1, pl.Int64).alias(COUNT)), [], [COUNT], AnswerPeriods(window))


def _additive(tally: Tally, held: pl.DataFrame, periods: Periods) -> pl.Series:
    if tally.aggregate == "count":
        return held[tally.matched].cast(pl.Float64)
    return _value(tally, held, periods, held[tally.valued] if tally.aggregate == "average" else None)


def _quantiles(
    tally: Tally,
    spans: pl.DataFrame,
    listed: pl.DataFrame | None,
    cells: pl.DataFrame,
    by: Sequence[str],
    periods: Periods,
    window: range,
) -> pl.Series:
    """Each cell's minimum, maximum or percentile. The values of `spans` move alike; those `listed` have a PERIOD."""

    def at(rows: pl.DataFrame, when: pl.Series | pl.Expr, parts: Tally = tally) -> pl.Series:
        return _value(parts, rows.with_columns(when.alias(PERIOD)), periods)

    # A value's level is where it would stand at the window's start, had it moved as the spans do.
    levels = at(spans, pl.lit(window.start)).to_numpy()
    if listed is not None:
        drift = np.zeros(len(window))
        if len(spans):
            moving = replace(tally, parts=tuple(part for part in tally.parts if part.clock))
            drift = at(spans[np.zeros(len(window), int)], pl.int_range(window.start, window.stop), moving).to_numpy()
        own = _value(tally, listed, periods).to_numpy() - (drift - drift[0])[listed[PERIOD].to_numpy() - window.start]
        singles = listed.with_columns(pl.col(PERIOD).alias(FIRST), (pl.col(PERIOD) + 1).alias(STOP))
        levels, spans = np.append(levels, own), pl.concat([spans, singles.select(spans.columns)])
    ascending, filled = levels.argsort(), np.flatnonzero(cells[COUNT].to_numpy())
    # Each span comes and goes within the window, so the cells before a question's own leave nothing behind.
    asked = cells[rows_at(filled)]
    points = [spans.select(*by, pl.col(FIRST).alias(PERIOD)), asked.select(*by, PERIOD)]
    comes, questions = np.split(slots_of(pl.concat(points), by, window), [len(spans)])
    goes = comes + (spans[STOP] - spans[FIRST]).to_numpy()
    order, slots = sorting(np.concatenate([comes[ascending], goes[ascending]]))
    counts, seen = spans[COUNT].cast(pl.Int32).to_numpy()[ascending], slots.searchsorted(questions, "right")
    changes = np.tile(np.arange(len(spans), dtype=np.int32), 2)[order], np.concatenate([counts, -counts])[order]

    share = {"min": 0.0, "max": 1.0}[tally.aggregate] if tally.quantile is None else tally.quantile
    exact = (asked[COUNT].to_numpy() - 1) * share
    nearest = np.append(np.floor(exact), np.ceil(exact)).astype(np.int64)
    ranks = ranks_at(*changes, np.tile(seen, 2), nearest)
    below, above = (at(spans[ascending[found]], asked[PERIOD]).to_numpy() for found in np.split(ranks, 2))
    values = np.full(len(cells), np.nan)
    values[filled] = below + (above - below) * (exact % 1)
    return pl.Series(values, nan_to_null=True)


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
    wholes = selected(held, [whole.alias(str(number)) for number, whole in enumerate(sums.values())])
    counts = np.ones(len(held), np.int64) if count is None else count.to_numpy()

    floats = [whole.cast(pl.Float64).to_numpy() * float(weight) for whole, weight in zip(wholes, weights, strict=True)]
    divisors = float(denominator) if count is None else np.where(counts == 0, np.nan, counts * float(denominator))
    values = reduce(np.add, floats) / divisors
    # Past 53 bits a float no longer holds every integer, so those rows take Python's.
    if len(wide := np.flatnonzero(np.maximum(reduce(np.add, map(np.abs, floats)), divisors) >= 2**53)):
        values[wide] = [
            sum(map(int.__mul__, row, weights)) / (divisor * denominator)
            for row, divisor in zip(gathered(wholes, rows_at(wide)).iter_rows(), counts[wide].tolist(), strict=True)
        ]
    return pl.Series(values, nan_to_null=True)
