"""Works out each parent's rollups, period by period, from the spans of its children."""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import polars as pl

from scorestream.engine.conditions import certainly, possibly, unknown_flag
from scorestream.engine.history import EARLIEST, joined_names, lacks
from scorestream.engine.numbering import Numbers, begins, rows_at, sorting
from scorestream.engine.periods import Periods
from scorestream.engine.projection import Children
from scorestream.engine.scripts import compiled
from scorestream.engine.spans import BACKFILL, FIRST, SLOTS, STOP, split
from scorestream.engine.versions import ABSENT, AT, KEY, RECORD, UNKEPT, UNKNOWN, Versions, key_of, lists
from scorestream.model.expressions import kernels
from scorestream.model.expressions.rollups import times_against_bounds
from scorestream.model.expressions.tree import DECIMAL_PLACES, DTYPES, Rollup, bounds, fields

_PARENT, _MET = "::parent", "::parent's first time"
_SCALE = 10**DECIMAL_PLACES
_LIMB = 10**18
_MOST_LIMBS = 999 * 10**17  # a decimal has room for a little more


def by_parent(
    spans: pl.DataFrame, parents: pl.DataFrame, children: Children, versions: Versions, periods: Periods
) -> pl.DataFrame:
    """The children's spans that belong to a record of the `parents` history, with its number as RECORD."""
    key = key_of(children.fields).alias(_PARENT)
    spans = spans.with_columns(key)
    if len(children.fields) > 1 and ABSENT in versions.own.columns:
        # A parent finds its children by the keys that their changes spell, so a pieced-together key must not count.
        spelled = children.projection.select(versions.own).select(KEY, key)
        spans = spans.join(spelled, on=[KEY, _PARENT], how="semi")
    firsts = parents.select(pl.col(KEY).alias(_PARENT), RECORD, pl.col(AT).alias(_MET)).filter(parents[EARLIEST])
    spans = spans.drop(RECORD).join(firsts.cast({_PARENT: pl.String}), on=_PARENT)
    if BACKFILL not in spans.columns or not spans[BACKFILL].count():
        return spans
    # An undated child is new when it is first seen, unless its whole table or its parent was first seen only then.
    _, start = max(versions.earliest_undated.items())
    known_from = periods.of(spans[_MET].clip(lower_bound=start))
    return spans.filter((spans[BACKFILL] <= known_from).fill_null(True))


def rollup_steps(spans: pl.DataFrame, children: Children, periods: Periods) -> pl.DataFrame:
    """For `spans.with_steps`: the rollups wherever they may change. The spans are from `by_parent`."""
    spans = _with_bounds(spans, children.rollups, periods)
    steps, columns = _Steps(spans), []
    for rollup in children.rollups:
        counts = compiled(rollup.condition).fill_null(False)
        value = counts if rollup.value is None else pl.when(counts).then(compiled(rollup.value))
        columns.append(_aggregate(rollup, _column(spans, value), steps).alias(rollup.column))
    for column, doubted in ((UNKNOWN, _unknown), (UNKEPT, _unkept)):
        names = [
            pl.when(steps.sum(doubted(spans, rollup, children).cast(pl.Int64)) > 0).then(pl.lit(rollup.name))
            for rollup in (children.rollups if spans[column].count() else ())
        ]
        columns.append((joined_names(names) if names else pl.lit(None, pl.String)).alias(column))
    return steps.frame.with_columns(columns)


class _Steps:
    """The periods in which one of a parent's children begins or stops to count, in order of parent and period."""

    def __init__(self, spans: pl.DataFrame) -> None:
        parents = spans[RECORD].to_numpy().astype(np.int64) * SLOTS
        self._order, slots = sorting(np.concatenate([parents + spans[edge].to_numpy() for edge in (FIRST, STOP)]))
        self._is_new = begins(slots)
        self._last = rows_at(np.flatnonzero(np.roll(self._is_new, -1)))
        records, firsts = np.divmod(slots[self._is_new], SLOTS)
        self.frame = pl.DataFrame([pl.Series(RECORD, records, pl.UInt32), pl.Series(FIRST, firsts, pl.Int32)])

    def sum(self, amounts: pl.Series) -> pl.Series:
        """Over the spans that hold each step. Every span stops, so one parent leaves nothing to the next."""
        signed = pl.concat([amounts, _column(amounts.to_frame(), pl.first() * -1)])
        return signed[rows_at(self._order)].cum_sum()[self._last]

    def greatest(self, ranks: Numbers) -> Numbers:
        """Over the spans that hold each step, or 0.

        Two runs of 2**level steps cover each span. Each level hands its runs on to their halves, so that a span
        costs the same however many steps it holds.
        """
        places = np.empty(len(self._order), np.int64)
        places[self._order] = self._is_new.cumsum() - 1
        starts, stops = np.split(places, 2)
        levels, found = np.frexp(stops - starts)[1] - 1, np.zeros(len(self.frame), np.int64)
        for level in range(levels.max(initial=0), -1, -1):
            size, own = 1 << level, levels == level
            found[size:] = np.maximum(found[size:], found[:-size])
            np.maximum.at(found, starts[own], ranks[own])
            np.maximum.at(found, stops[own] - size, ranks[own])
        return found


