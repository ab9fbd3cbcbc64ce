"""From versions to deltas. A span adds its measures at its first period and takes them away where it stops."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import groupby
from operator import add, and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine import caveats, linear
from scorestream.engine.cell_limit import cells_of, list_columns, within_limit
from scorestream.engine.columns import concatenated, replaced, selected, where
from scorestream.engine.conditions import conjuncts, unknown_flag
from scorestream.engine.history import lacks
from scorestream.engine.in_force import Spans
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.plan import MARKS, PERIOD, UNKNOWN_FIELDS, Grouping, Plan
from scorestream.engine.scripts import RunScript, compiled, script_calls, with_results
from scorestream.engine.spans import BACKFILL, FIRST, MAYBE, STOP, Splits, period_by_period, split, within
from scorestream.engine.update import Update, spans_of
from scorestream.engine.versions import UNKEPT, UNKNOWN, Versions
from scorestream.model.expressions.tree import TRUE, Bound, Call, Field, Node, bounds, fields

ALWAYS = range(NEVER)

_CELLS_AT_ONCE = 2_000_000
_FEW_ITEMS = 20  # in the lists of a delta, on average
_STREAMED_FROM = 30_000  # rows: that engine sums twice as fast, and is slower to start
_MINUS: dict[pl.DataType, pl.Series] = {dtype: pl.Series([-1], dtype=dtype) for dtype in (pl.Int64(), pl.Int128())}


def changes(plan: Plan, update: Update, window: range, run: RunScript) -> pl.DataFrame:
    """The deltas that turn the scores before the update into those after it. Some may cancel each other."""
    found = concatenated(_with_marks(plan, update.spans(plan), window, run))
    lists = list_columns(found, plan.dimensions)
    # Records that share a long list through a reference would each store a copy of it.
    if sum(found[name].list.len().sum() for name in lists) > _FEW_ITEMS * len(found):
        return net([found], list(plan.dimensions))
    return found


def deltas(plan: Plan, versions: Versions, window: range, run: RunScript) -> pl.DataFrame:
    """The deltas whose running sums are the scores within `window`, and zero outside it."""
    return net(_with_marks(plan, spans_of(plan, versions), window, run), list(plan.dimensions))


def roll_up(delta_log: pl.DataFrame, grouping: Grouping, measures: Iterable[str]) -> pl.DataFrame:
    """The deltas totalled by the grouping's dimensions. A record counts once under each element of a list."""
    frame = delta_log.select(*_keys(delta_log, grouping), *sorted(measures))
    if MARKS in frame.columns:  # few deltas are marks, if any
        frame = frame.filter(frame[MARKS] != 0)
    if not (lists := list_columns(frame, grouping)):
        return net([frame], grouping)
    frame = within_limit(frame, lists)
    if frame.select(cells_of(lists).sum()).item() <= _CELLS_AT_ONCE:
        return net([_exploded(frame, lists)], grouping)
    # Many records may share long lists, as they do through a reference. Those are summed before they are exploded.
    frame = net([frame], grouping)
    total = _exploded(frame.clear(), lists)
    for _, part in frame.group_by((cells_of(lists).cum_sum() // _CELLS_AT_ONCE).alias("::part")):
        total = net([total, _exploded(part, lists)], grouping)
    return total


def net(frames: Sequence[pl.DataFrame], dimensions: Sequence[str]) -> pl.DataFrame:
    """Sums deltas that share their dimensions and period, and drops those that cancel."""
    frame = pl.concat(frames)
    keys = _keys(frame, dimensions)
    summed = frame.lazy().group_by(keys).agg(pl.all().sum()).filter(pl.any_horizontal(pl.exclude(keys) != 0))
    return summed.collect(engine="streaming" if len(frame) > _STREAMED_FROM else "in-memory")


def counted(plan: Plan, versions: Versions, window: range, run: RunScript) -> Iterator[pl.DataFrame]:
    """Spans that meet the source's condition, over each of which every expression of the plan is steady.

    They carry the columns that those expressions read. At least one frame is given.
    """
    return _counted(plan, _certain(_with_backfill(plan, spans_of(plan, versions).frame)), window, run)


def unknown_counts(plan: Plan, versions: Versions, period: int, run: RunScript) -> Counter[Field]:
    """For each of the plan's fields, how many records have it unknown in the period and may meet the condition."""
    found, spans = Counter[Field](), _with_backfill(plan, spans_of(plan, versions).frame)
    if len(unknown := caveats.unknown_spans(plan, spans)):
        for frame in _counted(caveats.lenient(plan), unknown, range(period, period + 1), run):
            found.update({field: int(frame[unknown_flag(field).column].sum()) for field in plan.fields})
    return +found


def _exploded(frame: pl.DataFrame, lists: Sequence[str]) -> pl.DataFrame:
    frame = frame.with_columns(pl.col(lists).list.unique())
    for name in lists:
        frame = frame.explode(name, empty_as_null=True, keep_nulls=True)
    return frame


def _keys(deltas: pl.DataFrame, dimensions: Sequence[str]) -> list[str]:
    """Deltas stay apart by BACKFILL until a reader has chosen among them."""
    return list(dict.fromkeys((*dimensions, *{BACKFILL}.intersection(deltas.columns), PERIOD)))


def _with_marks(plan: Plan, given: Spans, window: range, run: RunScript) -> list[pl.DataFrame]:
    spans, marks = _with_backfill(plan, given.frame), []
    frames = _deltas(plan, _certain(spans), window, run)
    if spans[UNKNOWN].count() and len(unknown := caveats.unknown_spans(plan, spans)):
        counts = pl.concat(_deltas(caveats.lenient(plan), unknown, window, run))
        marks.append(counts.explode(UNKNOWN_FIELDS, empty_as_null=False))
    marks += (part for frame in frames for part in caveats.cell_limit_marks(plan, frame))
    if window.start == 0 and any(given.starts.values()):  # a later window continues one that has them
        marks.append(caveats.start_marks(given.starts))
    return [*frames, *(caveats.as_deltas(part, plan, frames[0]) for part in marks)]


def _with_backfill(plan: Plan, spans: pl.DataFrame) -> pl.DataFrame:
    if not plan.backfill_from or BACKFILL not in spans.columns:
        return spans
    first = pl.when(pl.col(BACKFILL).is_not_null()).then(pl.lit(plan.backfill_from, pl.Int32)).otherwise(0)
    return spans.with_columns(pl.max_horizontal(FIRST, first)).filter(pl.col(FIRST) < pl.col(STOP))


def _certain(spans: pl.DataFrame) -> pl.DataFrame:
    return spans.filter(~spans[MAYBE]) if MAYBE in spans.columns and spans[MAYBE].any() else spans


def _counted(plan: Plan, spans: pl.DataFrame, window: range, run: RunScript) -> Iterator[pl.DataFrame]:
    spans = spans if window == ALWAYS else within(spans, window)

    # The cheaper a test is, the earlier it thins the spans out.
    tests = conjuncts(plan.condition)
    steady = {test: found for test in tests if (found := linear.crossings(test, plan.periods)) is not None}
    spans = _meeting(plan, spans, [test for test, found in steady.items() if not found], run)
    done = frozenset[linear.Crossing]().union(*steady.values())
    spans = _meeting(plan, _split(plan, spans, done, run), [test for test, found in steady.items() if found], run)
    if plan.by_period and len(spans):
        for part in period_by_period(spans):
            part = _meeting(plan, part, [test for test in tests if test not in steady], run)
            yield _prepared(plan, part, plan.nodes, run)
    else:
        yield _prepared(plan, _split(plan, spans, plan.crossings - done, run), plan.nodes, run)


def _deltas(plan: Plan, spans: pl.DataFrame, window: range, run: RunScript) -> list[pl.DataFrame]:
    frames, width = [], len(plan.dimensions)
    for part in _counted(plan, spans, window, run):
        rows = selected(part, plan.signed_columns)
        first, stop, *columns = rows.get_columns()
        _, ended_at, *ended = where(rows, stop < NEVER).get_columns()
        both = [
            pl.DataFrame([*columns[:width], first.alias(PERIOD), *columns[width:]]),
            pl.DataFrame([*ended[:width], ended_at.alias(PERIOD), *(one * _MINUS[one.dtype] for one in ended[width:])]),
        ]
        frames += [net(both, list(plan.dimensions))] if plan.by_period else both
    return frames


def _meeting(plan: Plan, spans: pl.DataFrame, tests: list[Node], run: RunScript) -> pl.DataFrame:
    """The spans that pass the tests, and those that cannot be tested, so that their periods are known to be unsure."""
    if not tests:
        return spans
    spans = _prepared(plan, spans, tests, run)
    passes = reduce(and_, selected(spans, (compiled(test).alias(str(place)) for place, test in enumerate(tests))))
    if spans[UNKEPT].count():
        passes |= spans.select(lacks({field.name for test in tests for field in fields(test)})).to_series()
    return where(spans, passes)


def _prepared(plan: Plan, spans: pl.DataFrame, nodes: Sequence[Node], run: RunScript) -> pl.DataFrame:
    """With the bounds of each span's first period and the script results, as far as the nodes read them."""
    read, calls = _inputs(tuple(nodes))
    return with_results(replaced(spans, *(plan.periods.bound(bound, spans[FIRST]) for bound in read)), calls, run)


@lru_cache(maxsize=4096)
def _inputs(nodes: tuple[Node, ...]) -> tuple[set[Bound], set[Call]]:
    return {bound for node in nodes for bound in bounds(node)}, script_calls(*nodes)


def _split(plan: Plan, spans: pl.DataFrame, crossings: frozenset[linear.Crossing], run: RunScript) -> pl.DataFrame:
    for _, group in groupby(sorted(crossings, key=lambda found: found.stage), key=lambda found: found.stage):
        stage = list(group)
        read = [node for found in stage for term in found.terms for node in (term.record, term.guard)]
        spans = _prepared(plan, spans, read, run)
        levels = selected(spans, [FIRST, *(_level(found).alias(str(place)) for place, found in enumerate(stage))])
        clocks = (_ticks(plan.periods, found.clock) for found in stage)
        spans = split(spans, (at for n, ticks in enumerate(clocks) for at in _splits(spans, levels[str(n)], ticks)))
    return spans


def _splits(spans: pl.DataFrame, levels: pl.Series, ticks: NDArray[np.float64]) -> list[Splits]:
    """For the spans that hold a crossing, the first period whose clock reaches its level and the first that is past it.

    Both are taken with a margin for rounding. The evaluator has the last word on each piece between them.
    """
    level = levels.to_numpy()
    margin = np.abs(level) * 1e-13 + 1e-9
    low, high = level - margin, level + margin
    first, last = spans[FIRST].to_numpy(), np.minimum(spans[STOP].to_numpy(), len(ticks)) - 1
    rows = np.flatnonzero((first < last) & (ticks[first] <= high) & (low <= ticks[last]))
    if not len(rows):
        return []
    low, high = low[rows], high[rows]
    # A batch mostly spans a few periods, and searching only those is several times as quick.
    start = ticks.searchsorted(low.min())
    near = ticks[start : ticks.searchsorted(high.max(), "right")]
    reached, passed = start + near.searchsorted(low), start + near.searchsorted(high, "right")
    further = (reached < passed) & (passed < len(ticks))
    return [(rows, reached), (rows[further], passed[further])]


@lru_cache(maxsize=32)
def _ticks(periods: Periods, clock: Node) -> NDArray[np.float64]:
    return periods.values(clock).to_physical().cast(pl.Float64).to_numpy()


@lru_cache(maxsize=4096)
def _level(crossing: linear.Crossing) -> pl.Expr:
    """The value of the clock at which the crossing's terms sum to zero."""
    offset, slope = (
        reduce(add, [_amount(term) for term in crossing.terms if (term.clock is not None) == timed] or [0.0])
        for timed in (False, True)
    )
    if isinstance(slope, float):  # as in most crossings, and each step of an expression takes time in every batch
        level = offset / -slope if slope else 0.0
        return pl.lit(level) if isinstance(level, float) else level.fill_null(0.0)
    return pl.when(slope != 0).then(-offset / slope).fill_null(0.0)


def _amount(term: linear.Term) -> pl.Expr | float:
    """The term without its clock."""
    amount: pl.Expr | float = float(term.factor)
    if term.record != linear.ONE:
        record = compiled(term.record)
        amount = (record if term.record.type == "decimal" else record.to_physical()).cast(pl.Float64) * amount
    return amount if term.guard == TRUE else pl.when(compiled(term.guard)).then(amount).otherwise(0.0)
