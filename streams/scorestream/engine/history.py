"""Puts each record's versions in order and finds how long each one held."""

from collections.abc import Iterable

import polars as pl

from scorestream.engine.codes import coded
from scorestream.engine.versions import (
    ABSENT,
    AT,
    DIGEST,
    KEY,
    KIND,
    LAST_IN_SEQUENCE,
    LOG,
    OFFSET,
    ROW,
    SEPARATOR,
    SEQUENCE,
    UNKEPT,
    Kind,
)

RECORD = "::record"  # numbers the keys within one frame
UNTIL = "::until"  # when the next version or a deletion took over; null if none has
BEGINS = "::begins"  # the record did not exist just before this version
EARLIEST = "::earliest"  # the record has no earlier version

# The time and offset of the first tombstone that follows a version in its log.
_BURIED_AT, _BURIED_BY = "::buried at", "::buried by"
_SENT = "::sent"  # the offset of a change's first copy
_PLACE = "::place"
_POSITION = (LOG, OFFSET, ROW)
_DELETED = pl.col(KIND) >= Kind.DELETE


def history(versions: pl.DataFrame, *, distinct: bool = False) -> pl.DataFrame:
    """The versions proper, by record and in order, with partial ones filled in and the columns above added.

    With `distinct`, a change that was delivered several times is given once.
    """
    frame = versions.hstack([coded(versions[KEY]).to_physical().alias(RECORD), versions[OFFSET].alias(_SENT)])
    frame = _note_tombstones(_spread_truncates(frame))
    frame = _settle_ties(frame.sort(RECORD, AT, SEQUENCE, *_POSITION))
    if distinct or frame[_BURIED_AT].null_count() < len(frame):
        frame = _unite_copies(frame, distinct)

    next_at, buried_at = pl.col(AT).shift(-1), pl.col(_BURIED_AT)
    buried_first = pl.when(_same(LOG).shift(-1)).then(pl.col(_BURIED_BY) < pl.col(_SENT).shift(-1))
    gone = _DELETED | buried_first.otherwise(buried_at <= next_at).fill_null(False)
    frame = frame.with_columns(
        (~_same(RECORD) | gone.shift()).alias(BEGINS),
        pl.min_horizontal(pl.when(_same(RECORD).shift(-1)).then(next_at), buried_at).alias(UNTIL),
    )
    frame = frame.drop(_SENT, _BURIED_AT, _BURIED_BY, DIGEST, strict=False).filter(~_DELETED)
    return _fill_absent(frame.with_columns((~_same(RECORD)).alias(EARLIEST)))


def order_rests_on_fields(versions: pl.DataFrame) -> bool:
    """Whether a plain `history` may differ with the fields that it is given, since those tell copies apart."""
    tombstones = versions[KIND] == Kind.TOMBSTONE
    if not tombstones.any():
        return False
    buried = versions.filter(~tombstones, pl.col(KEY).is_in(versions[KEY].filter(tombstones).implode()))
    return buried.select(KEY, AT, SEQUENCE).is_duplicated().any()


def lacks(names: Iterable[str]) -> pl.Expr:
    """Whether any of the fields was not kept for the version."""
    padded = pl.concat_str(pl.lit(SEPARATOR), UNKEPT, pl.lit(SEPARATOR))
    wanted = [f"{SEPARATOR}{name}{SEPARATOR}" for name in names]
    return padded.str.contains_any(pl.lit(wanted, pl.List(pl.String))).fill_null(False)


def also_unkept(*names: pl.Expr) -> pl.Expr:
    """UNKEPT with more names, where they are not null."""
    joined = pl.concat_str(UNKEPT, *names, separator=SEPARATOR, ignore_nulls=True)
    return pl.when(joined != "").then(joined).alias(UNKEPT)


def _same(*names: str) -> pl.Expr:
    """Whether a row agrees with the one before it."""
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift()) for name in names)


def _spread_truncates(frame: pl.DataFrame) -> pl.DataFrame:
    """Gives each record its own copy of the truncates that tie with one of its versions or come next after one."""
    is_truncate = frame[KIND] == Kind.TRUNCATE
    if not is_truncate.any():
        return frame
    truncates, frame = frame.filter(is_truncate), frame.filter(~is_truncate)
    times = truncates[AT].unique().sort()
    later = times.extend_constant(None, 1).gather(times.search_sorted(frame[AT], side="right"))
    met = pl.concat([frame.filter(pl.col(AT).is_in(times.implode())), frame.with_columns(later)])
    return pl.concat([frame, met.select(RECORD, AT).unique().join(truncates.drop(RECORD), on=AT).select(frame.columns)])


def _note_tombstones(frame: pl.DataFrame) -> pl.DataFrame:
    """Takes out the tombstones, noting on each version the first that ends it."""
    noted, is_tombstone = {_BURIED_AT: AT, _BURIED_BY: OFFSET}, pl.col(KIND) == Kind.TOMBSTONE
    if not (frame[KIND] == Kind.TOMBSTONE).any():
        return frame.with_columns(pl.lit(None, pl.Int64).alias(name) for name in noted)
    last = ~_same(RECORD, LOG).shift(-1, fill_value=False)
    ahead = pl.when(is_tombstone | last).then(pl.int_range(pl.len())).backward_fill()
    found = {name: pl.when(is_tombstone).then(column).gather(ahead) for name, column in noted.items()}
    return frame.sort(RECORD, *_POSITION).with_columns(**found).filter(~is_tombstone)


