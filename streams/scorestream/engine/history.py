"""Puts each record's versions in order and finds how long each one held."""

from collections.abc import Iterable
from functools import cache

import polars as pl

from scorestream.engine import ordering
from scorestream.engine.cell_limit import long_lists
from scorestream.engine.columns import extended, where, without
from scorestream.engine.numbering import Codebook
from scorestream.engine.ordering import RANK, TURN
from scorestream.engine.versions import (
    ABSENT,
    AT,
    DIGEST,
    FLAGS,
    INPUT,
    KEY,
    KIND,
    LAST_IN_SEQUENCE,
    MISSING,
    OFFSET,
    POSITION,
    RECORD,
    ROW,
    SEPARATOR,
    SEQUENCE,
    STATED_AT,
    UNCHANGED,
    UNKEPT,
    UNKNOWN,
    Flag,
    Kind,
    flagged,
    lists,
    same,
)

UNTIL = "::until"  # when the next version or a deletion took over; null if none has
BEGINS = "::begins"  # the record did not exist just before this version
EARLIEST = "::earliest"  # the record has no earlier version

# The time and offset of the first tombstone that follows a version in its input.
_TOMBSTONE_AT, _TOMBSTONE_OFFSET = "::tombstone at", "::tombstone offset"
_NO_TOMBSTONE = [pl.lit(None, pl.Int64).alias(name) for name in (_TOMBSTONE_AT, _TOMBSTONE_OFFSET)]
_SENT = "::sent"  # the offset of a change's first copy
_GONE_AT = "::gone at"  # when a deletion ended the version
_LONG_AGO = -(2**62)
_ROW_INDEX = "::row index"
_ORIGIN = (INPUT, OFFSET, ROW)
_DELETED = pl.col(KIND) >= Kind.DELETE


def history(versions: pl.DataFrame, *, distinct: bool = False) -> pl.DataFrame:
    """The versions proper, by record and in order, with absent fields filled in, RECORD and the columns above.

    UNKNOWN then names all fields whose values are not known. With `distinct`, a change that was delivered several
    times is given once.
    """
    if (is_erasure := versions[KIND] == Kind.ERASURE).any():
        versions = versions.filter(~versions[KEY].is_in(versions[KEY].filter(is_erasure).implode()).fill_null(False))
    records = Codebook().code(versions[KEY]).to_physical()
    frame = _without_long_lists(versions).hstack([records.alias(RECORD), versions[OFFSET].alias(_SENT)])
    frame = _note_tombstones(_timed(frame))
    order = [SEQUENCE, TURN, RANK] if TURN in frame.columns else [SEQUENCE]
    frame = _settle_ties(frame.sort(RECORD, AT, *order, *_ORIGIN), order)
    if distinct or frame[_TOMBSTONE_AT].null_count() < len(frame):
        frame = _unite_copies(frame, order, distinct)

    frame = extended(frame, _endings(tombstones=bool(frame[_TOMBSTONE_AT].count())))
    frame = without(frame, _SENT, _TOMBSTONE_AT, _TOMBSTONE_OFFSET, DIGEST, TURN, RANK)
    if (is_deletion := frame[KIND] >= Kind.DELETE).any():
        frame = where(frame, ~is_deletion)
    return _fill_absent(without(extended(frame, _beginnings(flags=bool(frame[FLAGS].count()))), _GONE_AT))


def order_rests_on_fields(versions: pl.DataFrame) -> bool:
    """Whether a plain `history` may differ with the fields that it is given, since those tell copies apart."""
    tombstones = versions[KIND] == Kind.TOMBSTONE
    if not tombstones.any():
        return False
    tombstoned = versions.filter(~tombstones, pl.col(KEY).is_in(versions[KEY].filter(tombstones).implode()))
    return tombstoned.select(KEY, AT, SEQUENCE).is_duplicated().any()


def lacks(names: Iterable[str]) -> pl.Expr:
    """Whether any of the fields was not kept for the version."""
    return lists(UNKEPT, names)


