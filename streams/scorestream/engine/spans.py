"""Spans: a version of a record, with the periods from FIRST up to but not including STOP in which it counts."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from scorestream.engine.history import BEGINS, EARLIEST, RECORD, UNTIL, also_unkept, history, lacks
from scorestream.engine.numbering import begins
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.reach import Reach
from scorestream.engine.versions import AT, KEY, SCHEMA, UNKEPT, Versions, key_of
from scorestream.expressions.tree import CHANGED_AT, PREVIOUS_CHANGED_AT, Field

FIRST = "::first"
STOP = "::stop"
SIGN = "::sign"  # whether the span is added or taken away

Cuts = tuple[NDArray[np.integer], NDArray[np.integer]]  # rows of spans, each with a period

_SLOTS = NEVER + 1  # a row's number times this, plus a period, sorts by both


def standing(reach: Reach, versions: Versions, periods: Periods, restated: bool) -> pl.DataFrame:
    """Each version over the periods at whose end it was in force, with the fields of the records it refers to."""
    frame = history(reach.select(versions.own))
    since = pl.col(AT)
    if reach.created_at:
        created = pl.col(reach.created_at)
        created = periods.dawns(created) if reach.columns[reach.created_at] == "date" else created.to_physical()
        since = pl.when(EARLIEST).then(pl.min_horizontal(AT, created)).otherwise(AT)
    frame = frame.with_columns(
        periods.of(frame.select(since).to_series()).alias(FIRST), periods.of(frame[UNTIL]).alias(STOP)
    )
    if restated:
        last = pl.col(RECORD).ne_missing(pl.col(RECORD).shift(-1))
        latest = pl.when(last).then(pl.int_range(pl.len())).backward_fill()
        frame = frame.with_columns(pl.exclude(FIRST, STOP).gather(latest)).filter(pl.col(UNTIL).is_null())
    return _with_references(frame.filter(pl.col(FIRST) < pl.col(STOP)), reach, versions, periods, restated)


def transitions(reach: Reach, versions: Versions, periods: Periods, field: str) -> pl.DataFrame:
    """Each version that changed `field`, in the period of that change, with the fields of the version before."""
    frame = history(reach.select(versions.own), distinct=True)

    def before(value: pl.Expr) -> pl.Expr:
        return pl.when(~pl.col(BEGINS)).then(value.shift())

    previous = {name: Field(name, kind, previous=True).column for name, kind in reach.columns.items()}
    frame = frame.with_columns(
        *(before(pl.col(name)).alias(column) for name, column in previous.items()),
        pl.col(AT).cast(pl.Datetime("us")).alias(CHANGED_AT),
        also_unkept(before(pl.col(UNKEPT))),
    )
    frame = frame.filter(pl.col(BEGINS) | pl.col(field).ne_missing(pl.col(previous[field])) | lacks([field]))
    frame = frame.with_columns(
        before(pl.col(CHANGED_AT)).alias(PREVIOUS_CHANGED_AT), periods.of(frame[AT]).alias(FIRST)
    )
    frame = frame.filter(pl.col(FIRST) < NEVER, pl.col(AT) >= periods.start(0))
    frame = frame.with_columns((pl.col(FIRST) + 1).alias(STOP))
    return _with_references(frame, reach, versions, periods, restated=False)


def within(spans: pl.DataFrame, window: range) -> pl.DataFrame:
    spans = spans.with_columns(pl.col(FIRST).clip(lower_bound=window.start), pl.col(STOP).clip(upper_bound=window.stop))
    return spans.filter(pl.col(FIRST) < pl.col(STOP))


def split(spans: pl.DataFrame, cuts: Iterable[Cuts]) -> pl.DataFrame:
    """Cuts the spans at those of the periods that lie inside them."""
    first, stop = spans[FIRST].to_numpy(), spans[STOP].to_numpy()
    slots = np.arange(len(spans)) * _SLOTS
    inside = [(slots[rows] + at)[(first[rows] < at) & (at < stop[rows])] for rows, at in cuts]
    if not any(map(len, inside)):
        return spans
    starts = np.sort(np.concatenate([slots + first, *inside]))
    starts = starts[begins(starts)]
    rows: NDArray[np.int64] = starts // _SLOTS
    first = starts - rows * _SLOTS
    stop = np.where(rows == np.append(rows[1:], -1), np.roll(first, -1), stop[rows])
    return spans[rows].with_columns(pl.Series(FIRST, first, pl.Int32), pl.Series(STOP, stop, pl.Int32))


def period_by_period(spans: pl.DataFrame, most: int = 500_000) -> Iterable[pl.DataFrame]:
    """The spans cut into single periods, in frames of about `most` rows."""
    portion = ((pl.col(STOP) - pl.col(FIRST)).cast(pl.Int64).cum_sum() // most).alias("::portion")
    for part in spans.with_columns(portion).partition_by("::portion", include_key=False):
        singles = part.with_columns(pl.int_ranges(FIRST, STOP, dtype=pl.Int32).alias(FIRST)).explode(FIRST)
        yield singles.with_columns((pl.col(FIRST) + 1).alias(STOP))


def _with_references(
    spans: pl.DataFrame, reach: Reach, versions: Versions, periods: Periods, restated: bool
) -> pl.DataFrame:
    for name, (key_fields, target) in reach.references.items():
        other = standing(target, versions.referred[name], periods, restated)
        spans = _meet(spans, spans.select(key_of(key_fields)).to_series(), other)
        theirs = other.drop(*SCHEMA, RECORD, UNTIL, BEGINS, EARLIEST, FIRST, STOP)[spans["::match"]]
        spans = spans.drop("::match").with_columns(
            also_unkept(pl.lit(theirs[UNKEPT])),
            *(column.alias(f"{name}::{column.name}") for column in theirs.drop(UNKEPT)),
        )
    return spans


def _meet(spans: pl.DataFrame, keys: pl.Series, other: pl.DataFrame) -> pl.DataFrame:
    """Cuts the spans wherever the record named by `keys` changes, adding its row in `other` (or null) as `::match`."""
    records = other.select(KEY, RECORD).unique(RECORD)
    base = (pl.col(RECORD).cast(pl.Int64) + 1).fill_null(0) * _SLOTS  # slot 0 is for keys without a record
    nothing = pl.lit(None, pl.UInt32).alias("row")
    steps = pl.concat(
        [
            pl.select(pl.lit(0, pl.Int64).alias("at"), nothing),
            records.select(base.alias("at"), nothing),
            other.select((base + pl.col(STOP)).alias("at"), nothing),
            other.select((base + pl.col(FIRST)).alias("at"), pl.int_range(pl.len(), dtype=pl.UInt32).alias("row")),
        ]
    )
    steps = steps.unique("at", keep="last").sort("at")
    slots = keys.to_frame(KEY).join(records, on=KEY, how="left", maintain_order="left").select(base).to_series()
    met = spans.with_columns(
        slots.alias("::slot"),
        pl.int_ranges(
            steps["at"].search_sorted(slots + spans[FIRST], side="right") - 1,
            steps["at"].search_sorted(slots + spans[STOP], side="left"),
        ).alias("::step"),
    ).explode("::step")
    step_ends = steps["at"].shift(-1, fill_value=2**62)
    return met.with_columns(
        pl.max_horizontal(FIRST, steps["at"][met["::step"]] - met["::slot"]).cast(pl.Int32),
        pl.min_horizontal(STOP, step_ends[met["::step"]] - met["::slot"]).cast(pl.Int32),
        steps["row"][met["::step"]].alias("::match"),
    ).drop("::slot", "::step")
