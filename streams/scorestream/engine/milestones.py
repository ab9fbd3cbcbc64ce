"""Lets a version reach back to a milestone, so that a resolution which is seen late still counts on its day."""

from functools import lru_cache

import numpy as np
import polars as pl

from scorestream.engine.columns import selected
from scorestream.engine.history import BEGINS, EARLIEST, UNTIL
from scorestream.engine.numbering import Numbers
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.projection import Projection
from scorestream.engine.spans import FIRST, SLOTS, STOP, split
from scorestream.engine.versions import AT, SEPARATOR, UNKNOWN, Flag, flagged
from scorestream.model.expressions.tree import Type

_LIFE = "::life"  # numbers the runs of versions between a record's creations and deletions

_NUMBER = pl.int_range(pl.len())


def instant_of(projection: Projection, name: str, periods: Periods) -> pl.Expr:
    """A time field in microseconds. A date is the start of the daily period that it names."""
    return _instant(name, projection.columns[name], periods)


def reaching_back(spans: pl.DataFrame, projection: Projection, periods: Periods) -> pl.DataFrame:
    """The spans of a `history`, row for row, with FIRST and STOP moved to where milestones put them.

    Where only a milestone's value reaches back, they have columns for `with_reached_values`.
    """
    if not projection.milestones:
        return spans
    given = selected(spans, (_given(name, projection.columns[name], periods) for name in projection.milestones))
    if not any(map(pl.Series.count, given)):
        return spans
    times = spans.with_columns(given.select(pl.all().name.map(_since)))
    times = times.select(
        _bounded(pl.col(_since(name)), projection, periods).alias(name) for name in projection.milestones
    )
    firsts = np.stack([periods.of(column).to_numpy() for column in times])
    own = spans[FIRST].to_numpy()
    if not (firsts < own).any():
        return spans

    observed = _last_where(pl.when(~flagged(Flag.LOADED)).then(AT), pl.col(BEGINS) | ~flagged(Flag.LOADED))
    between = ~pl.col(BEGINS) & (observed.shift() >= times.select(pl.min_horizontal(pl.all())).to_series())
    ends = pl.col(BEGINS).shift(-1, fill_value=True) | (pl.col(UNTIL) < pl.col(AT).shift(-1))
    facts = spans.select(between.fill_null(False).alias("between"), ends.alias("ends"), BEGINS)
    only_values, is_last, begins = (column.to_numpy() for column in facts)
    lives = begins.cumsum()

    first = _earliest_ahead(lives, np.where(only_values, own, np.minimum(own, firsts.min(axis=0))))
    value_firsts = [_earliest_ahead(lives, np.minimum(first, one)) for one in firsts]
    # A value that reaches back further than the record had existed needs a version to stand in.
    first = np.where(begins, np.min(value_firsts, axis=0), first)
    # Over the whole record, since a tombstone that is dated early lets a later life reach into an earlier one.
    earliest = spans[EARLIEST].to_numpy()
    following = np.where(np.roll(earliest, -1), NEVER, np.roll(_earliest_ahead(earliest.cumsum(), first), -1))
    stop = np.minimum(np.where(is_last, spans[STOP].to_numpy(), NEVER), following)
    columns = {FIRST: first, STOP: stop}
    for name, value_first in zip(projection.milestones, value_firsts, strict=True):
        if (value_first < first).any():
            columns |= {_since(name): np.minimum(first, value_first), _LIFE: lives}
    return spans.with_columns(pl.Series(name, column, pl.Int32) for name, column in columns.items())


def with_reached_values(spans: pl.DataFrame, projection: Projection) -> pl.DataFrame:
    """Splits the spans where a milestone's value reaches back over them, and gives the later parts that value.

    It is known there, even in a version that could not tell it.
    """
    if _LIFE not in spans.columns:
        return spans

    def slots(frame: pl.DataFrame, period: str) -> Numbers:
        return (frame[_LIFE].cast(pl.Int64) * SLOTS + frame[period]).to_numpy()

    reached = {name: slots(spans, _since(name)) for name in projection.milestones if _since(name) in spans.columns}
    starts = slots(spans, FIRST)
    pieces = split(spans, ((starts.searchsorted(at, "right") - 1, at % SLOTS) for at in reached.values()))
    begun = slots(pieces, FIRST)
    own = starts.searchsorted(begun, "right") - 1
    for name, at in reached.items():
        givers = at.searchsorted(begun, "right") - 1
        pieces = pieces.with_columns(spans[name][givers])
        if pieces[UNKNOWN].count():
            others = pl.col(UNKNOWN).str.split(SEPARATOR).list.filter(pl.element() != name).list.join(SEPARATOR)
            unknown = pl.when(pl.Series(givers > own)).then(others.replace("", None)).otherwise(UNKNOWN)
            pieces = pieces.with_columns(unknown.alias(UNKNOWN))
    return without_reached_values(pieces, projection)


def without_reached_values(spans: pl.DataFrame, projection: Projection) -> pl.DataFrame:
    return spans.drop(_LIFE, *map(_since, projection.milestones), strict=False)


@lru_cache(maxsize=1024)
def _given(name: str, kind: Type, periods: Periods) -> pl.Expr:
    """The milestone's time, in a version that gives it a first or a later value which lies before its own time."""
    value, before = pl.col(name), pl.when(~pl.col(BEGINS)).then(pl.col(name).shift())
    instant = _instant(name, kind, periods)
    return pl.when((value > before).fill_null(True), instant < pl.col(AT)).then(instant).alias(name)


def _instant(name: str, kind: Type, periods: Periods) -> pl.Expr:
    return periods.dawns(pl.col(name)) if kind == "date" else pl.col(name).to_physical()


def _bounded(instant: pl.Expr, projection: Projection, periods: Periods) -> pl.Expr:
    """Nothing reaches back before the record's creation, nor past a deletion or a change of key."""
    bounded = instant
    if projection.created_at:
        created = instant_of(projection, projection.created_at, periods)
        bounded = pl.max_horizontal(instant, pl.coalesce(_last_where(created, pl.col(EARLIEST)), created))
    gap = pl.when(flagged(Flag.REKEYED)).then(2**62).when(~pl.col(EARLIEST)).then(pl.col(UNTIL).shift())
    began_at, deleted_at = (_last_where(value, pl.col(BEGINS)) for value in (pl.col(AT), gap))
    bounded = pl.when(instant < deleted_at).then(pl.max_horizontal(bounded, began_at)).otherwise(bounded)
    # A time before all periods, such as -infinity, dates no event.
    return pl.when(instant.is_not_null(), bounded >= periods.start(0), bounded < pl.col(AT)).then(bounded)


def _last_where(value: pl.Expr, condition: pl.Expr) -> pl.Expr:
    """For each row, the value in the last row up to it that meets the condition."""
    return value.gather(pl.when(condition).then(_NUMBER).forward_fill())


def _earliest_ahead(runs: Numbers, periods: Numbers) -> Numbers:
    """For each version, the least of the periods from it to the end of its run, which is a life or a record."""
    least: Numbers = np.minimum.accumulate((runs * SLOTS + periods)[::-1])[::-1] % SLOTS
    return least


def _since(milestone: str) -> str:
    return f"::since::{milestone}"