def with_names(column: str, *names: pl.Expr) -> pl.Expr:
    """One of the NAME_LISTS with more names, where they are not null."""
    return joined_names([pl.col(column), *names]).alias(column)


def joined_names(names: Iterable[pl.Expr]) -> pl.Expr:
    """As the NAME_LISTS hold them: those that are not null, or null for none."""
    joined = pl.concat_str(names, separator=SEPARATOR, ignore_nulls=True)
    return pl.when(joined != "").then(joined)


@cache
def _endings(*, tombstones: bool) -> list[pl.Expr]:
    """_GONE_AT and UNTIL, for changes that are in order."""
    next_at, next_kind = pl.when(same(RECORD).shift(-1)).then(pl.col(AT).shift(-1)), pl.col(KIND).shift(-1)
    until: pl.Expr = next_at
    gone_at: pl.Expr = pl.when(next_kind == Kind.DELETE).then(next_at)
    if tombstones:
        tombstone_at = pl.col(_TOMBSTONE_AT)
        tombstone_first = pl.when(same(INPUT).shift(-1)).then(pl.col(_TOMBSTONE_OFFSET) < pl.col(_SENT).shift(-1))
        tombstoned = tombstone_first.otherwise(tombstone_at <= next_at).fill_null(False)
        until = pl.min_horizontal(next_at, tombstone_at)
        gone_at = pl.when(tombstoned).then(tombstone_at).otherwise(gone_at)
    return [pl.when(next_kind == Kind.TRUNCATE).then(_LONG_AGO).otherwise(gone_at).alias(_GONE_AT), until.alias(UNTIL)]


@cache
def _beginnings(*, flags: bool) -> list[pl.Expr]:
    """BEGINS and EARLIEST, for versions that are in order."""
    # A deletion and a creation of one key in the same instant are one update.
    begins = ~same(RECORD) | (pl.col(_GONE_AT).shift() != pl.col(AT)).fill_null(False)
    if flags:
        rekeyed = flagged(Flag.REKEYED)
        begins |= rekeyed & ~(same(AT) & rekeyed.shift() & pl.col(_GONE_AT).shift().is_null())
    return [begins.alias(BEGINS), (~same(RECORD)).alias(EARLIEST)]


def _without_long_lists(versions: pl.DataFrame) -> pl.DataFrame:
    """A list that is too long is a bad value, also in a version that was stored without that check."""
    if not (found := long_lists(versions)):
        return versions
    names = [pl.when(is_long).then(pl.lit(name)) for name, is_long in found.items()]
    lacking = {column: pl.lit(None, pl.String) for column in (ABSENT, UNKNOWN) if column not in versions.columns}
    return versions.with_columns(**lacking).with_columns(
        *(pl.when(~is_long).then(name).alias(name) for name, is_long in found.items()),
        with_names(ABSENT, *names),
        with_names(UNKNOWN, *names),
    )


def _timed(frame: pl.DataFrame) -> pl.DataFrame:
    """With each change at the time from which it counts, and with each record's own copies of the truncates."""
    frame = without(ordering.with_copies_timed_alike(frame), STATED_AT)
    if not (is_truncate := frame[KIND] == Kind.TRUNCATE).any():
        return without(ordering.mended(frame), POSITION)
    truncates, frame = frame.filter(is_truncate), frame.filter(~is_truncate)
    if POSITION in frame.columns:
        is_first = pl.struct(INPUT, POSITION, AT).is_first_distinct()
        truncates = truncates.sort(*_ORIGIN).filter(is_first | pl.col(POSITION).is_null())
    frame = ordering.mended(pl.concat([frame, ordering.adjacent_truncates(frame, truncates)]))
    others = _next_truncates(frame, truncates).join(frame, on=[RECORD, *_ORIGIN], how="anti")
    frame = pl.concat([frame, others], how="diagonal").drop(POSITION, strict=False)
    return (
        frame.with_columns(pl.col(TURN).fill_null(0), pl.coalesce(RANK, SEQUENCE)) if TURN in frame.columns else frame
    )