def _settle_ties(frame: pl.DataFrame) -> pl.DataFrame:
    """Orders the changes that share their record and time with a deletion, or across logs with a buried version.

    A deletion follows the updates that it ties with, but not a creation that comes after it in its log.
    """
    buried = pl.col(_BURIED_AT).is_not_null()
    tangled = _same(RECORD, AT) & (_DELETED | _DELETED.shift() | (~_same(LOG) & (buried | buried.shift())))
    if not frame.select(tangled.any()).item():
        return frame
    instant = (~_same(RECORD, AT)).cum_sum()
    tied = frame.with_row_index(_PLACE).filter(instant.is_in(instant.filter(tangled).implode()))
    places = tied[_PLACE]

    # A deletion has no sequence where that is a field of the row, so it ties with every version of its time.
    unsequenced = (pl.col(SEQUENCE) == LAST_IN_SEQUENCE).any().over(RECORD, AT)
    tied = tied.with_columns((~_same(RECORD, AT) | (~unsequenced & ~_same(SEQUENCE))).cum_sum().alias("::tie"))
    tied = tied.sort("::tie", *_POSITION)

    # Nothing orders logs among themselves. One that ends the record goes last, so that a copy cannot revive it.
    # A lone truncate goes first, since a table is filled at once after one far more often than before.
    verdict = pl.col(KIND).filter(pl.col(KIND) != Kind.UPDATE).last()
    lone_truncate = (pl.col(KIND) == Kind.TRUNCATE).all()
    turn = pl.when(lone_truncate).then(-1).otherwise((verdict >= Kind.DELETE).fill_null(False).cast(pl.Int32))
    keys = (key.over("::tie", LOG) for key in (turn, -pl.col(_BURIED_AT).last()))
    tied = tied.sort("::tie", *keys, maintain_order=True)

    after_deletion = pl.when(~_same("::tie") | (pl.col(KIND) != Kind.UPDATE)).then(_DELETED).forward_fill().shift()
    life = (~_same("::tie") | ((pl.col(KIND) == Kind.CREATE) & after_deletion)).cum_sum()
    tied = tied.sort(life, _DELETED, SEQUENCE, maintain_order=True)
    return frame[pl.int_range(len(frame), eager=True).scatter(places, tied[_PLACE])]


def _unite_copies(frame: pl.DataFrame, distinct: bool) -> pl.DataFrame:
    """Gives a change's copies the first one's offset and tombstone, so that a redelivery starts no new life.

    With `distinct` later copies go, or a redelivered run would read as changes back and forth. The last change of
    a tie stays in any case, since it says how the record was left.
    """
    ties = _same(RECORD, AT)
    tied = frame.with_row_index(_PLACE).filter(ties | ties.shift(-1))
    firsts = (_SENT, _BURIED_AT, _BURIED_BY)
    if tied.is_empty():
        return frame
    changes = tied.group_by(pl.exclude(_PLACE, OFFSET, ROW, *firsts)).agg(
        _PLACE,
        *(pl.when(pl.col(name).last().is_not_null()).then(pl.col(name).min()) for name in firsts),
    )
    copies = changes.select(_PLACE, *firsts).explode(_PLACE).sort(_PLACE)
    frame = frame.with_columns(frame[name].clone().scatter(copies[_PLACE], copies[name]) for name in firsts)
    if not distinct:
        return frame
    # Another log may spell the same change differently, as an export does beside a topic.
    content = [name for name in tied.columns if name not in (_PLACE, *_POSITION, DIGEST, *firsts)]
    in_last_log = tied.filter(pl.col(LOG) == pl.col(LOG).last().over(content))
    original = pl.col(_PLACE) == pl.col(_PLACE).first().over(*content, *({DIGEST} & set(tied.columns)))
    kept = in_last_log.filter(original | ~_same(RECORD, AT, SEQUENCE).shift(-1, fill_value=False))[_PLACE]
    return frame.filter(pl.repeat(True, len(frame), eager=True).scatter(tied[_PLACE], False).scatter(kept, True))


def _fill_absent(frame: pl.DataFrame) -> pl.DataFrame:
    """Gives each absent field its value from the version before, never from before a deletion."""
    if ABSENT not in frame.columns:
        return frame
    lists = frame[ABSENT].drop_nulls().unique()
    filled, inherited = [], []
    for name in sorted(set(lists.str.split(SEPARATOR).explode()) & set(frame.columns)):
        lacking = lists.filter(lists.str.split(SEPARATOR).list.contains(name)).to_list()
        given = pl.col(BEGINS) | ~pl.col(ABSENT).is_in(lacking).fill_null(False)
        origin = pl.when(given).then(pl.int_range(pl.len())).forward_fill()
        filled.append(pl.col(name).gather(origin))
        inherited.append(pl.when(~given & lacks([name]).gather(origin)).then(pl.lit(name)))
    if frame[UNKEPT].null_count() < len(frame):
        filled.append(also_unkept(*inherited))
    return frame.with_columns(filled).drop(ABSENT)
