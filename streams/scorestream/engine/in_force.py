"""From a table's versions to spans: those in force at the end of each period, or the changes within it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from scorestream.engine.columns import extended, replaced, where, without
from scorestream.engine.history import BEGINS, EARLIEST, UNTIL, history, lacks, with_names
from scorestream.engine.milestones import instant_of, reaching_back, with_reached_values, without_reached_values
from scorestream.engine.past import SINCE, past_steps, with_past
from scorestream.engine.periods import NEVER, Periods
from scorestream.engine.projection import Projection
from scorestream.engine.rollups import by_parent, rollup_steps
from scorestream.engine.spans import BACKFILL, FIRST, MAYBE, SLOTS, STOP, with_steps
from scorestream.engine.versions import (
    AT,
    FLAGS,
    KEY,
    KIND,
    RECORD,
    SCHEMA,
    SEPARATOR,
    UNKEPT,
    UNKNOWN,
    Flag,
    Kind,
    Versions,
    flagged,
    key_of,
    lists,
    same,
)
from scorestream.model.expressions.tree import CHANGED_AT, PREVIOUS_CHANGED_AT, Field

_SEEN = "::seen"  # the period of the record's first version, if that is undated
_OF_HISTORY = (RECORD, UNTIL, BEGINS, EARLIEST, FLAGS)
_LAST = pl.col(RECORD).ne_missing(pl.col(RECORD).shift(-1))
_UNDATED_FIRST = pl.col(EARLIEST) & flagged(Flag.UNDATED) & ~flagged(Flag.REKEYED)


# How many records have an undated first version, by the references that lead to it and by its period.
Starts = Counter[tuple[tuple[str, ...], int]]


class Spans(NamedTuple):
    frame: pl.DataFrame
    starts: Starts


def spans_in_force(projection: Projection, versions: Versions, periods: Periods, restated: bool) -> Spans:
    """Each version over the periods at whose end it was in force, with the fields of the records it refers to."""
    changes = _history(projection, versions, periods)
    return _finished(_in_force(changes, projection, versions, periods, restated), changes, projection)


def transitions(projection: Projection, versions: Versions, periods: Periods, field: str) -> Spans:
    """Each version that changed `field`, in the period of that change, with the fields of the version before."""
    frame = changes = _history(projection, versions, periods, distinct=True)
    if projection.past:
        frame = _with_past(frame, projection, periods, None).drop(SINCE)

    def before(value: pl.Expr) -> pl.Expr:
        return pl.when(~pl.col(BEGINS)).then(value.shift())

    previous = {name: Field(name, kind, previous=True).column for name, kind in projection.columns.items()}
    frame = frame.with_columns(
        *(before(pl.col(name)).alias(column) for name, column in previous.items()),
        pl.col(AT).cast(pl.Datetime("us")).alias(CHANGED_AT),
        with_names(UNKEPT, before(pl.col(UNKEPT))),
    )
    is_event = pl.col(BEGINS) | pl.col(field).ne_missing(pl.col(previous[field])) | lacks([field])
    if frame[UNKNOWN].count():
        prefix = Field("", "text", previous=True).column
        frame = frame.with_columns(with_names(UNKNOWN, _prefixed(before(pl.col(UNKNOWN)), prefix)))
        unsure = lists(UNKNOWN, [field, previous[field]])
        frame = frame.with_columns((~is_event).alias(MAYBE)).filter(is_event | unsure)
        frame = frame.with_columns(with_names(UNKNOWN, pl.when(before(unsure)).then(pl.lit(PREVIOUS_CHANGED_AT))))
    else:
        frame = frame.filter(is_event).with_columns(pl.lit(False).alias(MAYBE))
    last_event = pl.when(~pl.col(MAYBE)).then(CHANGED_AT).forward_fill()
    frame = frame.with_columns(before(last_event).alias(PREVIOUS_CHANGED_AT), periods.of(frame[AT]).alias(FIRST))
    frame = frame.filter(pl.col(FIRST) < NEVER, pl.col(AT) >= periods.start(0))
    frame = frame.with_columns((pl.col(FIRST) + 1).alias(STOP))
    frame = _with_rollups(frame, changes, projection, versions, periods, restated=False)
    return _finished(_with_references(frame, projection, versions, periods, restated=False), changes, projection)


def _history(projection: Projection, versions: Versions, periods: Periods, *, distinct: bool = False) -> pl.DataFrame:
    frame = history(projection.select(versions.own), distinct=distinct)
    if not projection.undated:
        return frame
    seen = pl.lit(None, pl.Int32)
    if frame[FLAGS].count():
        own = pl.when(_UNDATED_FIRST).then(periods.of(frame[AT]))
        seen = own.gather(pl.when(EARLIEST).then(pl.int_range(pl.len())).forward_fill())
    return extended(frame, [seen.alias(_SEEN)])


def _in_force(
    changes: pl.DataFrame, projection: Projection, versions: Versions, periods: Periods, restated: bool
) -> pl.DataFrame:
    frame = replaced(
        changes, periods.of(_since(changes, projection, periods)).alias(FIRST), periods.of(changes[UNTIL]).alias(STOP)
    )
    frame = reaching_back(frame, projection, periods)
    if restated:
        latest = _next_row(_LAST)
        frame = without_reached_values(frame, projection).with_columns(pl.exclude(FIRST, STOP, EARLIEST).gather(latest))
        frame = frame.filter(pl.col(UNTIL).is_null())
    spans = with_reached_values(frame, projection)
    if projection.backfilled:
        spans = spans.with_columns(pl.lit(None, pl.Int32).alias(BACKFILL))
        if frame[_SEEN].count():
            firsts = without_reached_values(frame, projection).filter(EARLIEST, pl.col(_SEEN).is_not_null())
            edges = {FIRST: pl.lit(0, pl.Int32), STOP: pl.col(FIRST), BACKFILL: pl.col(_SEEN)}
            spans = pl.concat([firsts.with_columns(**edges), spans])
    spans = where(spans, spans[FIRST] < spans[STOP])
    if projection.past:  # by the versions' own times, whichever version is in force
        past = _with_past(_without_copies(changes, projection, versions), projection, periods, periods.now)
        zeros = (field.column for field in projection.past if field.type != "datetime")
        spans = with_steps(spans, past_steps(past, projection.past, periods), zeros)
    spans = _with_rollups(spans, changes, projection, versions, periods, restated)
    return _with_references(spans, projection, versions, periods, restated)


def _since(changes: pl.DataFrame, projection: Projection, periods: Periods) -> pl.Series:
    """Each version's own time, or `created_at` for the earliest."""
    if not projection.created_at:
        return changes[AT]
    created = instant_of(projection, projection.created_at, periods)
    if changes[UNKNOWN].count():  # the first version that can tell it speaks for those before
        created = created.gather(_next_row(~lists(UNKNOWN, [projection.created_at]) | _LAST))
    since = pl.when(EARLIEST, ~flagged(Flag.REKEYED)).then(pl.min_horizontal(AT, created)).otherwise(AT)
    return changes.select(since).to_series()