def _next_truncates(frame: pl.DataFrame, truncates: pl.DataFrame) -> pl.DataFrame:
    """Each record's own copy of the truncates that tie with one of its changes or come next after one."""
    times = truncates[AT].unique().sort()
    later = times.extend_constant(None, 1).gather(times.search_sorted(frame[AT], side="right"))
    met = pl.concat([frame.filter(pl.col(AT).is_in(times.implode())), frame.with_columns(later)])
    return met.select(RECORD, AT).unique().join(truncates.drop(RECORD), on=AT)


def _note_tombstones(frame: pl.DataFrame) -> pl.DataFrame:
    """Takes out the tombstones, noting on each version the first that ends it."""
    if not (frame[KIND] == Kind.TOMBSTONE).any():
        return extended(frame, _NO_TOMBSTONE)
    noted, is_tombstone = {_TOMBSTONE_AT: AT, _TOMBSTONE_OFFSET: OFFSET}, pl.col(KIND) == Kind.TOMBSTONE
    last = ~same(RECORD, INPUT).shift(-1, fill_value=False)
    ahead = pl.when(is_tombstone | last).then(pl.int_range(pl.len())).backward_fill()
    found = {name: pl.when(is_tombstone).then(column).gather(ahead) for name, column in noted.items()}
    return frame.sort(RECORD, *_ORIGIN).with_columns(**found).filter(~is_tombstone)


def _settle_ties(frame: pl.DataFrame, order: list[str]) -> pl.DataFrame:
    """Orders a record's changes that tie in time with a deletion, or with a tombstoned version of another input.

    A deletion follows the updates that it ties with, but not a creation that comes after it in its input.
    """
    if not frame[_TOMBSTONE_AT].count() and not (frame[KIND] >= Kind.DELETE).any():
        return frame
    tombstoned = pl.col(_TOMBSTONE_AT).is_not_null()
    tangled = same(RECORD, AT) & (_DELETED | _DELETED.shift() | (~same(INPUT) & (tombstoned | tombstoned.shift())))
    if not frame.select(tangled.any()).item():
        return frame
    instant = (~same(RECORD, AT)).cum_sum()
    tied = frame.with_row_index(_ROW_INDEX).filter(instant.is_in(instant.filter(tangled).implode()))
    rows = tied[_ROW_INDEX]

    # A deletion has no sequence where that is a field of the row, so it ties with every version of its time.
    unsequenced = (pl.col(SEQUENCE) == LAST_IN_SEQUENCE).any().over(RECORD, AT)
    tied = tied.with_columns((~same(RECORD, AT) | (~unsequenced & ~same(*{*order} - {RANK}))).cum_sum().alias("::tie"))
    tied = tied.sort("::tie", *_ORIGIN)

    # Nothing orders inputs among themselves. One that ends the record goes last, so that a copy cannot revive it.
    # A lone truncate goes first, since a table is filled at once after one far more often than before.
    last_kind = pl.col(KIND).filter(pl.col(KIND) != Kind.UPDATE).last()
    lone_truncate = (pl.col(KIND) == Kind.TRUNCATE).all()
    turn = pl.when(lone_truncate).then(-1).otherwise((last_kind >= Kind.DELETE).fill_null(False).cast(pl.Int32))
    keys = (key.over("::tie", INPUT) for key in (turn, -pl.col(_TOMBSTONE_AT).last()))
    tied = tied.sort("::tie", *keys, maintain_order=True)

    after_deletion = pl.when(~same("::tie") | (pl.col(KIND) != Kind.UPDATE)).then(_DELETED).forward_fill().shift()
    life = (~same("::tie") | ((pl.col(KIND) == Kind.CREATE) & after_deletion)).cum_sum()
    tied = tied.sort(life, _DELETED, *order, maintain_order=True)
    return frame[pl.int_range(len(frame), eager=True).scatter(rows, tied[_ROW_INDEX])]