def _aggregate(rollup: Rollup, values: pl.Series, steps: _Steps) -> pl.Expr:
    if rollup.value is None:
        return pl.lit(steps.sum(values.cast(pl.Int64)))
    if rollup.aggregate in ("min", "max"):
        order = values.arg_sort(descending=rollup.aggregate == "min", nulls_last=False)
        ranks = np.empty(len(values), np.int64)
        ranks[order.to_numpy()] = np.arange(1, len(values) + 1)
        return pl.lit(pl.concat([values.clear(1), values[order]])[rows_at(steps.greatest(ranks))])

    whole, scale = values.to_physical().cast(pl.Int128).fill_null(0), 1
    total = pl.lit(steps.sum(whole))
    if rollup.value.type == "decimal":  # 128 bits may wrap around, which the sum of the leading digits shows
        leading = pl.lit(steps.sum(_column(whole.to_frame(), pl.first() // _LIMB)))
        total, scale = pl.when(leading.abs() < _MOST_LIMBS).then(total), _SCALE
    if rollup.aggregate == "average":
        count = pl.lit(steps.sum(values.is_not_null().cast(pl.Int64)))
        average = kernels.finite(total.cast(pl.Float64) / (count.cast(pl.Float64) * scale))
        return kernels.convert(average, "float", rollup.type)
    if rollup.type != "decimal":
        return kernels.from_whole(total, rollup.type)
    units, rest = (part.cast(DTYPES["decimal"]) for part in (total // _SCALE, total % _SCALE))
    exact: pl.Expr = units.add(rest * pl.lit(1 / Decimal(_SCALE), DTYPES["decimal"]))
    return exact.cast(DTYPES["decimal"])


def _with_bounds(spans: pl.DataFrame, rollups: Iterable[Rollup], periods: Periods) -> pl.DataFrame:
    """Splits the spans around the periods of the times that are compared with a bound, and adds the bounds."""
    nodes = [node for rollup in rollups for node in rollup.nodes]
    if not (read := {bound for node in nodes for bound in bounds(node)}):
        return spans
    times = {time for node in nodes for time in times_against_bounds(node)}
    holding = [periods.of(_column(spans, compiled(time).to_physical())).to_numpy() for time in times]
    rows, count = np.arange(len(spans)), len(periods.starts) - 1
    spans = split(spans, ((rows[at < count], at[at < count]) for one in holding for at in (one - 1, one, one + 1)))
    return spans.with_columns(periods.bound(bound, spans[FIRST]) for bound in read)


def _unknown(spans: pl.DataFrame, rollup: Rollup, children: Children) -> pl.Series:
    """Whether an unknown field of each child might change the rollup."""
    resting_on = children.projection.resting_on
    flags = {unknown_flag(field).column: lists(UNKNOWN, resting_on(field)) for field in fields(rollup.condition)}
    given = (column for field in (fields(rollup.value) if rollup.value else ()) for column in resting_on(field))
    unsure = lists(UNKNOWN, [*children.fields, *given]) | ~compiled(certainly(rollup.condition)).fill_null(False)
    return _column(spans.with_columns(**flags), unsure & compiled(possibly(rollup.condition)).fill_null(False))


def _unkept(spans: pl.DataFrame, rollup: Rollup, children: Children) -> pl.Series:
    read = (field.name for field in rollup.inputs)
    return _column(spans, lacks({*read, *children.fields, *children.projection.referring_fields}))


def _column(spans: pl.DataFrame, value: pl.Expr) -> pl.Series:
    """With a row for each span, even for a constant."""
    return spans.with_columns(value.alias("::value"))["::value"]