def _with_past(changes: pl.DataFrame, projection: Projection, periods: Periods, now: int | None) -> pl.DataFrame:
    return with_past(changes.with_columns(_since(changes, projection, periods).alias(SINCE)), projection.past, now)


def _without_copies(changes: pl.DataFrame, projection: Projection, versions: Versions) -> pl.DataFrame:
    """As a distinct history has them. Only a record with two versions of one instant can have copies."""
    tied = changes.filter(same(RECORD, AT)).select(KEY, RECORD).unique(RECORD)
    if tied.is_empty():
        return changes
    theirs = versions.own.filter(pl.col(KEY).is_in(tied[KEY].implode()) | (pl.col(KIND) == Kind.TRUNCATE))
    again = history(projection.select(theirs), distinct=True).drop(RECORD).join(tied, on=KEY, maintain_order="left")
    others = changes.filter(~pl.col(RECORD).is_in(tied[RECORD].implode()))
    return pl.concat([others, again], how="diagonal").sort(RECORD, maintain_order=True)


def _next_row(condition: pl.Expr) -> pl.Expr:
    """For each row, the number of the first from it on that meets the condition."""
    return pl.when(condition).then(pl.int_range(pl.len())).backward_fill()


def _finished(spans: pl.DataFrame, changes: pl.DataFrame, projection: Projection) -> Spans:
    starts = Starts()
    for via in _to_undated(projection):
        frame, column = spans if via else changes, "::".join((*via, _SEEN))
        if frame[column].count():
            counts = frame.select(RECORD, column).drop_nulls().unique()[column].value_counts()
            starts.update({(via, period): count for period, count in counts.iter_rows()})
    return Spans(without(spans, *_OF_HISTORY, *(name for name in spans.columns if name.endswith(_SEEN))), starts)