def _unite_copies(frame: pl.DataFrame, order: list[str], distinct: bool) -> pl.DataFrame:
    """Gives a change's copies the first one's offset and tombstone, so that a redelivery starts no new life.

    With `distinct` later copies go, or a redelivered run would read as changes back and forth. The last change of
    a tie stays in any case, since it says how the record was left.
    """
    ties = same(RECORD, AT)
    tied = frame.with_row_index(_ROW_INDEX).filter(ties | ties.shift(-1))
    firsts = (_SENT, _TOMBSTONE_AT, _TOMBSTONE_OFFSET)
    if tied.is_empty():
        return frame
    changes = tied.group_by(pl.exclude(_ROW_INDEX, OFFSET, ROW, *firsts)).agg(
        _ROW_INDEX,
        *(pl.when(pl.col(name).last().is_not_null()).then(pl.col(name).min()) for name in firsts),
    )
    copies = changes.select(_ROW_INDEX, *firsts).explode(_ROW_INDEX).sort(_ROW_INDEX)
    frame = frame.with_columns(frame[name].clone().scatter(copies[_ROW_INDEX], copies[name]) for name in firsts)
    if not distinct:
        return frame
    # Another input may spell the same change differently, as an export does beside a topic.
    content = [name for name in tied.columns if name not in (_ROW_INDEX, *_ORIGIN, DIGEST, FLAGS, *firsts)]
    in_last_input = tied.filter(pl.col(INPUT) == pl.col(INPUT).last().over(content))
    original = pl.col(_ROW_INDEX) == pl.col(_ROW_INDEX).first().over(*content, *({DIGEST} & set(tied.columns)))
    kept = in_last_input.filter(original | ~same(RECORD, AT, *order).shift(-1, fill_value=False))[_ROW_INDEX]
    return frame.filter(pl.repeat(True, len(frame), eager=True).scatter(tied[_ROW_INDEX], False).scatter(kept, True))


def _fill_absent(frame: pl.DataFrame) -> pl.DataFrame:
    """Gives each absent field its value from the version before, never from before a deletion."""
    if ABSENT not in frame.columns:
        return without(frame, MISSING, UNCHANGED)
    spelled = {
        column: {text: text.split(SEPARATOR) for text in frame[column].drop_nulls().unique()}
        for column in (ABSENT, UNKNOWN, MISSING, UNCHANGED)
        if column in frame.columns
    }

    def named(column: str, name: str) -> pl.Expr:
        texts = [text for text, names in spelled.get(column, {}).items() if name in names]
        return pl.col(column).is_in(texts).fill_null(False) if texts else pl.repeat(False, pl.len())

    def last_row(condition: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(pl.int_range(pl.len())).forward_fill()

    absent, *unknown_kinds = ({name for names in texts.values() for name in names} for texts in spelled.values())
    filled, unkept, unknown = [], [], []
    for name in sorted(absent & set(frame.columns)):
        given = pl.col(BEGINS) | ~named(ABSENT, name)
        origin = last_row(given)
        filled.append(pl.col(name).gather(origin))
        unkept.append(pl.when(~given & lacks([name]).gather(origin)).then(pl.lit(name)))
        if any(name in names for names in unknown_kinds):
            had_none = named(ABSENT, name).gather(origin)
            vanished, never_sent = named(MISSING, name) & ~had_none, named(UNCHANGED, name) & had_none
            unknown.append(pl.when(last_row(named(UNKNOWN, name) | vanished | never_sent) >= origin).then(pl.lit(name)))
    if frame[UNKEPT].count():
        filled.append(with_names(UNKEPT, *unkept))
    names = joined_names(unknown) if unknown else pl.lit(None, pl.String)
    return frame.with_columns(*filled, names.alias(UNKNOWN)).drop(ABSENT, MISSING, UNCHANGED, strict=False)
