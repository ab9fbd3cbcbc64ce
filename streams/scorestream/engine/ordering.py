"""Puts a database's changes in the order of its log, and mends their times to agree with that order.

A database's times are not its order. MySQL dates a change by the start of its statement, which may then wait for a
lock, and a snapshot row is dated by the clock. The frames here number their records in RECORD.
"""

import polars as pl

from scorestream.engine.numbering import rows_at
from scorestream.engine.versions import (
    AT,
    DIGEST,
    FLAGS,
    INPUT,
    KIND,
    LAST_IN_SEQUENCE,
    OFFSET,
    POSITION,
    RECORD,
    ROW,
    SEQUENCE,
    STATED_AT,
    Flag,
    flagged,
    same,
)

TURN = "::turn"  # orders the changes of one input that agree in time and sequence once they are mended
RANK = "::rank"  # the sequence as it was, which orders the changes of one TURN

_ROW_INDEX, _SENT, _GROUP = "::row index", "::first sent", "::group"
_IS_SNAPSHOT = flagged(Flag.SNAPSHOT)
# Neighbours that agree in all of these stay tied, and are settled as any others of one instant.
_STEP = (~same(_GROUP, POSITION, AT) | (_IS_SNAPSHOT.shift() != _IS_SNAPSHOT)).cum_sum()


def with_copies_timed_alike(changes: pl.DataFrame) -> pl.DataFrame:
    """A change that took its message's time has another in each delivery. All of them get the earliest."""
    if STATED_AT not in changes.columns or not changes[STATED_AT].count():
        return changes
    return changes.with_columns(pl.col(AT).min().over(RECORD, INPUT, KIND, SEQUENCE, pl.coalesce(STATED_AT, AT)))


def adjacent_truncates(changes: pl.DataFrame, truncates: pl.DataFrame) -> pl.DataFrame:
    """Each record's own copy of the truncates that come just before or after one of its changes in their input."""
    logged, ends = (frame.filter(flagged(Flag.LOGGED)).sort(OFFSET) for frame in (changes, truncates))
    ends = ends.select(INPUT, OFFSET, pl.col(OFFSET).alias(_SENT))
    near = pl.concat(
        logged.select(RECORD, INPUT, OFFSET).join_asof(ends, on=OFFSET, by=INPUT, strategy=side, check_sortedness=False)
        for side in ("backward", "forward")
    )
    pairs = near.select(RECORD, INPUT, pl.col(_SENT).alias(OFFSET)).unique()
    return pairs.join(truncates.drop(RECORD), on=[INPUT, OFFSET]).select(truncates.columns)


def out_of_order(changes: pl.DataFrame, record: str = RECORD) -> pl.Series:
    """The records whose times do not rise along one of their inputs. Only those can need mending."""
    if FLAGS not in changes.columns or not changes[FLAGS].count():
        return changes[record].clear()
    logged = changes.lazy().filter(flagged(Flag.LOGGED)).select(record, INPUT, OFFSET, AT).sort(record, INPUT, OFFSET)
    return logged.filter(same(record, INPUT), pl.col(AT).diff() <= 0).collect()[record].unique()


def mended(changes: pl.DataFrame) -> pl.DataFrame:
    """With AT and SEQUENCE never falling along a record's changes in one input. It may add TURN and RANK.

    It leaves out the redeliveries that would otherwise decide how their instant ends.
    """
    if (suspects := out_of_order(changes)).is_empty():
        return changes
    optional = {POSITION: pl.Int64, DIGEST: pl.UInt32}
    own = changes.select(
        *(RECORD, INPUT, OFFSET, ROW, AT, SEQUENCE, FLAGS),
        *(name if name in changes.columns else pl.lit(None, kind).alias(name) for name, kind in optional.items()),
    )
    own = own.with_row_index(_ROW_INDEX).filter(pl.col(RECORD).is_in(suspects.implode()))
    own = _in_log_order(own)
    redelivered = _redelivered(own)
    own = _with_mended_times(own.filter(~pl.col(_ROW_INDEX).is_in(redelivered.implode())))
    rows = rows_at(own[_ROW_INDEX].to_numpy())
    turns = pl.zeros(len(changes), pl.UInt32, eager=True).alias(TURN)
    columns = (changes[AT].clone(), changes[SEQUENCE].clone(), turns)
    scattered = (column.scatter(rows, own[column.name]) for column in columns)
    changes = changes.with_columns(*scattered, pl.col(SEQUENCE).alias(RANK))
    return changes.filter(~pl.int_range(pl.len()).is_in(redelivered.implode())) if len(redelivered) else changes


def _in_log_order(changes: pl.DataFrame) -> pl.DataFrame:
    """The logged changes of the records that have a position or a snapshot row, with a _GROUP for each of their inputs.

    They go by position where that agrees with their times. Otherwise they go as first sent: a snapshot row has no
    position of its own, and a log may start over.
    """
    changes = changes.with_columns(_IS_SNAPSHOT.any().over(RECORD, INPUT).alias("::has snapshot"))
    changes = changes.filter((_IS_SNAPSHOT | pl.col(POSITION).is_not_null()).any().over(RECORD), flagged(Flag.LOGGED))
    changes = changes.sort(RECORD, INPUT, POSITION, AT).with_columns((~same(RECORD, INPUT)).cum_sum().alias(_GROUP))
    backwards = same(_GROUP) & (pl.col(AT).diff() < 0)
    changes = changes.with_columns(
        (pl.col("::has snapshot") | pl.col(POSITION).is_null() | backwards).alias("::as sent"),
        pl.col(OFFSET).min().over(_GROUP, POSITION, AT, _IS_SNAPSHOT, DIGEST).alias(_SENT),
    )
    by_position = (pl.when(~pl.col("::as sent").any().over(_GROUP)).then(name) for name in (POSITION, AT))
    return changes.sort(_GROUP, *by_position, _SENT, OFFSET, ROW)


def _redelivered(changes: pl.DataFrame) -> pl.Series:
    """The _ROW_INDEX of each copy without a position that was sent after its log had gone on to another time.

    One that comes sooner cannot be told from a change back within the instant.
    """
    if not changes[DIGEST].count():
        return changes[_ROW_INDEX].clear()
    changes = changes.sort(_GROUP, OFFSET, ROW).with_columns(_STEP.alias(TURN))
    is_later = pl.col(TURN) > pl.col(TURN).min().over(_GROUP, AT, _IS_SNAPSHOT, DIGEST)
    return changes.filter(is_later, pl.col(DIGEST).is_not_null())[_ROW_INDEX]


def _with_mended_times(changes: pl.DataFrame) -> pl.DataFrame:
    # A run of snapshot rows ends with the change that follows it.
    run = (~same(_GROUP) | ~_IS_SNAPSHOT.shift()).cum_sum()
    changes = changes.with_columns(_STEP.alias(TURN), run.alias("::run"))
    changes = changes.with_columns(pl.col(AT).cum_min(reverse=True).over("::run"))
    changes = changes.with_columns(pl.col(AT).cum_max().over(_GROUP))
    # The log says where a deletion belongs, so it no longer ties with every version of its time.
    sequence = pl.col(SEQUENCE).clip(upper_bound=LAST_IN_SEQUENCE - 1)
    changes = changes.with_columns(sequence.min().over(TURN)).with_columns(sequence.cum_max().over(_GROUP, AT))
    return changes.with_columns(pl.col(TURN) - pl.col(TURN).min().over(_GROUP, AT, SEQUENCE))