def _to_undated(projection: Projection) -> Iterator[tuple[str, ...]]:
    """The references that lead to each table without `updated_at`; none for the source's own."""
    if projection.undated:
        yield ()
    for name, target in projection.joined.items():
        yield from ((name, *via) for via in _to_undated(target))


def _with_rollups(
    spans: pl.DataFrame,
    changes: pl.DataFrame,
    projection: Projection,
    versions: Versions,
    periods: Periods,
    restated: bool,
) -> pl.DataFrame:
    for name, children in projection.children.items():
        theirs, target = versions.referred[name], children.projection
        found = _in_force(_history(target, theirs, periods), target, theirs, periods, restated)
        found = by_parent(found, changes, children, theirs, periods)
        zeros = (rollup.column for rollup in children.rollups if rollup.aggregate in ("count", "sum"))
        spans = with_steps(spans, rollup_steps(found, children, periods), zeros)
        if (seen := found.select(RECORD, pl.selectors.ends_with(_SEEN))).width > 1:
            seen = seen.group_by(RECORD).agg(pl.all().min().name.prefix(f"{name}::"))
            spans = spans.join(seen, on=RECORD, how="left", maintain_order="left")
    return spans


def _with_references(
    spans: pl.DataFrame, projection: Projection, versions: Versions, periods: Periods, restated: bool
) -> pl.DataFrame:
    for name, (key_fields, target) in projection.references.items():
        referred = versions.referred[name]
        other = _in_force(_history(target, referred, periods), target, referred, periods, restated)
        spans = _meet(spans, spans.select(key_of(key_fields)).to_series(), other)
        theirs = other.drop(*SCHEMA, *_OF_HISTORY, FIRST, STOP, BACKFILL, strict=False)[spans["::match"]]
        spans = spans.drop("::match").with_columns(
            with_names(UNKEPT, pl.lit(theirs[UNKEPT])),
            *(column.alias(f"{name}::{column.name}") for column in theirs.drop(UNKEPT, UNKNOWN)),
        )
        if theirs[UNKNOWN].count():
            spans = spans.with_columns(with_names(UNKNOWN, _prefixed(pl.lit(theirs[UNKNOWN]), f"{name}::")))
    return spans


def _prefixed(names: pl.Expr, prefix: str) -> pl.Expr:
    return prefix + names.str.replace_all(SEPARATOR, SEPARATOR + prefix, literal=True)


def _meet(spans: pl.DataFrame, keys: pl.Series, other: pl.DataFrame) -> pl.DataFrame:
    """Splits the spans where the record named by `keys` changes, adding its row in `other` (or null) as `::match`."""
    records = other.select(KEY, RECORD).unique(RECORD)
    base = (pl.col(RECORD).cast(pl.Int64) + 1).fill_null(0) * SLOTS  # slot 0 is for keys without a record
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
